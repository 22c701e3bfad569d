package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/plugin/engine/autoscaler"
)

func gateRules() []Rule {
	return []Rule{
		{Name: "missing-daemonset", Severity: Warning, gate: missingDaemonSet,
			Summary: "A gate waits for a DaemonSet that does not exist."},
		{Name: "excluded-daemonset", Severity: Warning, gate: excludedDaemonSets,
			Summary: "An awaited DaemonSet cannot run on the nodes that wait for it."},
		{Name: "unprobed-daemonset", Severity: Warning, gate: unprobedDaemonSet,
			Summary: "An awaited DaemonSet is Ready before its work is done."},
		{Name: "kept-off-daemonset", Severity: Info, gate: keptOffDaemonSets,
			Summary: "A DaemonSet gets no pod on a node until a gate releases it."},
		{Name: "kept-off-dependency", Severity: Warning, gate: keptOffDependencies,
			Summary: "A gate keeps off the DaemonSet that its check depends on."},
		{Name: "conflicting-gates", Severity: Warning, gate: conflictingGates,
			Summary: "Two gates claim one taint on the same nodes."},
		{Name: "gate-deadlock", Severity: Error, gate: gateDeadlock,
			Summary: "Gates keep off each other's DaemonSets."},
		{Name: "rolling-eviction", Severity: Warning, gate: rollingEviction,
			Summary: "One broken check can evict the pods of every node in turn."},
		{Name: "empty-check", Severity: Warning, gate: emptyCheck,
			Summary: "A check always holds."},
		{Name: "early-timeout", Severity: Warning, gate: earlyTimeout,
			Summary: "A gate times out before a sound node is prepared."},
		{Name: "foreign-taint", Severity: Warning, gate: foreignTaint,
			Summary: "A gate would remove a taint that serves something else."},
		{Name: "bypassed-gate", Severity: Warning, list: bypassedGates,
			Summary: "A wildcard covers a gate's taint, so pods do not wait for the gate."},
		{Name: "stuck-node", Severity: Warning, gate: stuckNodes,
			Summary: "A gate holds a node past its timeout."},
	}
}

// reviewedGate is a valid gate, and what could keep it from working.
type reviewedGate struct {
	*gate.Gate
	gate.Review
	subject subject
	around  *gate.Surroundings
}

func gateSubject(g *v1alpha1.NodeGate) subject { return subjectOf("NodeGate", g.Name, g.Annotations) }

func invalidGates(p *pass) {
	for _, g := range p.Snapshot.Gates {
		for _, err := range gate.Validate(g) {
			p.report(gateSubject(g), err.Field, "%s", err.ErrorBody())
		}
	}
}

func (p *pass) reviewGates(valid []*v1alpha1.NodeGate) {
	if len(valid) == 0 {
		return
	}
	around := gate.Surroundings{Gates: gate.All(valid), Nodes: p.Snapshot.Nodes, Rules: p.Settings.Rules}
	for _, w := range p.allWorkloads() {
		if w.Kind == cluster.KindDaemonSet {
			ds := new(*w)
			ds.Template = p.policies.Preview(p.Snapshot, w).Workload.Template
			around.DaemonSets = append(around.DaemonSets, ds)
		}
	}
	for _, g := range around.Gates {
		p.gates = append(p.gates, &reviewedGate{g, around.Review(g), gateSubject(g.NodeGate), &around})
	}
}

// fieldOf returns the path of the check that waits for a DaemonSet.
func (g *reviewedGate) fieldOf(ds cluster.Ref) string {
	return fmt.Sprintf("spec.waitFor[%d].daemonSet", slices.IndexFunc(g.Spec.WaitFor, func(check v1alpha1.GateCheck) bool {
		return check.DaemonSet != nil && check.DaemonSet.Namespace == ds.Namespace && check.DaemonSet.Name == ds.Name
	}))
}

func missingDaemonSet(p *pass, g *reviewedGate) {
	for _, ds := range g.Missing {
		if g.ReportedMissing(ds) || p.sawDaemonSetsOf(ds.Namespace) {
			p.report(g.subject, g.fieldOf(ds),
				"%s was not found, and new nodes are held until it runs there; create it, or correct the name", ds)
		} else {
			p.notChecked(gap.Missing("%s, which gate %s waits for; add it with -f, or use --live -A", ds, g.Name))
		}
	}
}

