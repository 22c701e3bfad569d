package whatif

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Failure is what the loss of some nodes leads to. Its times count from their last heartbeat.
type Failure struct {
	// Nodes names the nodes that stop answering.
	Nodes []string `json:"nodes"`
	// AlreadyDown names the nodes that were not ready before, whether or not the command names them.
	AlreadyDown []string `json:"alreadyDown"`
	// Zones has the zones with a node that is not ready.
	Zones []Zone `json:"zones"`
	// AllZonesDown is true if no zone has a ready node. Kubernetes then evicts nothing.
	AllZonesDown bool `json:"allZonesDown"`
	// ControlPlaneAtRisk is true if the failure leaves half of the control plane's nodes down, or more.
	ControlPlaneAtRisk bool `json:"controlPlaneAtRisk"`
	// Workloads has the workloads that lose a pod, worst first. DaemonSets and static pods belong to their nodes, and are left out.
	Workloads []Service `json:"workloads"`
	// Remedy is set if the out-of-service taint would bring pods back.
	Remedy *Remedy `json:"remedy,omitempty"`
	// Settings has the flags that the answer assumes.
	Settings Lifecycle `json:"settings"`
}

// Lifecycle has the flags of kube-controller-manager that the answer assumes.
type Lifecycle struct {
	// GracePeriodSeconds is the value of --node-monitor-grace-period.
	GracePeriodSeconds int64 `json:"nodeMonitorGracePeriodSeconds"`
	// EvictionRate is the value of --node-eviction-rate.
	EvictionRate float64 `json:"nodeEvictionRate"`
	// SecondaryEvictionRate is the value of --secondary-node-eviction-rate.
	SecondaryEvictionRate float64 `json:"secondaryNodeEvictionRate"`
	// LargeClusterSize is the value of --large-cluster-size-threshold.
	LargeClusterSize int `json:"largeClusterSizeThreshold"`
	// UnhealthyZoneThreshold is the value of --unhealthy-zone-threshold.
	UnhealthyZoneThreshold float64 `json:"unhealthyZoneThreshold"`
}

// Zone is how the node lifecycle controller treats the nodes of one zone.
type Zone struct {
	// Region is the zone's region.
	Region string `json:"region"`
	// Name is the zone's name.
	Name string `json:"name"`
	// Size counts its nodes, but not those with the label node.kubernetes.io/exclude-disruption.
	Size int `json:"size"`
	// NotReady counts those of them that are not ready.
	NotReady int `json:"notReady"`
	// State is the controller's name for the zone's health.
	State engine.ZoneState `json:"state"`
	// Rate is how many nodes a second get the NoExecute taint.
	Rate float64 `json:"rate"`
	// Tainted has the nodes that get the taint, in order.
	Tainted []TaintedNode `json:"tainted"`
	// NeverTainted names the nodes that are down and never get it.
	NeverTainted []string `json:"neverTainted"`
}

// TaintedNode is a node, and when it gets its NoExecute taint.
type TaintedNode struct {
	// Name is the node's name.
	Name string `json:"name"`
	// AfterSeconds is the time from its last heartbeat to the taint.
	AfterSeconds int64 `json:"afterSeconds"`
}

// Remedy is what putting the failed nodes out of service would gain.
type Remedy struct {
	// Command is a shell command that gives the nodes the out-of-service taint.
	Command string `json:"command"`
	// Pods counts the pods that this brings back.
	Pods int `json:"pods"`
	// Workloads counts their workloads.
	Workloads int `json:"workloads"`
}

// failure is the script of Fail.
type failure struct {
	names    []string
	selector string
	settings engine.Lifecycle

	played *engine.Failure
	// silenced holds the failing nodes' pods, by namespace. A budget loses them all in one moment, long before any eviction.
	silenced map[string][]*loss
	services map[*engine.Workload]*Service
	result   Failure
}

