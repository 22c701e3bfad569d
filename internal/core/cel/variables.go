package cel

import (
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

const (
	// maxInline is the longest part that Short leaves in place.
	maxInline = 500
	// maxParts keeps a join of such parts under the 100,000 characters that the API server parses.
	maxParts = 128
)

// Variables collects an admission policy's variables. The API server limits the length and the cost of each
// expression, so variables are how a large one is split. It evaluates a variable only when that is read.
type Variables struct {
	List  []admissionv1.Variable
	names map[string]string
}

// Let returns a reference to a variable with that expression. A number makes its name unique.
func (v *Variables) Let(name, expression string) string {
	if v.names == nil {
		v.names = map[string]string{}
	}
	if _, known := v.names[expression]; !known {
		v.names[expression] = name + strconv.Itoa(len(v.List))
		v.List = append(v.List, admissionv1.Variable{Name: v.names[expression], Expression: expression})
	}
	return "variables." + v.names[expression]
}

// Short returns the expression, or a variable for it if it is long.
func (v *Variables) Short(expression string) string {
	if len(expression) <= maxInline {
		return expression
	}
	return v.Let("part", expression)
}

// Join is All or Any for parts of any number and length.
func (v *Variables) Join(join func(...string) string, parts ...string) string {
	if len(parts) > maxParts {
		return v.Join(join, v.Join(join, parts[:len(parts)/2]...), v.Join(join, parts[len(parts)/2:]...))
	}
	short := make([]string, len(parts))
	for i, part := range parts {
		short[i] = v.Short(part)
	}
	return join(short...)
}