// sawDaemonSetsOf reports whether a DaemonSet's absence from a namespace means anything. Files are taken
// to cover the namespaces in which they have a workload.
func (p *pass) sawDaemonSetsOf(namespace string) bool {
	if p.Snapshot.Live {
		return !p.Snapshot.Lacks(namespace, "daemonsets") && (p.OnlyNamespace == "" || p.OnlyNamespace == namespace)
	}
	return !p.Partial && slices.ContainsFunc(p.allWorkloads(), func(w *cluster.Workload) bool { return w.Namespace == namespace })
}

func excludedDaemonSets(p *pass, g *reviewedGate) {
	report := func(ds cluster.Ref, cause string) {
		p.report(g.subject, g.fieldOf(ds),
			"%s %s, so a new node there waits for ever; let it run there, or narrow the gate's nodeSelector", ds, cause,
		).About = []string{ds.String()}
	}
	for _, ref := range g.Awaited() {
		ds := g.around.DaemonSet(ref)
		if i := slices.IndexFunc(g.Excluded, func(e gate.Exclusion) bool { return e.DaemonSet == ref }); i >= 0 {
			report(ref, g.Excluded[i].Cause)
		} else if ds != nil {
			for _, pool := range p.Snapshot.NodePools {
				t := g.around.Obstacle(pool.Taints, ds.Template.AsDaemon().Tolerations)
				if t != nil && deadlock.MayGate(p.Snapshot, g.Gate, pool) {
					report(ref, fmt.Sprintf("does not tolerate %s of NodePool %s", t.ToString(), pool.Name))
				}
			}
		}
		// A dry run gives no toleration.
		if g.Active() && slices.Contains(g.ShutOut, ref) {
			p.report(g.subject, g.fieldOf(ref),
				"the gate cannot give %s its toleration, so new nodes wait for ever; "+
					"add it to the spec.allow of the guard that denies the taint or, in Tollgate's own namespace, "+
					"write the toleration into its template", ref)
		}
	}
}

func unprobedDaemonSet(p *pass, g *reviewedGate) {
	for _, ds := range g.Awaited() {
		if probed, known := p.Containers.probed[ds]; known && !probed {
			p.report(g.subject, g.fieldOf(ds),
				"%s has no readiness probe, so the node is released as soon as its containers start; "+
					"add one that passes when the work is done", ds)
		}
	}
}

func keptOffDaemonSets(p *pass, g *reviewedGate) {
	if p.OnlyNamespace != "" {
		p.notChecked(gap.Missing("whether gates keep off DaemonSets outside namespace %s; add -A", p.OnlyNamespace))
	}
	for _, ds := range g.KeptOff {
		if g.around.CheckServedBy(g.Gate, ds) < 0 {
			const message = "%s gets no pod on a node until its release, which is fine unless a check depends on it; a policy lets it in"
			p.reportFix(g.subject, "spec", fmt.Sprintf(message, ds), p.policyLettingIn(g.Gate, ds))
		}
	}
}

func keptOffDependencies(p *pass, g *reviewedGate) {
	for _, ds := range g.KeptOff {
		if i := g.around.CheckServedBy(g.Gate, ds); i >= 0 {
			const message = "the check depends on %s, which the gate keeps off, so nodes wait for ever; a policy lets it in"
			p.reportFix(g.subject, fmt.Sprintf("spec.waitFor[%d]", i), fmt.Sprintf(message, ds), p.policyLettingIn(g.Gate, ds))
		}
	}
}

// policyLettingIn returns, as one line of YAML, the policy that lets a DaemonSet past a gate.
func (p *pass) policyLettingIn(g *gate.Gate, ds cluster.Ref) string {
	all := p.allWorkloads()
	labels := all[slices.IndexFunc(all, func(w *cluster.Workload) bool { return w.Ref == ds })].Template.Labels
	var pairs []string
	// These change with a rollout or an upgrade.
	unstable := []string{"controller-revision-hash", "pod-template-generation", "helm.sh/chart", "app.kubernetes.io/version", "version"}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !slices.Contains(unstable, key) {
			pairs = append(pairs, fmt.Sprintf("%q: %q", key, labels[key]))
		}
	}
	system := ""
	if policy.IsSystemNamespace(ds.Namespace) {
		system = "includeSystemNamespaces: true, "
	}
	toleration := corev1.Toleration{Key: g.Taint.Key, Operator: corev1.TolerationOpExists, Effect: g.Taint.Effect}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {namespaceSelector: {matchLabels: {%s: %q}}, "+
		"podSelector: {matchLabels: {%s}}, %sdaemonSets: true, tolerations: [%s]}}",
		v1alpha1.GroupVersion, kindPolicy, strconv.Quote(ds.Name+"-before-"+g.Name), corev1.LabelMetadataName, ds.Namespace,
		strings.Join(pairs, ", "), system, flowYAML(&toleration))
}

