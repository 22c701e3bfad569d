package sandbox

import (
	"fmt"
	"os"
	"strings"
)

// Commands returns the sh blocks between a heading of the manual and the next heading, as one script. The page's path is
// relative to docs/.
func (c Checkout) Commands(page, heading string) (string, error) {
	text, err := os.ReadFile(c.Path("docs/" + page))
	if err != nil {
		return "", err
	}
	var script strings.Builder
	var current, fence string
	for line := range strings.Lines(string(text)) {
		switch {
		case fence == "" && strings.HasPrefix(line, "#"):
			current = strings.Trim(line, "# \n")
		case fence == "" && strings.HasPrefix(line, "```"):
			fence = line
		case line == "```\n":
			fence = ""
		case fence == "```sh\n" && current == heading:
			script.WriteString(line)
		}
	}
	if script.Len() == 0 {
		return "", fmt.Errorf("docs/%s has no commands under %q", page, heading)
	}
	return script.String(), nil
}
