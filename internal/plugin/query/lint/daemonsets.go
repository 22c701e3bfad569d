package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

const daemonSetCoverage = "daemonset-coverage"

func coverage(p *pass, w *workload) {
	if w.check == nil || w.check.Daemon == nil {
		return
	}
	// A node that an enforced policy keeps it off is not one to tolerate.
	inside := p.asConfined(w)
	meantFor := func(nodes []*schedule.Node) []*schedule.Node { return inside.meantFor(w.meantFor(nodes)) }
	var taints, pools []string
	onlyControlPlane := true
	keepsOff := func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && p.Settings.First(w.check.Daemon.Tolerations, t) < 0
	}
	blame := func(t *corev1.Taint) {
		onlyControlPlane = onlyControlPlane && (t.Key == controlPlaneKey || t.Key == masterKey)
		if !slices.Contains(taints, t.ToString()) {
			taints = append(taints, t.ToString())
		}
	}
	missed := map[*schedule.Node]bool{}
	for _, group := range p.nodes.lasting {
		if !keepsOff(&group.Taint) {
			continue
		}
		for _, node := range meantFor(group.nodes) {
			missed[node] = true
			blame(&group.Taint)
		}
	}
	for _, pool := range p.Snapshot.Pools() {
		for _, t := range pool.Taints {
			if keepsOff(&t) && isLasting(p.Snapshot, t) && w.selectsPool(pool) && inside.selectsPool(pool) {
				pools = append(pools, pool.String())
				blame(&t)
			}
		}
	}
	if len(taints) == 0 {
		return
	}
	var harm []string
	if len(missed) > 0 {
		all := len(meantFor(p.nodes.state.Nodes()))
		harm = append(harm, fmt.Sprintf("covers %d of %d nodes that it selects", all-len(missed), all))
	}
	if len(pools) > 0 {
		harm = append(harm, "misses every new node of "+firstFew(slices.Compact(pools)))
	}
	f := p.report(w.subject, w.root+"spec.tolerations",
		"%s, and nothing shows as Pending: it does not tolerate %s; tolerate that, or leave those nodes out by affinity",
		strings.Join(harm, ", "), firstFew(taints))
	f.About = taints
	if onlyControlPlane {
		// A DaemonSet that keeps off the control plane usually means to.
		f.Severity = Info
	}
}

// asConfined returns a DaemonSet as it would be if every enforced policy held for it.
func (p *pass) asConfined(w *workload) *workload {
	if len(w.preview.Escapes) == 0 || w.preview.Escapes[0].Gate != nil {
		return w
	}
	pod, daemon := *w.check.Template, *w.check.Daemon
	for _, e := range w.preview.Escapes {
		pod, daemon = e.Confine(pod), e.Confine(daemon)
	}
	confined := new(*w)
	confined.check = p.nodes.state.Check(schedule.Candidate{Kind: w.Kind, Namespace: w.Namespace, Template: &pod, Daemon: &daemon})
	return confined
}

func escapesPolicy(p *pass, w *workload) {
	for _, e := range w.preview.Escapes {
		hosts := map[string]bool{}
		for _, pod := range w.Pods {
			hosts[pod.Node] = true
		}
		var outside []string
		for _, node := range p.nodes.state.Nodes() {
			if e.Outside(node.Node) && (hosts[node.Name] || !w.Inferred && w.check != nil && w.check.Eligible(node)) {
				outside = append(outside, node.Name)
			}
		}
		// A DaemonSet's pod does not have its template's affinity, so only its node tells.
		if w.Inferred && len(outside) == 0 {
			continue
		}
		harm, remedy := "", "set confineDaemonSets: true in the policy, or give the template the policy's selector and affinity"
		if len(outside) > 0 {
			harm = " and runs on " + firstFew(outside) + ", outside it"
		}
		if e.Gate != nil {
			remedy = e.Why() + "; move it to a namespace that the policy does not select"
		} else if e.Confines {
			remedy = "its next change confines it and deletes its pods outside; to do that now: " + admission.ConfineCommand(w.Ref)
		}
		p.report(w.subject, w.root+"spec", "escapes %s%s; %s", e.Policy, harm, remedy).About = []string{e.Policy.Name}
	}
}

