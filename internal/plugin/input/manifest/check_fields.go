package manifest

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
)

const noEffectHere = "has no effect here"

var (
	placementFields = []string{
		"tolerations", "nodeSelector", "affinity", "nodeName", "runtimeClassName", "schedulerName", "schedulingGates",
		"topologySpreadConstraints",
	}
	affinityFields = []string{"nodeAffinity", "podAffinity", "podAntiAffinity"}
	// In freeFormFields, the keys are the user's own, or the API server's.
	freeFormFields = []string{"labels", "annotations", "matchLabels", "volumeAttributes", "options", "managedFields", "status"}
)

// checkFields looks for placement fields that decoding passed over.
func (c *checker) checkFields(spec jsontext.Pointer) {
	c.checkDepth(spec)
	c.checkMembers(spec, podSpecRemedy)
	for _, finding := range c.decodeStrictly(&c.whole, spec) {
		steps := parsePath(finding.Detail.Field)
		if name := steps[len(steps)-1]; slices.Contains(placementFields, name) {
			finding = Finding{NestedField, c.ErrorAt(finding.Detail.Field, noEffectHere, c.moveTo(spec, name))}
		}
		c.findings = append(c.findings, finding)
	}
}

func (c *checker) moveTo(parent jsontext.Pointer, name string) string {
	return "move it to " + c.fieldAt(parent.AppendToken(name))
}

// checkDepth finds placement fields anywhere but in the pod's spec.
func (c *checker) checkDepth(spec jsontext.Pointer) {
	for decoder, limit := newJSONDecoder(bytes.NewReader(c.JSON)), len(c.findings)+maxFindings; len(c.findings) < limit; {
		token, err := decoder.ReadToken()
		if err != nil {
			return
		}
		if kind, length := decoder.StackIndex(decoder.StackDepth()); kind != '{' || length%2 == 0 {
			continue
		}
		name := token.String()
		isPlacement := slices.Contains(placementFields, name)
		if isPlacement && decoder.StackPointer().Parent() != spec {
			c.report(StrayField, decoder.StackPointer(), noEffectHere, c.moveTo(spec, name))
		}
		if (isPlacement || slices.Contains(freeFormFields, name)) && decoder.SkipValue() != nil {
			return
		}
	}
}

// checkMembers reports the keys of a map for which there is a remedy.
func (c *checker) checkMembers(at jsontext.Pointer, remedyFor func(key string) string) {
	for _, key := range slices.Sorted(maps.Keys(members(c.valueAt(at)))) {
		if remedy := remedyFor(key); remedy != "" {
			c.report(StrayField, at.AppendToken(key), "unknown field, which has no effect", remedy)
		}
	}
}

// decodeStrictly returns the unknown fields and wrong types in the tolerations and affinity of a spec.
func (d *Document) decodeStrictly(whole *outlined, spec jsontext.Pointer) []Finding {
	c := &errorCollector{document: d, options: json.JoinOptions(lenient, json.RejectUnknownMembers(true))}
	field, parts := whole.follow(spec)
	tolerations, _ := parts.child("tolerations")
	affinity, _ := parts.child("affinity")
	c.collect(childField(field, "tolerations"), "tolerations", tolerations.value, reflect.TypeFor[[]corev1.Toleration]())
	c.collect(childField(field, "affinity"), "affinity", affinity.value, reflect.TypeFor[corev1.Affinity]())
	return c.findings
}

// podSpecRemedy returns what to do about a key of a pod's spec that only looks like a placement field, or "".
func podSpecRemedy(key string) string {
	if slices.Contains(affinityFields, key) {
		return "move it under affinity"
	}
	return suggest(key, placementFields...)
}