// Fail has the named nodes stop answering. selector, if set, is how the user chose them.
func (c Cluster) Fail(names []string, selector string, settings engine.Lifecycle) Cluster {
	c.script = &failure{names: names, selector: selector, settings: settings}
	return c
}

func seconds(d time.Duration) int64 { return int64(d.Round(time.Second) / time.Second) }

func nodesNamed(model *engine.Cluster, names []string) []*engine.Node {
	nodes := make([]*engine.Node, len(names))
	for i, name := range names {
		nodes[i] = model.Node(name)
	}
	return nodes
}

func (f *failure) start(c *comparison) {
	s := f.settings
	f.result = Failure{
		Settings: Lifecycle{seconds(s.GracePeriod), s.EvictionRate, s.SecondaryEvictionRate, s.LargeClusterSize, s.UnhealthyZoneThreshold},
	}
	f.silenced, f.services = map[string][]*loss{}, map[*engine.Workload]*Service{}
	for _, n := range c.model.Nodes() {
		if !n.Ready() {
			f.result.AlreadyDown = append(f.result.AlreadyDown, n.Name)
		}
	}
	nodes := nodesNamed(c.model, f.names)
	for _, n := range nodes {
		if !n.Dead() {
			f.result.Nodes = append(f.result.Nodes, n.Name)
		}
		// Of a node that is dead already, the question is what is still to come.
		for _, pod := range n.Pods {
			p := c.model.PodOf(pod)
			if p.Active() || p.Workload.Replacement.AfterTermination {
				f.follow(p.Workload)
			}
			if p.Active() && !n.Dead() {
				f.silenced[p.Namespace] = append(f.silenced[p.Namespace], &loss{pod: p, wasHealthy: p.Ready})
			}
		}
	}
	f.played = c.model.FailNodes(nodes, s)
	for w, service := range f.services {
		service.AtOnce = serving(w)
	}
}

func (f *failure) observe(e engine.Event) {
	switch e.Type {
	case engine.PodEvicted:
		// The failed nodes' workloads are followed already, and what leaves another that is down would have left anyway.
		if n := e.Pod.Host; n != nil && n.Ready() {
			f.follow(e.Pod.Workload)
		}
	case engine.PodScheduled, engine.PodStarted:
		if s := f.services[e.Pod.Workload]; s != nil && e.Pod.Serving() {
			s.LastBackSeconds = seconds(e.At)
			s.FirstBackSeconds = cmp.Or(s.FirstBackSeconds, s.LastBackSeconds)
		}
	}
}

func (f *failure) report(c *comparison) {
	f.reportZones()
	lost := map[*engine.Workload][]*engine.Pod{}
	for _, l := range c.losses {
		lost[l.pod.Workload] = append(lost[l.pod.Workload], l.pod)
	}
	for _, n := range nodesNamed(c.model, f.names) {
		for _, pod := range n.Pods {
			if p := c.model.PodOf(pod); p.Terminating && !c.lost[p] && p.Workload.Replacement.AfterTermination {
				lost[p.Workload] = append(lost[p.Workload], p)
			}
		}
	}
	for w, s := range f.services {
		s.InTheEnd, s.Shortfalls = serving(w), c.shortfalls(w, lost[w])
		s.WithRemedy = s.InTheEnd
		s.RolloutBlocked = w.Update.Strategy == cluster.Recreate && slices.ContainsFunc(lost[w], func(p *engine.Pod) bool { return !p.Gone })
	}
	f.tryRemedy(c)
	for _, s := range f.services {
		f.result.Workloads = append(f.result.Workloads, *s)
	}
	slices.SortFunc(f.result.Workloads, worstFirst)
	c.findBreaches(f.silenced)
	f.checkControlPlane(c)
	f.noteGaps(c)

	o := &c.outcome
	// That no pod can come back to a dead node goes without saying.
	o.CannotReturn = slices.DeleteFunc(o.CannotReturn, func(e CannotReturn) bool { return e.Pods > 0 })
	o.Failure, o.NodesLost = &f.result, nil
}

