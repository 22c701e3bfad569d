package manifest

import (
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Problem is the class of a Finding.
type Problem string

// The problems.
const (
	InvalidName       Problem = "InvalidName"       // of one of Tollgate's resources
	InvalidToleration Problem = "InvalidToleration" // one that the API server refuses
	InvalidPattern    Problem = "InvalidPattern"    // in an annotation
	UnknownField      Problem = "UnknownField"      // inside tolerations or affinity
	StrayField        Problem = "StrayField"        // a placement field, misspelt or at the wrong depth
	NestedField       Problem = "NestedField"       // a placement field inside tolerations or affinity
	Mistyped          Problem = "Mistyped"          // a value that cannot be decoded; see Loader.Mistyped
	UnquotedNull      Problem = "UnquotedNull"      // as the value of one of Tollgate's annotations
	MisplacedKey      Problem = "MisplacedKey"      // one of Tollgate's keys, where it is not read
	UnknownKey        Problem = "UnknownKey"        // under tollgate.dev/
	NotRead           Problem = "NotRead"           // a faulty object of an optional kind
	InvalidPlacement  Problem = "InvalidPlacement"  // in a Function or a DevWorkspace
	InvalidSetting    Problem = "InvalidSetting"    // in a CheCluster
	SkippedPart       Problem = "SkippedPart"       // of a Profile, whose other parts apply
)

// Fatal reports whether an answer about the object would mislead.
func (p Problem) Fatal() bool {
	return !slices.Contains([]Problem{StrayField, UnquotedNull, MisplacedKey, UnknownKey, NotRead, SkippedPart}, p)
}

// Finding is a mistake in a document that could be decoded.
type Finding struct {
	Problem Problem
	Detail  *Error
}

// Fatal is false too of a mistake in a part of the object that no answer rests on, such as a chart's values.
func (f Finding) Fatal() bool { return f.Problem.Fatal() && !f.Detail.optional }

// checker collects the findings of one document.
type checker struct {
	*Document
	rules    taint.Rules
	findings []Finding
	whole    outlined
}

// fieldAt returns the field path of a JSON pointer.
func (c *checker) fieldAt(at jsontext.Pointer) string {
	field, _ := c.whole.follow(at)
	return field
}

// valueAt is the document's, but does not parse it again for each value.
func (c *checker) valueAt(at jsontext.Pointer) jsontext.Value {
	_, part := c.whole.follow(at)
	return part.value
}

func (c *checker) report(problem Problem, at jsontext.Pointer, cause, remedy string) {
	c.findings = append(c.findings, Finding{problem, c.ErrorAt(c.fieldAt(at), cause, remedy)})
}

// Check returns the mistakes in the document, given the result of its Object method. What an API server
// has stored is not validated again, so a dump's pods cost next to nothing.
func (d *Document) Check(object runtime.Object, rules taint.Rules) []Finding {
	c := checker{Document: d, rules: rules, whole: outlined{value: d.JSON}}
	meta, isTyped := object.(metav1.Object)
	kind, isWorkload := d.WorkloadKind()
	switch {
	case d.leftOut != nil:
		return []Finding{{NotRead, d.leftOut}}
	case isTyped && d.soundUnder != nil && *d.soundUnder == rules:
		return nil
	case d.Kind == "Provisioner" && d.GroupVersionKind().Group == platform.NodePools.Group:
		c.report(NotRead, "", "Karpenter's old kind of pool is not read, so its nodes are left out", "convert it to a NodePool")
	case !isTyped:
		c.checkPlatform()
		c.checkCustom(d.custom)
	case d.IsTollgate():
		c.checkName(meta)
	case d.Kind == "Namespace":
		if c.checkKeys("/metadata", meta); !cluster.IsStored(object) {
			c.checkPatterns("/metadata", meta)
		}
	case isWorkload && (!cluster.IsStored(object) || metav1.GetControllerOfNoCopy(meta) == nil):
		if c.checkWorkload(object, meta, pointerOf(kind.TemplatePath)); len(c.findings) == 0 {
			d.soundUnder = new(rules)
		}
	}
	return c.findings
}

func (c *checker) checkWorkload(object runtime.Object, meta metav1.Object, at jsontext.Pointer) {
	template, metadata, spec := cluster.PodTemplate(object), at+"/metadata", at+"/spec"
	c.checkKeys(metadata, template)
	c.checkOuterKeys("/metadata", meta, metadata, template)
	if cronJob, ok := object.(*batchv1.CronJob); ok {
		c.checkOuterKeys("/spec/jobTemplate/metadata", &cronJob.Spec.JobTemplate, metadata, template)
	}
	if !cluster.IsStored(object) {
		// A misspelt field comes first, since it is often why a toleration is invalid.
		c.checkFields(spec)
		c.checkPatterns(metadata, template)
		c.checkTolerations(spec, template.Spec.Tolerations)
	}
}

func (c *checker) checkTolerations(spec jsontext.Pointer, tolerations []corev1.Toleration) {
	for i := range tolerations {
		for _, err := range c.rules.ValidateToleration(&tolerations[i], nil) {
			c.report(InvalidToleration, (spec + "/tolerations").AppendToken(strconv.Itoa(i)).AppendToken(err.Field), err.ErrorBody(), "")
		}
	}
}

func (c *checker) checkName(meta metav1.Object) {
	name, at := c.Name, jsontext.Pointer("/metadata/name")
	if prefix := meta.GetGenerateName(); prefix != "" && stringOf(c.valueAt(at)) == "" {
		// The API server appends letters and digits.
		name, at = prefix+"x", "/metadata/generateName"
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		c.report(InvalidName, at, "not a valid name",
			"use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end")
	}
}
