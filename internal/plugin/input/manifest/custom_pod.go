package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/workload"
)

// customPod is one pod that a custom resource describes.
type customPod struct {
	scope
	entry *workload.Pods
	// podMetadata and podSpec are those of its template, and may be absent.
	podMetadata, podSpec *located

	pod corev1.PodTemplateSpec
	// fields maps paths in the pod to those in the object.
	fields map[string]string
	// sources holds the values that went into the pod.
	sources  []*located
	findings []Finding
	// unreadSizes holds the fields that are left out of its requests.
	unreadSizes []string
	// computed is set when a value that placement reads is filled in later, and mistyped when one cannot be decoded.
	computed, mistyped bool
	// placed is set when the object gives it a template, or placement of its own.
	placed bool
}

// decode fills in the pod, and reports whether it can be judged.
func (o *customObject) decode(p *customPod) bool {
	if p.podSpec == nil {
		template := p.value(p.entry.Template)
		p.podMetadata, p.podSpec = template.at("metadata"), template.at("spec")
	}
	p.fields = map[string]string{}
	if p.podSpec.isSet() || p.entry.Template != "" && !p.entry.HasFields() {
		p.fields["metadata"], p.fields["spec"] = p.podMetadata.field, p.podSpec.field
	}
	p.readTemplate(o.document)
	p.readFields(o.document)
	lacksTemplate := !p.placed && !p.entry.TemplateOptional && !p.entry.HasFields() && o.refer(&p.scope, p.entry.TemplateFrom).Name == ""
	switch {
	case p.computed || p.value(p.entry.UncheckedIf).isSet():
		o.Reason = cmp.Or(o.Reason, cluster.Computed)
		return false
	case p.mistyped && len(o.definition.Workloads) == 0:
		// It may only look like a pod.
		o.Reason = cmp.Or(o.Reason, cluster.UnknownKind)
		return false
	case lacksTemplate && !p.mistyped:
		o.Reason = cmp.Or(o.Reason, cluster.NoTemplate)
		return false
	}
	for _, source := range p.sources {
		o.accounted[source.field] = true
	}
	for _, stray := range p.strays() {
		o.accounted[stray.field] = true
	}
	if o.findings = append(o.findings, p.findings...); p.mistyped {
		o.Reason = cmp.Or(o.Reason, cluster.Malformed)
	}
	return !p.mistyped
}

// strays returns the placement fields that stand beside or inside a template, but not in its spec.
func (p *customPod) strays() (found []*located) {
	if !p.podSpec.isSet() || p.podSpec.key != "spec" {
		return nil
	}
	holders := slices.Concat(p.podSpec.at("containers").children(), []*located{p.podMetadata})
	if p.entry.Template != "" {
		holders = append(holders, p.podSpec.parent)
		if !p.entry.HasFields() && p.here != p.podSpec.parent {
			holders = append(holders, p.here)
		}
	}
	for _, holder := range holders {
		for _, v := range holder.children() {
			if slices.Contains(placementFields, v.key) {
				found = append(found, v)
			}
		}
	}
	return found
}

// decodeInto decodes a value and leaves out its faults. matters says which of those bear on placement, by their path below the value.
func decodeInto[T any](p *customPod, d *Document, v *located, into *T, strict bool, matters func(steps []string) bool) bool {
	if !v.isSet() {
		return false
	}
	options := json.JoinOptions(lenient, platform.QuantityGuard(), json.RejectUnknownMembers(strict))
	c := &errorCollector{document: d, options: options}
	corrected := c.collect(v.field, v.key, v.raw, reflect.TypeFor[T]())
	for _, f := range c.findings {
		steps := parsePath(strings.TrimPrefix(strings.TrimPrefix(f.Detail.Field, v.field), "."))
		switch {
		case !matters(steps):
		case f.Problem == Mistyped && v.at(steps...).hasPlaceholder():
			p.computed = true
		default:
			p.findings, p.mistyped = append(p.findings, f), p.mistyped || f.Problem == Mistyped
		}
	}
	// What the collector could not leave out is a chart's placeholder, or one of very many faults.
	failed := json.Unmarshal(corrected, into, options, json.RejectUnknownMembers(false)) != nil
	p.computed = p.computed || failed && !p.mistyped
	return true
}

func everyFault([]string) bool { return true }

// inResources is for a list of containers.
func inResources(steps []string) bool { return len(steps) < 2 || steps[1] == "resources" }