func conflictingGates(p *pass, g *reviewedGate) {
	if len(g.Rivals) > 0 {
		p.report(g.subject, "spec.taint",
			"%s is also claimed by %s on the same nodes, and stays until every claim has ended; give each gate its own key",
			g.Taint.ToString(), firstFew(g.Rivals))
	}
}

func gateDeadlock(p *pass, g *reviewedGate) {
	if len(g.Deadlock) == 0 {
		return
	}
	p.report(g.subject, "spec.waitFor",
		"gates %s each wait for a DaemonSet that the next keeps off, so no node is released; "+
			"merge them, or let one of those in with a policy that has daemonSets: true",
		strings.Join(g.Deadlock, ", "))
}

func rollingEviction(p *pass, g *reviewedGate) {
	evictsRunningPods := g.Spec.Mode == v1alpha1.GateContinuous && g.Taint.Effect == corev1.TaintEffectNoExecute
	if evictsRunningPods && g.Spec.OnTimeout == v1alpha1.TimeoutRelease {
		p.reportFix(g.subject, "spec.onTimeout",
			"each release frees a place under maxRetainted, so one broken probe evicts the pods of every node in turn", "onTimeout: Hold")
	}
}

func emptyCheck(p *pass, g *reviewedGate) {
	for i, check := range g.Spec.WaitFor {
		if c := check.Allocatable; c != nil && c.AtLeast != nil && c.AtLeast.Sign() <= 0 {
			p.reportFix(g.subject, fmt.Sprintf("spec.waitFor[%d].allocatable.atLeast", i),
				fmt.Sprintf("holds even on a node with no %s", c.Name), "atLeast: 1")
		}
	}
}

func earlyTimeout(p *pass, g *reviewedGate) {
	if g.Timeout > g.Warmup() {
		return
	}
	harm := "counts as stuck"
	if g.Spec.OnTimeout == v1alpha1.TimeoutRelease {
		harm = "is released unprepared"
	}
	if g.Spec.HoldAutoscaler {
		harm += ", and holdAutoscaler ends too soon"
	}
	p.reportFix(g.subject, "spec.timeout", fmt.Sprintf("the timeout is %s, but expectedDuration and settle come to %s, so every node %s",
		formatDuration(g.Timeout), formatDuration(g.Warmup()), harm), "timeout: "+suggestedTime(g.Gate))
}

func foreignTaint(p *pass, g *reviewedGate) {
	const remedy = "give the gate a key of its own"
	known, isKnown := taint.Lookup(g.Taint.Key)
	hasOtherUse := isKnown && known.Class != taint.Startup && !strings.HasPrefix(g.Taint.Key, autoscaler.StatusPrefix)
	if hasOtherUse || deadlock.IsInfrastructure(g.Taint.Key) {
		p.report(g.subject, "spec.taint.key", "%s means that %s, yet the gate takes it off every node that passes its checks; %s",
			g.Taint.Key, cmp.Or(known.Meaning, "the node is not set up yet"), remedy)
		return
	}
	for _, node := range p.Snapshot.Nodes {
		i := slices.IndexFunc(node.Spec.Taints, g.Owns)
		if i >= 0 && g.Matches(node) && len(g.Rivals) == 0 && g.Taint.Value != "" && node.Spec.Taints[i].Value != g.Taint.Value {
			p.report(g.subject, "spec.taint.value", "node %s has %s, which the gate takes off in spite of its other value; %s",
				node.Name, node.Spec.Taints[i].ToString(), remedy).About = []string{g.Taint.Key}
			return
		}
	}
}

func bypassedGates(p *pass, l *tolerationList) {
	if l.letsDaemonSetsIn {
		return
	}
	for _, e := range l.entries {
		for _, g := range p.gates {
			if g.CoveredBy(e.Toleration, p.Settings.Rules) && (l.pod == nil || g.Concerns(l.subject.ref, l.pod, p.Settings.Rules)) {
				p.report(l.subject, e.field, "%s", g.Caution(e.Key))
			}
		}
	}
}

func stuckNodes(p *pass, g *reviewedGate) {
	if names := gate.StuckNodes(g.Gate, p.Snapshot.Nodes, p.Now); len(names) > 0 {
		f := p.report(g.subject, "spec.waitFor", "has held %s for over %s; to see which check fails: kubectl tollgate explain node/%s",
			firstFew(names), formatDuration(g.Timeout), names[0])
		f.About, f.ofState = []string{g.Taint.Key}, true
	}
}
