// Package autoscaler is cluster-autoscaler as an actor of the engine: its flags and timers in each version, the
// classes into which it sorts taints, its loop, and the machines that it buys.
//
// It has no client, clock, file or log.
package autoscaler

import (
	"math/rand/v2"
	"slices"

	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
)

// Autoscaler grows and shrinks a cluster's pools. Pass it the cluster's events, and call Loop each scan interval.
type Autoscaler struct {
	*engine.Cluster
	Config Config
	Pools  []*Pool
	// Nodes include those that still boot, in the order of their requests.
	Nodes []*Node
	// Record is given each line for the timeline.
	Record func(timeline.Event)
	// WarmUp is given each node that joins, to plan the end of its startup taints.
	WarmUp func(*Node)

	Usage Usage
	// Random has a sentence for each choice that the real autoscaler makes at random.
	Random []string

	random *rand.Rand
	nodeOf map[*engine.Node]*Node
	// heldBy has, for each waiting pod that has had a scale-up delay, the last hold that gave it one.
	heldBy map[*engine.Pod]*hold
	// cold counts the cold nodes, unless coldIsStale.
	cold        int
	coldIsStale bool
	scaler      scaler
}

// Usage is what the nodes have cost.
type Usage struct {
	Bought, Deleted, Peak, Wasted int
	Minutes, MinutesWasted        float64
}

// New returns an autoscaler with no pools and no nodes.
func New(c *engine.Cluster, config Config, seed uint64) *Autoscaler {
	return &Autoscaler{
		Cluster: c, Config: config, random: rand.New(rand.NewPCG(seed, 0)),
		nodeOf: map[*engine.Node]*Node{}, heldBy: map[*engine.Pod]*hold{},
		scaler: scaler{lastAdd: engine.LongAgo, lastDelete: engine.LongAgo},
	}
}

// Follow keeps up with an event of the cluster.
func (a *Autoscaler) Follow(e engine.Event) {
	a.scaler.last.generation = 0
	switch e.Type {
	case engine.NodeChanged:
		if n := a.nodeOf[e.Node]; n != nil {
			a.nodeChanged(n, e.Note)
		}
	case engine.PodScheduled, engine.PodEvicted, engine.PodDeleted, engine.PodFinished:
		a.leaveHold(e.Pod)
		if n := a.nodeOf[e.Pod.Host]; n != nil {
			n.dropHold()
			n.unused, n.usedKnown = n.unused && len(n.Workers) == 0, false
		}
	}
}

// ColdNodes counts the nodes that boot, or have a taint with which they joined.
func (a *Autoscaler) ColdNodes() int {
	if a.coldIsStale {
		a.cold, a.coldIsStale = 0, false
		for _, n := range a.Nodes {
			if n.IsCold() {
				a.cold++
			}
		}
	}
	return a.cold
}

// Finish ends the run, and counts the nodes that are left. One that a pod still waits for is not wasted.
func (a *Autoscaler) Finish() {
	waiting := a.Waiting()
	for _, p := range a.Pools {
		coming := slices.DeleteFunc(slices.Clone(a.Nodes), func(n *Node) bool { return n.Pool != p || !n.unused || !n.IsCold() })
		t := a.newTrial()
		var needed int
		needed, waiting = t.pack(waiting, p.Warm, len(coming))
		t.undo()
		for _, n := range coming[:needed] {
			n.unused = false
		}
	}
	for _, n := range a.Nodes {
		a.bill(n)
	}
}

// bill counts a node whose time is over.
func (a *Autoscaler) bill(n *Node) {
	minutes := (a.Now - n.requested).Minutes()
	if a.Usage.Minutes += minutes; n.unused {
		a.Usage.Wasted++
		a.Usage.MinutesWasted += minutes
	}
}

func (a *Autoscaler) noteRandom(sentence string) {
	if !slices.Contains(a.Random, sentence) {
		a.Random = append(a.Random, sentence)
	}
}

func (a *Autoscaler) nodeEvent(t timeline.EventType, n *Node, reason string) {
	a.Record(timeline.Event{Type: t, Pool: n.PoolName(), Node: n.Name, Reason: reason})
}
