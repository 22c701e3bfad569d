package engine

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Pods yields the pods that exist, in no order.
func (c *Cluster) Pods() iter.Seq[*Pod] {
	for _, w := range c.workloads {
		c.adopt(w)
	}
	return maps.Values(c.podOf)
}

// PodOf returns the run's pod for one of the input or of the state, or nil.
func (c *Cluster) PodOf(pod *cluster.Pod) *Pod {
	if p := c.podOf[pod]; p != nil {
		return p
	}
	for _, w := range c.byOwner[ownerOf(pod)] {
		c.adopt(w)
	}
	return c.podOf[pod]
}

func ownerOf(pod *cluster.Pod) cluster.Ref { return cmp.Or(pod.Owner, pod.Ref()) }

// adoptOn takes over the workloads that have a pod on a node.
func (c *Cluster) adoptOn(n *Node) {
	for _, pod := range n.Pods {
		c.PodOf(pod)
	}
}

// adopt takes over a workload's pods from the input, the first time that something reaches it.
func (c *Cluster) adopt(w *Workload) {
	if !w.unadopted {
		return
	}
	w.unadopted = false
	pods := make([]Pod, len(w.Pods))
	for i, source := range w.Pods {
		p := &pods[i]
		*p = Pod{Pod: source, Workload: w, Host: c.nodeOf[c.State.NodeOf(source)], Serial: w.firstSerial + i, evictAt: never}
		if c.podOf[source] = p; p.Host != nil {
			p.Born = LongAgo
		}
		if c.remembers() && (i == 0 || source.Template != w.Pods[i-1].Template) {
			c.addSelectors(source.Template)
		}
		switch {
		case p.Active() && source.ReleasedFrom != "":
			p.released = true
			c.activate(p)
		case p.Active():
			c.activate(p)
			w.target++
		case p.Host != nil:
			c.adoptTerminating(p)
		}
	}
}

// ActivePods returns the pods that wait or run, oldest first.
func (w *Workload) ActivePods() []*Pod {
	w.cluster.adopt(w)
	return slices.SortedFunc(slices.Values(w.active), ByAge)
}

// CurrentPods is ActivePods for a caller that only reads them. It costs no lasting memory.
func (w *Workload) CurrentPods() []*cluster.Pod {
	if w.unadopted {
		return slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool {
			return pod.Finished() || pod.Terminating || pod.ReleasedFrom != ""
		})
	}
	pods := make([]*cluster.Pod, len(w.active))
	for i, p := range w.ActivePods() {
		pods[i] = p.Pod
	}
	return pods
}
