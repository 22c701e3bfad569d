package simulate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/plugin/engine/autoscaler"
	"tollgate.dev/tollgate/internal/plugin/engine/scenario"
)

// Remedy is the same scenario, simulated with another setting.
type Remedy struct {
	// Setting describes what was changed.
	Setting string `json:"setting"`
	// Args are the autoscaler's flags that the setting adds, if any.
	Args []string `json:"args"`
	// Avoids is true if that run wastes no node, and leaves no more pods waiting. If the first run wasted none, it must leave no pod
	// waiting.
	Avoids bool `json:"avoids"`
	// Summary has the figures of that run.
	Summary Summary `json:"summary"`
}

// warmUps is what new nodes of the run have to wait for.
type warmUps struct {
	keys []string
	// longest is a time in which all of them boot and warm up. patience has a margin besides.
	longest, patience time.Duration
}

func (s *simulation) findWarmUps() warmUps {
	var u warmUps
	for _, p := range s.pools {
		add := func(key string, takes time.Duration) {
			addOnce(&u.keys, key)
			u.longest = max(u.longest, takes+p.BootTime)
			u.patience = max(u.patience, takes*3/2, takes+p.BootTime+5*time.Minute)
		}
		for _, t := range p.spec.StartupTaints {
			if t.RemovedAfter != nil {
				add(t.Key, t.RemovedAfter.Duration)
			}
		}
		for _, g := range s.everyGate() {
			if after, passes := s.readyAfter(g); passes && g.Active() && g.Matches(p.Warm) {
				add(g.Taint.Key, after+g.Settle)
			}
		}
		u.longest, u.patience = max(u.longest, p.BootTime), max(u.patience, p.BootTime*3/2)
	}
	u.patience = (u.patience + time.Minute - 1).Truncate(time.Minute)
	return u
}

// everyGate returns the input's gates, and those that steps apply.
func (s *simulation) everyGate() []*gate.Gate {
	var gates []*gate.Gate
	for _, object := range s.in.Snapshot.Gates {
		gates = append(gates, gate.New(object))
	}
	for _, step := range s.in.Scenario.Spec.Steps {
		if object := gateApplied(step); object != nil {
			gates = append(gates, gate.New(object))
		}
	}
	return gates
}

func gateApplied(step scenario.Step) *v1alpha1.NodeGate {
	if step.Apply == nil {
		return nil
	}
	object, _ := step.Apply.Object.(*v1alpha1.NodeGate)
	return object
}

// tryRemedies simulates the two ways to make the autoscaler wait for a node: its flags, and a gate that
// holds it. If nodes are wasted all the same, it tries making the autoscaler wait before it buys.
func (s *simulation) tryRemedies() {
	u := s.findWarmUps()
	flags := s.try(func(in *Input) Remedy { return s.withFlags(in, u) })
	hold := s.try(func(in *Input) Remedy { return s.withHold(in, u) })
	if wasted := s.result.Summary.NodesWasted; wasted > 0 && !flags.Avoids && !hold.Avoids {
		s.try(func(in *Input) Remedy {
			return s.withDelay(in, u, flags.Setting != "" && flags.Summary.NodesWasted < wasted)
		})
	}
}

// try plays the scenario as propose changes it, if it does.
func (s *simulation) try(propose func(*Input) Remedy) Remedy {
	in := s.in
	in.Scenario, in.Snapshot, in.forAdvice = new(*in.Scenario), new(*in.Snapshot), true
	remedy := propose(&in)
	if remedy.Setting == "" {
		return Remedy{}
	}
	other, err := play(in)
	if err != nil {
		s.notChecked(gap.Unmodelled("the run with %s could not be simulated: %v", remedy.Setting, err))
		return Remedy{}
	}
	before, after := s.result.Summary, other.result.Summary
	remedy.Summary = after
	// Where pods keep arriving, some wait at the end whatever the setting.
	remedy.Avoids = !after.wastesOrWaits() || before.NodesWasted > 0 && after.NodesWasted == 0 && after.PodsPending <= before.PodsPending
	s.result.Remedies = append(s.result.Remedies, remedy)
	return remedy
}

// withDelay outwaits the pods that found room on an old node sooner than a new one could have been warm.
func (s *simulation) withDelay(in *Input, u warmUps, withFlags bool) Remedy {
	var delay time.Duration
	for wait := range s.spared {
		if wait < u.longest {
			delay = max(delay, wait+time.Minute)
		}
	}
	if delay <= s.scaler.Config.NewPodDelay {
		return Remedy{}
	}
	var r Remedy
	if withFlags {
		r = s.withFlags(in, u)
	}
	arg, settings := fmt.Sprintf("--new-pod-scale-up-delay=%.0fm", delay.Minutes()), &in.Scenario.Spec.Autoscaler
	settings.Args = append(slices.Clip(settings.Args), arg)
	return Remedy{Setting: strings.TrimSpace(r.Setting + " " + arg), Args: append(r.Args, arg)}
}

func (s *simulation) withFlags(in *Input, u warmUps) Remedy {
	var r Remedy
	settings := &in.Scenario.Spec.Autoscaler
	for _, key := range u.keys {
		if s.scaler.Config.Classify(key) != autoscaler.Startup {
			r.Args = append(r.Args, "--startup-taint="+key)
		}
	}
	if len(u.keys) > 0 && s.scaler.Config.StartupTime < u.patience {
		r.Args = append(r.Args, fmt.Sprintf("--max-node-startup-time=%.0fm", u.patience.Minutes()))
		if s.scaler.Config.Version < autoscaler.V135 {
			settings.Version = autoscaler.Latest.String()
			r.Setting = "cluster-autoscaler " + settings.Version + " with "
		}
	}
	if s.scaler.Config.ProvisionTime < u.patience {
		r.Args = append(r.Args, fmt.Sprintf("--max-node-provision-time=%.0fm", u.patience.Minutes()))
	}
	settings.Args = slices.Concat(settings.Args, r.Args)
	r.Setting += strings.Join(r.Args, " ")
	return r
}
