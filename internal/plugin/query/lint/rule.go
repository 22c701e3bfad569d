// Package lint finds mistakes in tolerations, taints and policies. Each rule is a named value, and each
// finding names an object and a field; the caller knows the files and lines.
package lint

import (
	"fmt"
	"slices"
	"strings"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // would be rejected, or loops
	Warning Severity = "warning" // has no effect, or does harm later
	Info    Severity = "info"    // a harmless leftover
)

// AtLeast reports whether s is at least as severe as other. It is false if either is not a severity, such as "never".
func (s Severity) AtLeast(other Severity) bool {
	order := []Severity{Error, Warning, Info}
	return slices.Contains(order[:slices.Index(order, other)+1], s)
}

// Rule is one kind of mistake. Its name is public, and never changes.
type Rule struct {
	Name       string
	Severity   Severity
	Summary    string
	NeedsNodes bool

	// A rule has one of these. It has none if only the reader of a file can see the mistake.
	list     func(*pass, *tolerationList)
	workload func(*pass, *workload)
	gate     func(*pass, *reviewedGate)
	cluster  func(*pass)
}

// Rules returns every rule.
func Rules() []Rule {
	return slices.Concat(documentRules(), validityRules(), tolerationRules(), keyRules(), placementRules(), policyRules(),
		gateRules(), autoscalerRules(), startupRules(), guardRules(), relocationRules(), platformRules())
}

// Finding is one mistake.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	// File and Line are for the caller to fill in. They stay empty for an object from a cluster.
	File string `json:"file"`
	Line int    `json:"line"`
	cluster.Ref
	// Field is a path such as spec.tolerations[1].effect, or "" for the whole object.
	Field string `json:"field,omitempty"`
	// Fix is the corrected text, as YAML. The message ends with it.
	Fix string `json:"fix,omitempty"`
	// About holds the taints, tolerations or the like by which a baseline knows the finding, where its message would not
	// do: that may name a node, a pod or another entry of the list.
	About []string `json:"about,omitempty"`
	// Overlays names the kustomizations that build the object, and those with which alone the finding holds.
	Overlays []string `json:"overlays,omitempty"`
	// OnlyWith holds the second sort, so that a baseline can tell a finding that spreads from one that recedes.
	OnlyWith []string `json:"onlyWith,omitempty"`
	// CausedByFiles is set on a cluster's object that is sound until the files are applied.
	CausedByFiles bool `json:"causedByFiles,omitzero"`
	// Holder is the object that has the field: a pod, if its controller was not read.
	Holder cluster.Ref `json:"-"`

	// ofState is set when the fault is in the pods or nodes that exist, so that no edit of a manifest mends it.
	ofState bool
}

// Unchecked is an object, or a file, that could not be judged in full.
type Unchecked struct {
	cluster.Ref
	// File and Line are as in a Finding.
	File string `json:"file"`
	Line int    `json:"line"`
	// Reason names no object, so that those of one reason can be listed together.
	Reason string `json:"reason"`
}

// Finding returns a finding of this rule.
func (r *Rule) Finding(ref cluster.Ref, field, message, fix string) Finding {
	if fix != "" {
		message = fmt.Sprintf("%s; write %s", message, fix)
	}
	return Finding{Rule: r.Name, Severity: r.Severity, Message: message, Ref: ref, Holder: ref, Field: field, Fix: fix}
}

// Ignores reports whether annotations suppress the named rule.
func Ignores(annotations map[string]string, rule string) bool {
	for name := range strings.SplitSeq(annotations[v1alpha1.LintIgnoreAnnotation], ",") {
		if strings.TrimSpace(name) == rule {
			return true
		}
	}
	return false
}

// The rules for what is lost in decoding, which the reader of a file reports.
var (
	BrokenDocument = Rule{Name: "broken-document", Severity: Error,
		Summary: "A document cannot be read."}
	WrongType = Rule{Name: "wrong-type", Severity: Error,
		Summary: "A field holds a value of the wrong type."}
	UnknownField = Rule{Name: "unknown-field", Severity: Error,
		Summary: "A toleration, an affinity or a policy has a field that does not exist."}
	MisplacedField = Rule{Name: "misplaced-field", Severity: Error,
		Summary: "A placement field is misspelt or at the wrong level."}
	InvalidName = Rule{Name: "invalid-name", Severity: Error,
		Summary: "The name of a Tollgate resource would be rejected."}
	MisplacedKey = Rule{Name: "misplaced-key", Severity: Warning,
		Summary: "One of Tollgate's keys stands where it is not read."}
	UnknownKey = Rule{Name: "unknown-key", Severity: Warning,
		Summary: "A key under tollgate.dev/ does not exist."}
	UnquotedNull = Rule{Name: "unquoted-null", Severity: Warning,
		Summary: "An annotation's NULL lacks quotes, so YAML reads it as empty."}
)

func documentRules() []Rule {
	return []Rule{BrokenDocument, WrongType, UnknownField, MisplacedField, InvalidName, MisplacedKey, UnknownKey, UnquotedNull}
}