func (f *failure) reportZones() {
	f.result.AllZonesDown = f.played.AllZonesDown
	for _, z := range f.played.Zones {
		zone := Zone{Region: z.Region, Name: z.Name, Size: z.Size, NotReady: z.NotReady, State: z.State, Rate: z.Rate}
		for _, n := range z.Nodes {
			if at, tainted := f.played.TaintedAt[n]; tainted {
				zone.Tainted = append(zone.Tainted, TaintedNode{n.Name, seconds(at)})
			}
		}
		slices.SortStableFunc(zone.Tainted, func(a, b TaintedNode) int { return cmp.Compare(a.AfterSeconds, b.AfterSeconds) })
		for _, n := range z.Waiting {
			zone.NeverTainted = append(zone.NeverTainted, n.Name)
		}
		if zone.NotReady+len(zone.Tainted)+len(zone.NeverTainted) > 0 {
			f.result.Zones = append(f.result.Zones, zone)
		}
	}
}

// tryRemedy plays the failure again, and then puts the nodes out of service. The first run must stay as it ended.
func (f *failure) tryRemedy(c *comparison) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(f.services)), (*Service).waitsForNode) {
		return
	}
	model := engine.Change(c.before.model, &c.Snapshot, c.Cluster.options())
	nodes := nodesNamed(model, f.names)
	model.FailNodes(nodes, f.settings)
	err := model.RunUntilQuiet()
	for _, n := range nodes {
		model.PutOutOfService(n)
	}
	if err = cmp.Or(err, model.RunUntilQuiet()); err != nil {
		c.note(gap.Unmodelled("what the out-of-service taint would bring back: %v", err))
		return
	}
	chosen := f.names
	if f.selector != "" {
		chosen = []string{"-l", f.selector}
	}
	remedy := Remedy{Command: disruption.ShellLine(slices.Concat([]string{"kubectl", "taint", "nodes"}, chosen, []string{outOfService})...)}
	for w, s := range f.services {
		remedied := model.Workload(w.Ref)
		if s.WithRemedy = serving(remedied); s.WithRemedy > s.InTheEnd {
			remedy.Pods, remedy.Workloads = remedy.Pods+s.WithRemedy-s.InTheEnd, remedy.Workloads+1
		}
		if s.waitsForNode() && !s.lacks(Unschedulable) {
			s.DespiteRemedy = whyUnplaced(model, remedied)
		}
	}
	if remedy.Pods > 0 {
		f.result.Remedy = &remedy
	}
}

const outOfService = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"

func (f *failure) checkControlPlane(c *comparison) {
	var all, down int
	var hit bool
	for _, n := range c.model.Nodes() {
		if _, labelled := n.Labels["node-role.kubernetes.io/control-plane"]; labelled {
			if all++; n.Dead() {
				down, hit = down+1, hit || slices.Contains(f.result.Nodes, n.Name)
			}
		}
	}
	if down > 0 && 2*down >= all {
		f.result.ControlPlaneAtRisk = hit
		c.note(gap.Unmodelled("%d of %d control-plane nodes are down: if etcd runs on them it has no quorum, and nothing is "+
			"evicted or replaced at all", down, all))
	}
}

func (f *failure) noteGaps(c *comparison) {
	c.note(gap.Unmodelled("a cloud or an autoscaler that deletes the nodes or adds others; what-if delete plays the deletion"))
	for _, z := range f.result.Zones {
		if z.Rate == 0 && len(z.NeverTainted) > 0 && f.settings.EvictionRate > 0 {
			c.note(gap.Unmodelled("the nodes are not all found silent in the same moment, so the first one or two of a zone " +
				"may get the NoExecute taint before the controller holds back"))
		}
	}
	for w, s := range f.services {
		if c.Tollgate && w.Namespace == c.Settings.TollgateNamespace && s.Before > 0 && s.AtOnce == 0 {
			c.note(gap.Unmodelled("%s is down too: pods that are made meanwhile may get nothing from Tollgate", w))
		}
	}
}
