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
	// Error means that the object would be rejected, or causes a loop.
	Error Severity = "error" // would be rejected, or loops
	// Warning means that something has no effect, or does harm later.
	Warning Severity = "warning" // has no effect, or does harm later
	// Info means that something is left over, and does no harm.
	Info Severity = "info" // a harmless leftover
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
	// Rule is the rule's name.
	Rule string `json:"rule"`
	// Severity says how much the finding matters.
	Severity Severity `json:"severity"`
	// Message says what is wrong, and how to mend it.
	Message string `json:"message"`
	// File is the file that has the mistake. It is empty for an object from a cluster.
	// ---
	// File and Line are for the caller to fill in.
	File string `json:"file"`
	// Line is the line in that file, or 0.
	Line int `json:"line"`
	cluster.Ref
	// Field is a path such as `spec.tolerations[1].effect`. It is left out if the finding is about the whole object.
	Field string `json:"field,omitempty"`
	// Fix is the corrected text, as YAML. The message ends with it.
	Fix string `json:"fix,omitempty"`
	// About has the taints, tolerations or the like by which a baseline recognises the finding. It is set where the message may
	// change, as when that names a node or a pod.
	About []string `json:"about,omitempty"`
	// Overlays names the kustomizations that build the object, and any others without which there would be no finding.
	Overlays []string `json:"overlays,omitempty"`
	// OnlyWith names those others, so that a baseline can tell a finding that spreads from one that recedes.
	OnlyWith []string `json:"onlyWith,omitempty"`
	// CausedByFiles is true for a cluster's object that is sound until the files are applied.
	CausedByFiles bool `json:"causedByFiles,omitzero"`
	// Holder is the object that has the field: a pod, if its controller was not read.
	Holder cluster.Ref `json:"-"`

	// ofState is set when the fault is in the pods or nodes that exist, so that no edit of a manifest mends it.
	ofState bool
}

// Unchecked is an object, or a file, that could not be judged in full.
type Unchecked struct {
	cluster.Ref
	// File is the file. It is empty for an object from a cluster.
	File string `json:"file"`
	// Line is the line in that file, or 0.
	Line int `json:"line"`
	// Reason says why it was not judged. It names no object, so that entries can be grouped by it.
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
