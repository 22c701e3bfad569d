package manifest

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/platform"
)

// checkPlatform checks an object of OpenFaaS, the DevWorkspace operator or Che.
func (c *checker) checkPlatform() {
	object, _ := c.Foreign()
	if namespaced, ok := object.(platform.Namespaced); ok {
		if namespaced.Meta().UID != "" {
			return
		}
		c.checkName(namespaced.Meta())
	}
	problem := InvalidPlacement
	switch o := object.(type) {
	case *platform.Profile:
		problem = SkippedPart
		c.checkPlacement("/spec", "affinity")
	case *platform.CheCluster:
		problem = InvalidSetting
		c.checkPlacement("/spec/devEnvironments", "nodeSelector")
	case *platform.Function:
		c.checkFunction(o)
	case *platform.DevWorkspace:
		c.checkWorkspace(o)
	default:
		c.checkPool(object)
		return
	}
	for _, err := range object.Validate() {
		c.findings = append(c.findings, Finding{problem, c.ErrorAt(err.Field, err.ErrorBody(), "")})
	}
}

func (c *checker) checkFunction(f *platform.Function) {
	spec := jsontext.Pointer("/spec")
	if c.Stack != nil {
		spec = ""
	}
	c.checkPlacement(spec, "constraints")
	c.checkKeys(spec, &metav1.ObjectMeta{Labels: f.Spec.Labels, Annotations: f.Spec.Annotations})
	c.checkOperatorKeys(&f.Metadata, f, "/spec")
}

func (c *checker) checkWorkspace(w *platform.DevWorkspace) {
	c.checkOperatorKeys(&w.Metadata, w, "/spec/template/attributes/pod-overrides/metadata")
	for _, attributes := range w.Attributes() {
		c.checkMembers(attributes, func(key string) string { return suggest(key, "pod-overrides") })
	}
	for _, override := range w.Overrides() {
		spec := override.Pointer + "/spec"
		c.checkMembers(override.Pointer, podTemplateRemedy)
		c.checkMembers(spec, podSpecRemedy)
		c.findings = append(c.findings, c.decodeStrictly(&c.whole, spec)...)
		if pod, err := override.Decode(); err == nil {
			c.checkKeys(override.Pointer+"/metadata", pod)
			c.checkTolerations(spec, pod.Spec.Tolerations)
		}
	}
}

// checkOperatorKeys finds the keys in an object's own metadata, which its operator does not copy to the pod.
func (c *checker) checkOperatorKeys(own metav1.Object, w platform.Workload, podAt jsontext.Pointer) {
	pod := w.Workload().Template
	c.checkOuterKeys("/metadata", own, podAt, &metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations})
}

// podTemplateRemedy returns what to do about a key that stands beside a template's metadata and spec, or "".
func podTemplateRemedy(key string) string {
	switch {
	case key == "labels" || key == "annotations":
		return "move it under metadata"
	case slices.Contains(placementFields, key) || podSpecRemedy(key) != "":
		return "move it under spec"
	default:
		return suggest(key, "metadata", "spec")
	}
}

// checkPlacement checks a map that has tolerations and one field to choose nodes, and lacks a pod's other fields.
func (c *checker) checkPlacement(at jsontext.Pointer, nodesField string) {
	c.checkMembers(at, func(key string) string {
		switch {
		case key == nodesField:
			return ""
		case nodesField == "affinity" && slices.Contains(affinityFields, key):
			return "move it under affinity"
		case slices.Contains([]string{"nodeSelector", "affinity", "nodeAffinity", "constraints"}, key):
			return "a " + c.Kind + " chooses nodes with " + nodesField
		default:
			return suggest(key, "tolerations", nodesField)
		}
	})
	c.findings = append(c.findings, c.decodeStrictly(&c.whole, at)...)
}
