package policy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Render returns the template to write into a manifest, so that a cluster without Tollgate makes the
// pods that one with it would. What Kubernetes adds by itself is left for it to add.
func (s *Set) Render(snapshot *cluster.Snapshot, w *cluster.Workload) Preview {
	if w.Role() == cluster.Daemon {
		// Its manifest is for making it again, so it is confined even if the stored one is not.
		w = new(*w)
		w.Admitted, w.Previous, w.Pods = false, nil, nil
	}
	p := s.admit(Preview{}, snapshot, w)
	if isPastAdmission(w) {
		// Its manifest is for making it again.
		p.checkNodeName(snapshot, w)
	}
	written := Concrete(p.Workload.Template)
	if w.Role() == cluster.Daemon {
		// Only the template is written, so Applied names the sources that it does not hold.
		p.Template, p.Expansions = written, p.Workload.Expansions
		for _, t := range p.LeftOut {
			p.apply(t.Source)
		}
		return p
	}
	if !p.Changed() {
		p.Template = written
		return p
	}
	placed := plain(p.Placement.Tolerations)
	var all []corev1.Toleration
	for i, t := range p.Placement.Tolerations {
		// Kubernetes appends a RuntimeClass's tolerations, which is too late for one that decides a time.
		decides := slices.ContainsFunc(placed[i+1:], func(later corev1.Toleration) bool { return taint.Disagree(&t.Toleration, &later) })
		if !t.Source.isAdmissionPlugin() || decides || contains(written.Tolerations, &t.Toleration) {
			all = append(all, t.Toleration)
		}
	}
	p.Template = Concrete(p.Template)
	p.Template.Labels, p.Template.Tolerations = written.Labels, nil
	for i := range all {
		if !s.settings.IsDefault(all, i) || contains(written.Tolerations, &all[i]) {
			p.Template.Tolerations = append(p.Template.Tolerations, all[i])
		}
	}
	p.Template.NodeSelector = nil
	for _, label := range p.Placement.NodeSelector {
		if !label.Source.isAdmissionPlugin() || hasLabel(written.NodeSelector, label.Key, label.Value) {
			if p.Template.NodeSelector == nil {
				p.Template.NodeSelector = map[string]string{}
			}
			p.Template.NodeSelector[label.Key] = label.Value
		}
	}
	class := snapshot.RuntimeClasses[written.RuntimeClassName]
	if class != nil || s.settings.MergesTolerations(placed) {
		plugin := "PodTolerationRestriction"
		if class != nil {
			plugin = "RuntimeClass " + class.Name
		}
		p.noteLostTimes(placed, p.builtIn(p.Template, snapshot.Namespace(w.Namespace), class, s.settings).Tolerations, plugin)
	}
	return p
}

// noteLostTimes warns of each time that an admission plugin would undo. It drops a toleration that
// a wider and longer one covers, wherever that stands, and only a webhook runs late enough to put it back.
func (p *Preview) noteLostTimes(placed, stored []corev1.Toleration, plugin string) {
	for i := range placed {
		t := &placed[i]
		covers := func(earlier corev1.Toleration) bool { return taint.Covers(&earlier, t) }
		if contains(stored, t) || slices.ContainsFunc(placed[:i], covers) {
			continue
		}
		for j := range stored {
			if taint.Disagree(&stored[j], t) && !contains(placed[:i], &stored[j]) {
				p.override("with %s, Kubernetes drops toleration %s and %s decides the time; only the controller can keep it",
					plugin, taint.FormatToleration(t), taint.FormatToleration(&stored[j]))
				break
			}
			if taint.Covers(&stored[j], t) {
				break
			}
		}
	}
}
