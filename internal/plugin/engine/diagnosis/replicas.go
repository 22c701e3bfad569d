package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/scheduler"
)

// maxEffort bounds how many nodes and pods are looked at for one workload's replicas. That many take about 0.1 s.
const maxEffort = 2_000_000

// Replicas counts a workload's pods, and says what becomes of those that do not run if they are placed one after another.
type Replicas struct {
	// Desired is how many pods the workload should have.
	Desired int `json:"desired"`
	// Running counts the pods that have a node.
	Running int `json:"running"`
	// Ready counts the running pods that are Ready.
	Ready int `json:"ready"`
	// Pending counts the pods that exist and have no node.
	Pending int `json:"pending"`

	// Fit counts the replicas that do not run and would get a node, if need be by preemption.
	// ---
	// This and the next three add up to Rest.
	Fit int `json:"fit"`
	// NeedNewNode counts those that need a node that a pool could add.
	NeedNewNode int `json:"needNewNode"`
	// Blocked counts those that have nowhere to go.
	Blocked int `json:"blocked"`
	// Unchecked counts those that would take too long to place.
	Unchecked int `json:"unchecked"`

	// Reasons says what stops the first blocked replica: the quota, or what keeps it off the nearest miss.
	Reasons []schedule.Reason `json:"reasons"`
	// OverQuota counts the blocked replicas that a quota keeps from being created.
	OverQuota int `json:"overQuota"`
	// Nodes has the node of each that was placed, in order.
	Nodes []*schedule.Node `json:"-"`
}

// Rest is how many should run and do not.
func (r *Replicas) Rest() int { return max(r.Desired-r.Running, 0) }

// Replicas places the workload's Pending pods by their own specs and what the controller owes them, and then those that are
// still to be made. It returns nil for a workload that keeps no number of pods running, and leaves the state as it was.
func (j *Judge) Replicas(w *cluster.Workload) *Replicas {
	if w.Kind == cluster.KindPod || w.OnDemand || w.Role() != cluster.Ordinary {
		return nil
	}
	r := countPods(w)
	if r.Desired = w.Desired(); r.Rest() == 0 || !j.KnowsNodes() {
		r.Unchecked = r.Rest()
		return r
	}
	p := &placer{Judge: j, Replicas: r}
	defer p.restore()
	pending := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool { return !IsPending(pod) })
	pending = pending[:min(len(pending), r.Rest())]
	for _, pod := range pending {
		p.placePending(w, pod)
	}
	p.placeMissing(w, r.Rest()-len(pending))
	p.keepToLimits()
	r.Unchecked = r.Rest() - r.Fit - r.NeedNewNode - r.Blocked
	return r
}

func countPods(w *cluster.Workload) *Replicas {
	r := &Replicas{}
	for _, pod := range w.Pods {
		if IsPending(pod) {
			r.Pending++
		} else if IsRunning(pod) && pod.ReleasedFrom == "" {
			if r.Running++; pod.Ready {
				r.Ready++
			}
		}
	}
	return r
}

// DaemonPods is Replicas for a DaemonSet, given its NextPod. It wants a pod on each node that its template selects and tolerates.
func (j *Judge) DaemonPods(q *Question) *Replicas {
	r, pods := countPods(q.Workload), map[string]*cluster.Pod{}
	for _, pod := range q.Workload.Pods {
		if isActive(pod) {
			pods[deadlock.NodeOf(pod)] = pod
		}
	}
	r.Desired = r.Running
	preemptions := 0
	for _, node := range q.shortlist() {
		pod := pods[node.Name]
		if pod != nil && IsRunning(pod) || !q.Check.Eligible(node) {
			continue
		}
		r.Desired++
		own := q
		if pod != nil {
			healing := j.heal(q.Workload, pod)
			own = j.existingPodAs(q.Workload, pod, *cmp.Or(healing.Patch(), pod.Template))
		}
		mayPreempt := len(own.Holds) == 0 && own.Check.MayPreempt() && own.Check.WorthPreempting(node)
		switch {
		case len(own.Holds) == 0 && j.takes(node, own):
			r.Fit++
		case mayPreempt && preemptions == scheduler.SampledAbove:
			r.Unchecked++
		case mayPreempt && j.Scheduler.PreemptAmong(own.Check, []*schedule.Node{node}) != nil:
			preemptions++
			r.Fit++
		default:
			if r.Blocked++; r.Blocked == 1 {
				r.Reasons = j.FitOn(node, own).Reasons
			}
		}
	}
	return r
}

// placer binds pods for a while.
type placer struct {
	*Judge
	*Replicas
	effort int
	undo   []func()
	// reserved is set once upstream's scheduler has given a pod volumes or devices.
	reserved bool

	// last is the latest question, and outcome the count that its pod went into.
	last    *Question
	outcome *int
	// next is the first node of the shortlist that may still take a pod like the last.
	next int
	// poolRoom is the most pods that new nodes could take.
	poolRoom int64
}

func roomInPools(q *Question) (room int64) {
	for _, pool := range q.pools {
		room += min(q.Check.PoolRoom(pool), math.MaxInt32)
	}
	return room
}

// keepToLimits counts as Blocked the pods for which the pools may not grow enough.
func (p *placer) keepToLimits() {
	excess := p.NeedNewNode - int(min(p.poolRoom, int64(p.NeedNewNode)))
	if excess > 0 && p.Blocked == 0 {
		p.Reasons = []schedule.Reason{{
			Type:    schedule.ReasonPool,
			Message: fmt.Sprintf("the limits of its pools leave room on new nodes for at most %d", p.poolRoom),
		}}
	}
	p.NeedNewNode, p.Blocked = p.NeedNewNode-excess, p.Blocked+excess
}

