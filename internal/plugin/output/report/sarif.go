package report

import (
	"cmp"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"tollgate.dev/tollgate/internal/core/version"
	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

// These types are the part of SARIF 2.1.0 that is written.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name    string      `json:"name"`
				Version string      `json:"version"`
				Rules   []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		Results     []sarifResult     `json:"results"`
	}
	sarifRule struct {
		ID            string    `json:"id"`
		Description   sarifText `json:"shortDescription"`
		Help          sarifText `json:"help"`
		Configuration struct {
			Level string `json:"level"`
		} `json:"defaultConfiguration"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifResult struct {
		RuleID    string          `json:"ruleId"`
		RuleIndex int             `json:"ruleIndex"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifLocation struct {
		Physical sarifPhysical  `json:"physicalLocation,omitzero"`
		Logical  []sarifLogical `json:"logicalLocations,omitempty"`
	}
	sarifPhysical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region,omitzero"`
	}
	sarifLogical struct {
		Name string `json:"fullyQualifiedName"`
		Kind string `json:"kind"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
)

// WriteSARIF writes findings for code scanning.
func WriteSARIF(out io.Writer, result *lint.Result) error {
	run := sarifRun{Invocations: []sarifInvocation{{Successful: true}}}
	run.Tool.Driver.Name, run.Tool.Driver.Version = "tollgate", version.Get().Version
	indexes := map[string]int{}
	for i, rule := range lint.Rules() {
		described := sarifRule{ID: rule.Name, Description: sarifMessage(rule.Summary), Help: sarifMessage(rule.Summary + " " + rule.Help())}
		described.Configuration.Level = sarifLevel(rule.Severity)
		indexes[rule.Name], run.Tool.Driver.Rules = i, append(run.Tool.Driver.Rules, described)
	}
	for _, note := range lintNotes(result) {
		run.Invocations[0].Notifications = append(run.Invocations[0].Notifications, sarifNotification{"note", sarifMessage(note)})
	}
	for _, f := range result.Findings {
		var location sarifLocation
		// Code scanning shows a result only in a file.
		if file := cmp.Or(f.File, result.Anchor); file != "" {
			location.Physical.Artifact.URI, location.Physical.Region.StartLine = fileURI(file), f.Line
		}
		text := f.Message
		if f.Field != "" {
			text = f.Field + ": " + text
		}
		if len(f.Overlays) > 0 {
			text = "in " + overlayNames(f.Overlays) + ": " + text
		}
		if f.CausedByFiles {
			text = causedByFiles + text
		}
		if f.Name != "" {
			text = f.String() + ": " + text
			location.Logical = []sarifLogical{{path.Join(f.Kind, f.Namespace, f.Name), "resource"}}
		}
		run.Results = append(run.Results, sarifResult{
			f.Rule, indexes[f.Rule], sarifLevel(f.Severity), sarifMessage(text), []sarifLocation{location},
		})
	}
	return JSON(out, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

// sarifMessage doubles braces, which would otherwise mark placeholders (SARIF 2.1.0, section 3.11.5), and keeps a manifest's
// text from forming a link (section 3.11.6).
func sarifMessage(text string) sarifText {
	return sarifText{strings.NewReplacer("{", "{{", "}", "}}", "](", "] (").Replace(text)}
}

func sarifLevel(severity lint.Severity) string {
	if severity == lint.Info {
		return "note"
	}
	return string(severity)
}

// fileURI keeps a relative path relative, which is how code scanning finds it in a repository.
func fileURI(file string) string {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	}
	return uri.String()
}