// meantFor returns those of the nodes that a DaemonSet selects, and that could run its pod.
func (w *workload) meantFor(nodes []*schedule.Node) []*schedule.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *schedule.Node) bool {
		if !w.check.Selects(node) {
			return true
		}
		_, unfit := deadlock.NeverRuns(node.Node, w.check.Template)
		return unfit
	})
}

// selectsPool reports whether the labels of a pool's nodes can be those that the pod asks for.
func (w *workload) selectsPool(pool *cluster.NodePool) bool {
	if diagnosis.WantsWindows(w.check.Template) && !diagnosis.OffersWindows(pool) {
		return false
	}
	return !slices.ContainsFunc(w.check.FitPool(pool).Reasons, func(r schedule.Reason) bool {
		return r.Type == schedule.ReasonNodeSelector || r.Type == schedule.ReasonNodeAffinity || r.Type == schedule.ReasonNodeName
	})
}

func idleDaemonSet(p *pass, w *workload) {
	if p.isIdle(w) && !p.judge.IsSpareForWindows(w.Workload) {
		p.report(w.subject, w.root+"spec", "selects no node that could run it, so it has no pods until there is one; to see why: %s",
			w.explainCommand())
	}
}

// isIdle reports whether a DaemonSet is for a sort of node that the cluster lacks, as a device plugin may be. A selector
// that looks like a typo is not taken for that.
func (p *pass) isIdle(w *workload) bool {
	if w.check == nil || w.check.Daemon == nil || len(p.Snapshot.Nodes) == 0 {
		return false
	}
	selects := func(node *schedule.Node) bool { return w.check.Selects(node) && !isVirtual(node) }
	return !slices.ContainsFunc(w.check.Shortlist(), selects) && !slices.ContainsFunc(p.Snapshot.Pools(), w.selectsPool) &&
		!p.hasTypo(w.check.Template.NodeSelector)
}

func isVirtual(node *schedule.Node) bool {
	_, virtual := deadlock.NeverRuns(node.Node, &cluster.Template{})
	return virtual
}

// hasTypo reports whether a selector has an entry that no node has, and that is a letter or two from a node's label.
func (p *pass) hasTypo(selector map[string]string) bool {
	known := p.nodes.labels()
	for key, value := range selector {
		wanted := key + "=" + value
		if known[wanted] || key == corev1.LabelArchStable || key == corev1.LabelInstanceTypeStable {
			continue
		}
		for label := range known {
			if len(label) <= len(wanted)+2 && len(wanted) <= len(label)+2 && !areSiblings(wanted, label) &&
				levenshtein.ComputeDistance(strings.ToLower(wanted), strings.ToLower(label)) <= min(2, len(wanted)/6) {
				return true
			}
		}
	}
	return false
}

func overreach(p *pass, w *workload) {
	if w.check == nil || w.check.Daemon == nil {
		return
	}
	var names []string
	var first deadlock.Unfit
	for _, node := range w.check.Shortlist() {
		unfit, found := deadlock.NeverRuns(node.Node, w.check.Template)
		if !found || !w.check.Eligible(node) || len(names) > 0 && unfit.Why != first.Why {
			continue
		}
		// Of a DaemonSet that was not read, only the pods tell which nodes it selects.
		if !w.Inferred || slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool { return deadlock.NodeOf(pod) == node.Name }) {
			first, names = unfit, append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return
	}
	message, fix := fmt.Sprintf("makes a pod for %s that never runs: %s; leave such nodes out by affinity", firstFew(names), first.Why), ""
	if r := first.Avoid; r != nil {
		fix = fmt.Sprintf("{key: %q, operator: %s, values: [%q]}", r.Key, r.Operator, r.Values[0])
	}
	p.reportFix(w.subject, w.root+"spec.affinity.nodeAffinity", message, fix).About = []string{first.Why}
}