func (p *customPod) readTemplate(d *Document) {
	decodeInto(p, d, p.podMetadata, &p.pod.ObjectMeta, false, func(steps []string) bool { return len(steps) > 0 && steps[0] == "labels" })
	p.placed = decodeInto(p, d, p.podSpec, &p.pod.Spec, false, func(steps []string) bool {
		return len(steps) == 0 || slices.Contains(placementFields, steps[0]) ||
			(steps[0] == "containers" || steps[0] == "initContainers") && inResources(steps[1:])
	})
	if !p.placed {
		return
	}
	p.sources = append(p.sources, p.podSpec)
	for _, name := range append([]string{"priorityClassName"}, placementFields...) {
		p.computed = p.computed || p.podSpec.at(name).hasPlaceholder()
	}
	for _, f := range d.decodeStrictly(&outlined{value: d.JSON}, p.podSpec.pointer) {
		if f.Problem == UnknownField {
			p.findings = append(p.findings, f)
		}
	}
}

// readField decodes a loose field that stands for a path in the pod.
func readField[T any](p *customPod, d *Document, e workload.Expression, inPod string) (value T, v *located, set bool) {
	v = p.value(e)
	if e == "" {
		return value, v, false
	}
	// Those that the first hides count too, since nothing else reads them.
	p.sources = append(p.sources, p.candidates(e)...)
	isPlacement := strings.HasPrefix(inPod, "spec.")
	strict := inPod == "spec.tolerations" || strings.HasPrefix(inPod, "spec.affinity")
	set = decodeInto(p, d, v, &value, strict, everyFault)
	p.computed, p.placed = p.computed || isPlacement && v.hasPlaceholder(), p.placed || set && inPod != ""
	if inPod != "" && !p.podSpec.isSet() || set && isPlacement && inPod != "spec.tolerations" && inPod != "spec.nodeSelector" {
		p.fields[inPod] = v.field
	}
	return value, v, set
}

func replaceField[T any](p *customPod, d *Document, e workload.Expression, inPod string, into *T) {
	if value, _, set := readField[T](p, d, e, inPod); set {
		*into = value
	}
}

func (p *customPod) mergeField(d *Document, e workload.Expression, inPod string, into *map[string]string) {
	entries, v, set := readField[map[string]string](p, d, e, inPod)
	if !set {
		return
	}
	for key := range entries {
		p.fields[inPod+"["+key+"]"] = v.field + "[" + key + "]"
	}
	if *into == nil {
		*into = map[string]string{}
	}
	maps.Copy(*into, entries)
}

