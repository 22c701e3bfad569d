package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// NextPod is the pod that a workload would make now, as the API server would store it.
type NextPod struct {
	policy.Preview
	Candidate schedule.Candidate
	// Rules weighs only what holds whatever runs on a node, so it stays true as pods move.
	Rules *schedule.Check

	// classes holds the classes of its pods, by the values of their generated labels.
	classes map[string]*Class
	// noted is set once the run has said what is not checked about such a pod.
	noted bool
}

// NextPod takes a workload's template through admission.
func (c *Cluster) NextPod(w *Workload) *NextPod {
	if w.next == nil {
		w.next = c.shared[w.Alike]
	}
	if w.next != nil {
		return w.next
	}
	c.Work += 25 * CheckWork
	next := &NextPod{Preview: c.Policies.Preview(&c.Snapshot, w.Workload)}
	next.Candidate = admission.CandidateOf(w.Workload, &next.Preview)
	next.Candidate.Replaces = nil
	alone, template := next.Candidate, next.Template
	template.PodAffinity, template.AntiAffinity, template.TopologySpread, template.Volumes = nil, nil, nil, nil
	alone.Template = &template
	next.Rules = c.State.Check(alone)
	if w.next = next; w.Alike != (ClassKey{}) {
		c.shared[w.Alike] = next
	}
	return next
}

// MayUse reports whether the node, which may be nil, is one for this pod.
func (n *NextPod) MayUse(node *schedule.Node) bool {
	return node != nil && n.Refusal == "" && n.Rules.Eligible(node)
}

// Readmit follows a change in the snapshot's policies, gates, namespaces or known keys: new pods get the
// new placement, waiting ones gain tolerations, and DaemonSets gain and lose nodes.
func (c *Cluster) Readmit() {
	for _, d := range c.DaemonSets {
		c.daemonSetChanged(d, c.NextPod(d))
		d.Workload = storedAs(d.Workload, d.Workload, c.NextPod(d))
	}
	c.Policies = policy.SetOf(&c.Snapshot, c.Settings)
	clear(c.shared)
	for _, w := range c.workloads {
		if w.next = nil; w.Refused > 0 {
			c.markDirty(w)
		}
	}
	c.Work += int64(len(c.workloads)) * CheckWork
	c.patchPendingPods()
}

func (c *Cluster) subject(p *Pod) policy.Subject {
	w := p.Workload
	return policy.Subject{Namespace: c.Snapshot.Namespace(p.Namespace), Template: *p.Template, Role: w.Role(), DaemonSet: w.Name}
}

// withAddedTolerations returns a Pending pod with the tolerations that Tollgate's controller adds.
func (c *Cluster) withAddedTolerations(p *Pod) *cluster.Template {
	if !c.Tollgate {
		return p.Template
	}
	verdict := admission.PendingPod(c.Policies, c.subject(p), c.nodeObjects)
	return cmp.Or(verdict.Patch(), p.Template)
}

func (c *Cluster) patchPendingPods() {
	waiting := c.Waiting()
	c.queue.classes = nil
	for _, pods := range waiting {
		pods[0].class.pending = nil
	}
	for _, pods := range waiting {
		class := pods[0].class
		if patched := c.withAddedTolerations(pods[0]); patched != pods[0].Template {
			class = c.classOf(class.Namespace, patched)
			for _, p := range pods {
				c.setPlacement(p, patched)
				p.class = class
			}
		}
		if len(class.pending) == 0 {
			class.shutOut, c.queue.classes = false, append(c.queue.classes, class)
		}
		class.pending = append(class.pending, pods...)
		slices.SortFunc(class.pending, ByAge)
	}
	c.queue.anywhere = true
}

// protect gives a running pod what Tollgate adds before it lets a NoExecute taint through.
func (c *Cluster) protect(p *Pod) {
	if !c.Tollgate {
		return
	}
	taints := p.Host.Spec.Taints
	// A pod that cannot be protected is evicted once the taint passes.
	patched, _ := admission.RunningPod(c.Policies, c.subject(p), taints)
	if patched == nil {
		return
	}
	without, _ := c.Settings.Eviction(taints, p.Template.Tolerations)
	c.setPlacement(p, patched)
	if with, evicted := c.Settings.Eviction(taints, patched.Tolerations); !evicted || with.AfterSeconds > without.AfterSeconds {
		c.emit(Event{Type: PodProtected, Pod: p})
	}
}

// setPlacement gives a pod another template, apart from its labels.
func (c *Cluster) setPlacement(p *Pod, template *cluster.Template) {
	c.own(p)
	labels := p.Template.Labels
	p.Template, p.class = new(*template), nil
	p.Template.Labels = labels
}

func (c *Cluster) nodeObjects() []*corev1.Node {
	objects := make([]*corev1.Node, len(c.nodes))
	for i, n := range c.nodes {
		objects[i] = n.Object()
	}
	return objects
}