func (p *placer) restore() {
	for _, undo := range slices.Backward(p.undo) {
		undo()
	}
	if p.reserved {
		p.Scheduler = scheduler.New(p.State)
	}
}

func (p *placer) placePending(w *cluster.Workload, pod *cluster.Pod) {
	if p.State.Node(pod.Nominated) != nil {
		// Its room is kept already.
		p.Fit++
		return
	}
	if p.effort < maxEffort {
		alike := p.last != nil && p.last.Pod.Template == pod.Template
		p.place(alike, func() *Question {
			healing := p.heal(w, pod)
			return p.existingPodAs(w, pod, *cmp.Or(healing.Patch(), pod.Template))
		})
	}
}

func (p *placer) placeMissing(w *cluster.Workload, missing int) {
	if missing == 0 {
		return
	}
	preview := p.preview(p.Policies, w)
	exists := map[string]bool{}
	for _, pod := range w.Pods {
		exists[pod.Name] = isActive(pod)
	}
	hasQuota := len(p.Snapshot.Quotas[w.Namespace]) > 0
	for made, index := 0, 0; made < missing && p.effort < maxEffort; made, index = made+1, index+1 {
		for w.Replacement.KeepsName && exists[w.PodName(index)] {
			index++
		}
		p.effort += 20
		if refusal := p.quotas.Refusal(w.Namespace, &preview.Template); refusal != "" && preview.Refusal == "" {
			if p.Blocked == 0 {
				p.Reasons = []schedule.Reason{{Type: schedule.ReasonQuota, Message: refusal}}
			}
			p.OverQuota = missing - made
			p.Blocked += p.OverQuota
			return
		}
		p.quotas.Add(w.Namespace, &preview.Template)
		p.undo = append(p.undo, func() { p.quotas.Remove(w.Namespace, &preview.Template) })
		alike := made > 0 && len(w.ClaimTemplates) == 0
		p.place(alike, func() *Question {
			q := &Question{Workload: w, Preview: preview, nodes: p.State.Nodes(), pools: p.Snapshot.Pools()}
			q.Check = p.State.Check(admission.MemberCandidate(w, &q.Preview, cluster.Member{Name: w.PodName(index)}))
			q.Holds = p.holds(q, "")
			return q
		})
		if p.outcome != &p.Fit && len(w.ClaimTemplates) == 0 && !hasQuota {
			*p.outcome += missing - made - 1
			return
		}
	}
}

// place counts one pod. If it is like the last, much of that one's work holds.
func (p *placer) place(alike bool, ask func() *Question) {
	if alike && p.outcome != &p.Fit {
		*p.outcome++
		return
	}
	if !alike || !isIndependent(p.last) {
		p.last, p.next = ask(), 0
		p.effort += len(p.last.Workload.Pods) + p.Fit
	}
	q := p.last
	switch node := p.choose(q); {
	case node != nil:
		p.bind(q, node)
		p.outcome = &p.Fit
	case len(q.Holds) == 0 && provisionable(q):
		p.outcome, p.poolRoom = &p.NeedNewNode, max(p.poolRoom, roomInPools(q))
	default:
		if p.Blocked == 0 {
			if groups := p.Groups(q); len(groups) > 0 {
				p.Reasons = groups[0].Reasons
			}
		}
		p.outcome = &p.Blocked
	}
	*p.outcome++
}

// isIndependent reports whether a node's answer depends on that node alone, so that the order of filling them is of no account.
func isIndependent(q *Question) bool {
	return schedule.IsSolitary(q.Check.Template) && !q.Check.NeedsExtension()
}

// choose returns a node for the pod, if need be after taking victims off it, or nil.
func (p *placer) choose(q *Question) *schedule.Node {
	if len(q.Holds) > 0 {
		return nil
	}
	nodes := q.shortlist()
	switch {
	case p.Fit == 0 && !q.anyNode(q.Check.Feasible):
		p.effort += len(nodes)
	case isIndependent(q):
		for ; p.next < len(nodes); p.next++ {
			if p.effort++; p.takes(nodes[p.next], q) {
				return nodes[p.next]
			}
		}
	default:
		p.effort += len(nodes)
		node := q.Check.Choose()
		if node != nil && !p.kubeletAdmits(node, q) {
			node = q.Check.ChooseAmong(slices.DeleteFunc(slices.Clone(nodes), func(n *schedule.Node) bool { return !p.kubeletAdmits(n, q) }))
		}
		if node != nil {
			return node
		}
	}
	if !q.Check.UsesDefaultScheduler() {
		return nil
	}
	found := p.preempt(q)
	if found == nil {
		return nil
	}
	// Upstream rehearses it on each of up to 100 nodes.
	p.effort += len(nodes) + 200*min(len(nodes), scheduler.SampledAbove)
	for _, victim := range found.Victims {
		node := p.State.NodeOf(victim)
		p.State.Unbind(victim)
		p.undo = append(p.undo, func() { p.State.Bind(victim, node) })
	}
	p.next = slices.Index(nodes, found.Node)
	return found.Node
}

func (p *placer) bind(q *Question, node *schedule.Node) {
	w := q.Workload
	pod := &cluster.Pod{Namespace: w.Namespace, Name: w.PodName(p.Desired + p.Fit), Owner: w.Ref, Template: q.Check.Template}
	p.reserved = p.reserved || q.Check.NeedsExtension()
	p.Scheduler.Bind(q.Check, pod, node)
	p.Nodes = append(p.Nodes, node)
	p.undo = append(p.undo, func() { p.State.Unbind(pod) })
}