// readFields lays the loose fields over the template: tolerations are appended, maps are merged, and the rest is replaced.
func (p *customPod) readFields(d *Document) {
	f, spec := &p.entry.Fields, &p.pod.Spec
	p.mergeField(d, f.Labels, "metadata.labels", &p.pod.Labels)
	p.mergeField(d, f.Annotations, "metadata.annotations", &p.pod.Annotations)
	p.mergeField(d, f.NodeSelector, "spec.nodeSelector", &spec.NodeSelector)
	tolerations, list, _ := readField[[]corev1.Toleration](p, d, f.Tolerations, "spec.tolerations")
	for i, t := range tolerations {
		p.fields[fmt.Sprintf("spec.tolerations[%d]", len(spec.Tolerations))] = fmt.Sprintf("%s[%d]", list.field, i)
		spec.Tolerations = append(spec.Tolerations, t)
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	replaceField(p, d, f.Affinity, "spec.affinity", &affinity)
	replaceField(p, d, f.NodeAffinity, "spec.affinity.nodeAffinity", &affinity.NodeAffinity)
	replaceField(p, d, f.PodAffinity, "spec.affinity.podAffinity", &affinity.PodAffinity)
	replaceField(p, d, f.PodAntiAffinity, "spec.affinity.podAntiAffinity", &affinity.PodAntiAffinity)
	spec.Affinity = &affinity
	replaceField(p, d, f.TopologySpreadConstraints, "spec.topologySpreadConstraints", &spec.TopologySpreadConstraints)
	replaceField(p, d, f.PriorityClassName, "spec.priorityClassName", &spec.PriorityClassName)
	replaceField(p, d, f.RuntimeClassName, "spec.runtimeClassName", &spec.RuntimeClassName)
	replaceField(p, d, f.SchedulerName, "spec.schedulerName", &spec.SchedulerName)
	replaceField(p, d, f.HostNetwork, "spec.hostNetwork", &spec.HostNetwork)
	p.readContainers(d)
}

func (p *customPod) readContainers(d *Document) {
	f, spec := &p.entry.Fields, &p.pod.Spec
	var containers []corev1.Container
	if v := p.value(f.Containers); v.raw.Kind() == '{' {
		containers = make([]corev1.Container, 1)
		decodeInto(p, d, v, &containers[0], false, func(steps []string) bool { return inResources(append([]string{"0"}, steps...)) })
	} else {
		decodeInto(p, d, v, &containers, false, inResources)
	}
	if spec.Containers = append(spec.Containers, containers...); len(spec.Containers) == 0 {
		spec.Containers = []corev1.Container{{Name: "main"}}
	}
	resources := &spec.Containers[0].Resources
	replaceField(p, d, f.Resources, "", resources)
	for _, request := range f.Requests {
		name := corev1.ResourceName(p.value(request.Name).text())
		quantity, _, set := readField[resource.Quantity](p, d, request.Quantity, "")
		if len(request.JVMSizes) > 0 {
			quantity, set = p.sumJVMSizes(request.JVMSizes)
		}
		if set && name != "" {
			if resources.Requests == nil {
				resources.Requests = corev1.ResourceList{}
			}
			resources.Requests[name] = quantity
		}
	}
}

var jvmSize = regexp.MustCompile(`^(\d{1,18})(?:([kmgtp])b?|(b))?$`)

// sumJVMSizes leaves out, and notes, the sizes that it cannot read.
func (p *customPod) sumJVMSizes(sizes []workload.Expression) (sum resource.Quantity, set bool) {
	for _, e := range sizes {
		v := p.value(e)
		parts := jvmSize.FindStringSubmatch(strings.ToLower(v.text()))
		switch {
		case !v.isSet():
		case parts == nil:
			p.unreadSizes = append(p.unreadSizes, v.field)
		case parts[3] != "":
			sum.Add(resource.MustParse(parts[1]))
		default:
			sum.Add(resource.MustParse(parts[1] + strings.ToUpper(cmp.Or(parts[2], "m")) + "i"))
		}
	}
	return sum, !sum.IsZero()
}

func (o *customObject) workloadOf(ref cluster.Ref, p *customPod) *cluster.Workload {
	custom := &cluster.Custom{Definition: o.definition, Holder: o.Ref, Author: ref, Labels: map[string]string{}}
	for key, e := range p.entry.Labels {
		if v := p.value(e); v.text() != "" {
			custom.Labels[key], custom.Identified = v.text(), custom.Identified || v.field == "metadata.name"
		}
	}
	if !p.placed {
		custom.TemplateFrom = o.refer(&p.scope, p.entry.TemplateFrom)
	}
	predicted := &cluster.Platform{Stored: o.meta.UID != "", Fields: p.fields, Root: p.here.field, NotChecked: o.gaps(ref.Kind)}
	w := cluster.NewCustomWorkload(ref, &o.meta, &p.pod, custom, predicted)
	for _, claim := range p.value(p.entry.VolumeClaimTemplates).children() {
		w.ClaimTemplates = append(w.ClaimTemplates, claim.at("metadata", "name").text())
	}

	for _, field := range p.unreadSizes {
		predicted.NotChecked = append(predicted.NotChecked,
			gap.Unreadable("%s of %s is no size such as 512m or 4g, so it is left out", field, o.Ref))
	}

	number := func(e workload.Expression) int64 {
		v := p.value(e)
		n, err := strconv.ParseInt(v.text(), 10, 32)
		if v.isSet() && (err != nil || n < 0) {
			predicted.NotChecked = append(predicted.NotChecked,
				gap.Unreadable("%s of %s is no count, so it is taken for 1", v.field, o.Ref))
		}
		if err != nil || n < 0 {
			return 1
		}
		return n
	}
	replicas, count := p.entry.Replicas, p.value(p.entry.Replicas.Count)
	custom.Counted = count.isSet() && count.field != ""
	groups := number(replicas.Count)
	if p.value(replicas.Max).isSet() {
		groups = min(groups, number(replicas.Max))
	}
	if p.value(replicas.Min).isSet() {
		groups = max(groups, number(replicas.Min))
	}
	if p.value(replicas.Suspended).raw.Kind() == 't' {
		groups = 0
	}
	w.Replicas = int32(min(groups*max(number(replicas.Size)-int64(replicas.Leaders), 0), math.MaxInt32))
	if w.Replicas == 0 && replicas.Autoscaled || len(o.definition.Workloads) == 0 && !custom.Counted {
		w.Replicas, w.OnDemand = 1, true
	}
	return w
}

// gaps are the same for all objects of a kind, so that an answer has each once.
func (o *customObject) gaps(kind string) (gaps gap.List) {
	if len(o.definition.Workloads) == 0 {
		return gap.List{gap.Unmodelled("%s: what its operator makes of a pod template, which was found by its shape; "+
			"--kinds can describe the kind", kind)}
	}
	for _, text := range o.definition.NotChecked {
		gaps = append(gaps, gap.Unmodelled("%s: %s", kind, text))
	}
	if o.definition.PerNode {
		gaps = append(gaps, gap.Unmodelled("%s: whether each node has room for its pod; one pod is judged", kind))
	}
	return gaps
}
