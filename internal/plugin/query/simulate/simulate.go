// Package simulate plays a scenario in the engine: steps at their times, with cluster-autoscaler. One input
// and seed give one result.
//
// It has no client, clock, file or log.
package simulate

import (
	"errors"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/engine/autoscaler"
	"tollgate.dev/tollgate/internal/plugin/engine/scenario"
	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
)

// The limits that only a run can find itself past. They are counts, so that every machine agrees.
const (
	maxEvents = 1_000_000
	// maxWork is in looks at a node.
	maxWork = 1_000_000_000
)

// Input is what is simulated.
type Input struct {
	Scenario *scenario.Scenario
	// Snapshot is the cluster at time 0, besides the scenario's pools.
	Snapshot *cluster.Snapshot
	Settings cluster.Settings
	Seed     uint64

	// forAdvice is set for a run of which only the summary is wanted.
	forAdvice bool
	// runs holds the Jobs of the steps, so that runs for advice need not make them again.
	runs map[*scenario.Run]job
	// noShortcuts lets a test hold the shortcuts to the long way.
	noShortcuts bool
}

// Run simulates a scenario and, if that has a finding, the settings that might avoid it. The error is a
// *scenario.Error.
func Run(in Input) (*Result, error) {
	if err := in.Scenario.Validate(in.Settings.Rules); err != nil {
		return nil, err
	}
	in.runs = map[*scenario.Run]job{}
	in.Snapshot = admitBoundManifests(in.Snapshot, in.Settings)
	s, err := play(in)
	if err != nil {
		return nil, err
	}
	if s.result.Summary.wastesOrWaits() {
		s.tryRemedies()
	}
	return s.result, nil
}

// simulation is the state of a run.
type simulation struct {
	*engine.Cluster
	in     Input
	scaler *autoscaler.Autoscaler
	pools  []*pool
	result *Result

	events, waited int64
	// taintsMayChange is set when some step does more than run pods.
	taintsMayChange bool
	// spared holds the waits, in whole minutes, that ended on a node which was there all along.
	spared map[time.Duration]bool
	// fitsSomePool holds the classes for which a pool or a node has been found.
	fitsSomePool map[*engine.Class]bool
	// whyPending holds the reasons that were given since anything else last happened.
	whyPending map[*engine.Class]string
	// refusing holds the workloads whose last pod the API server did not create.
	refusing map[*engine.Workload]bool
	noted    map[gap.Gap]bool
}

func play(in Input) (*simulation, error) {
	spec := &in.Scenario.Spec
	config, notes, err := autoscaler.ParseFlags(spec.Autoscaler.Version, spec.Autoscaler.Args)
	if err != nil {
		return nil, err
	}
	s := &simulation{
		in: in,
		result: &Result{
			Name: in.Scenario.Name, AutoscalerVersion: config.Version.String(),
			DurationSeconds: seconds(spec.Duration.Duration), Seed: in.Seed, NotChecked: notes,
		},
		spared: map[time.Duration]bool{}, fitsSomePool: map[*engine.Class]bool{},
		whyPending: map[*engine.Class]string{}, noted: map[gap.Gap]bool{}, refusing: map[*engine.Workload]bool{},
	}
	s.Cluster = engine.New(in.Snapshot, engine.Options{
		Settings: in.Settings, Tollgate: true, End: spec.Duration.Duration, MaxWork: maxWork,
		NoShortcuts: in.noShortcuts, ChecksPass: s.readyAfter, Observe: s.observe,
	})
	s.scaler = autoscaler.New(s.Cluster, config, in.Seed)
	s.scaler.Record, s.scaler.WarmUp = s.record, s.warmUp
	for _, p := range in.Snapshot.Policies {
		s.noteDryRun(p)
	}
	s.setUp()
	for loop := config.ScanInterval; s.Going(); s.Settle() {
		next, planned := s.Next()
		if !planned || next > loop {
			next = loop
		}
		s.sampleUntil(next)
		if next > s.End {
			s.Now = s.End
			s.notChecked(s.scaler.NotChecked()...)
			s.summarize()
			return s, nil
		}
		// A loop lists the cluster as it starts, and so misses what happens at that very moment.
		if s.Now = next; next == loop {
			s.scaler.Loop()
			loop += config.ScanInterval
		}
	}
	if limit, ok := errors.AsType[*engine.LimitError](s.Err); ok {
		return nil, &scenario.Error{Object: limit.Workload, Cause: limit.Cause, Remedy: "use fewer replicas"}
	}
	// This counts only if nothing else has ended the run.
	s.fail("spec.duration", "the run passed the limit on placement checks after "+timeline.Span(s.Now),
		"make it shorter, or use fewer nodes or pods")
	return nil, s.Err
}

func (s *simulation) fail(field, cause, remedy string) {
	s.Fail(&scenario.Error{Field: field, Cause: cause, Remedy: remedy})
}
