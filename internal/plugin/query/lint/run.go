package lint

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// Input is what is linted.
type Input struct {
	Snapshot *cluster.Snapshot
	// Workloads are those of the snapshot's that are to be reported on.
	Workloads []*cluster.Workload
	Settings  cluster.Settings
	// Partial is set when the snapshot is known to lack workloads, so that a policy may only seem unused.
	Partial bool
	// OnlyNamespace is set when a cluster's controllers were read in just one namespace.
	OnlyNamespace string
	Containers    Containers
	Autoscaler    Autoscaler
	// IsManifest, if set, reports whether a workload is yet to be applied, so that its pods may be of an older template.
	IsManifest func(cluster.Ref) bool
	// Alone, if set, is the cluster without the files. Its policies are those that the stored pods have met.
	Alone *cluster.Snapshot
	// Disabled names the rules that are not applied.
	Disabled []string
	// Now is when a cluster was read. It is zero for files, whose age is unknown.
	Now time.Time
}

// Result has the findings, and says what was not judged.
type Result struct {
	// Findings has the mistakes that were found.
	Findings []Finding `json:"findings"`
	// Skipped names the rules that were skipped, because they need nodes and none was read.
	Skipped []string `json:"skipped"`
	// NotChecked has a sentence for each thing that limits the answer about the objects that were judged.
	NotChecked gap.List `json:"notChecked"`
	// Suppressed counts the findings that the annotation tollgate.dev/lint-ignore took out.
	Suppressed int `json:"suppressed"`
	// Unchecked has the objects and files that could not be judged.
	Unchecked []Unchecked `json:"unchecked"`
	// Disabled names the rules of --disable.
	Disabled []string `json:"disabled"`
	// InCluster counts the findings that are left out because the cluster has them without the files.
	// ---
	// SetClusterApart takes them out.
	InCluster int `json:"inCluster"`
	// UncheckedInCluster is the same for the entries of `unchecked`.
	UncheckedInCluster int `json:"uncheckedInCluster"`
	// Baseline is set with --baseline.
	Baseline *BaselineCounts `json:"baseline,omitempty"`

	// Anchor is the file that stands for the input, where a format needs one for a finding on a cluster's object.
	Anchor string `json:"-"`
	// InputFlags holds the flags, quoted for a shell, that a command in a message needs to see the same files.
	InputFlags string `json:"-"`

	ofCluster  []Finding
	partlyRead bool
}

// Incomplete reports whether some object could not be judged, or a part of the cluster could not be read.
func (r *Result) Incomplete() bool { return len(r.Unchecked) > 0 || r.partlyRead }

// LacksRights reports whether the API server withheld something that bears on the answer.
func (r *Result) LacksRights() bool {
	return slices.ContainsFunc(r.NotChecked, func(g gap.Gap) bool { return g.Cause == gap.CauseForbidden })
}

// Run applies every rule that the input allows.
func Run(in Input) *Result { return run(in, Rules()) }

// Validate returns what would be rejected in one object.
func Validate(object runtime.Object, settings cluster.Settings) []Finding {
	builder := cluster.NewBuilder()
	builder.Add(object)
	snapshot := builder.Snapshot()
	return run(Input{Snapshot: snapshot, Workloads: snapshot.Workloads(), Settings: settings}, validityRules()).Findings
}

// pass is the state of one run. rule is the one that is being applied, and list the tolerations that it looks at, if any.
type pass struct {
	Input
	result    *Result
	rule      *Rule
	list      *tolerationList
	judge     *diagnosis.Judge
	policies  *policy.Set
	catalogue *wildcard.Catalogue
	nodes     *nodeIndex
	gates     []*reviewedGate
	// scaler is nil when nothing is known of cluster-autoscaler.
	scaler *scaler
	// allWorkloads includes those that are not reported on.
	allWorkloads func() []*cluster.Workload
	deadlocks    func() []*deadlock.Deadlock
	// nearKeys holds the answers of nearKey, since most workloads name the same few keys.
	nearKeys      map[string]string
	hasAutoscaler func() bool
	// admitter holds the policies under which the stored pods were admitted.
	admitter *policy.Set
	// permissive holds the policies that tolerated-not-selected has reported.
	permissive map[policy.Source]bool
	// verdict is that on judged.
	judged  *workload
	verdict verdict
}

func run(in Input, rules []Rule) *Result {
	snapshot := in.Snapshot
	p := &pass{
		Input: in, result: &Result{NotChecked: slices.Clone(snapshot.Unseen), Disabled: in.Disabled, partlyRead: len(snapshot.Unseen) > 0},
		catalogue: snapshot.Catalogue(), allWorkloads: sync.OnceValue(snapshot.Workloads), nearKeys: map[string]string{},
	}
	// What the API server would reject has no effect on anything else.
	valid := *snapshot
	valid.Gates = slices.DeleteFunc(slices.Clone(valid.Gates), func(g *v1alpha1.NodeGate) bool { return len(gate.Validate(g)) > 0 })
	valid.Guards = slices.DeleteFunc(slices.Clone(valid.Guards), func(g *v1alpha1.TaintGuard) bool { return len(guard.Validate(g)) > 0 })
	p.judge = diagnosis.New(&valid, in.Settings)
	p.policies, p.permissive = p.judge.Policies, map[policy.Source]bool{}
	if p.admitter = p.policies; in.Alone != nil {
		p.admitter = policy.SetOf(in.Alone, in.Settings)
	}
	p.hasAutoscaler = sync.OnceValue(func() bool {
		return len(in.Autoscaler.Flags) > 0 || in.Autoscaler.Version != "" || slices.ContainsFunc(p.allWorkloads(), diagnosis.IsAutoscaler)
	})
	p.deadlocks = sync.OnceValue(func() []*deadlock.Deadlock { return deadlock.Find(&valid, p.policies, p.allWorkloads()) })
	p.reviewGates(valid.Gates)
	if len(valid.Gates) > 0 || len(snapshot.ReadinessRules) > 0 {
		p.scaler = p.findScaler()
	}
	p.nodes = newNodeIndex(snapshot, p.judge.State)

	for _, u := range snapshot.Unchecked {
		reason := cluster.DescribeUnchecked([]cluster.Unchecked{u})[0].Text
		p.result.Unchecked = append(p.result.Unchecked, Unchecked{Ref: u.Ref, File: u.File, Line: u.Line, Reason: reason})
	}

	var active []*Rule
	for i := range rules {
		switch {
		case slices.Contains(in.Disabled, rules[i].Name):
		case rules[i].NeedsNodes && !snapshot.KnowsNodes() && len(snapshot.Pools()) == 0:
			p.result.Skipped = append(p.result.Skipped, rules[i].Name)
		default:
			active = append(active, &rules[i])
		}
	}
	checkLists := func(lists []*tolerationList) {
		for _, p.list = range lists {
			for _, p.rule = range active {
				if p.rule.list != nil {
					p.rule.list(p, p.list)
				}
			}
		}
		p.list = nil
	}
	checkLists(p.clusterLists())
	for _, source := range in.Workloads {
		w := p.newWorkload(source)
		checkLists(p.withoutAdded(w, p.listsOf(w)))
		for _, p.rule = range active {
			if p.rule.workload != nil {
				p.rule.workload(p, w)
			}
		}
	}
	for _, p.rule = range active {
		if p.rule.cluster != nil {
			p.rule.cluster(p)
		}
		if p.rule.gate != nil {
			for _, g := range p.gates {
				p.rule.gate(p, g)
			}
		}
	}
	p.result.NotChecked = p.result.NotChecked.Sorted()
	return p.result
}

// subject is an object that findings can be about.
type subject struct {
	ref, holder cluster.Ref
	annotations map[string]string
	// platform, if set, tells where the fields of the pod are written.
	platform *cluster.Platform
}

func subjectOf(kind, name string, annotations map[string]string) subject {
	ref := cluster.Ref{Kind: kind, Name: name}
	return subject{ref: ref, holder: ref, annotations: annotations}
}

func (p *pass) report(s subject, field, format string, args ...any) *Finding {
	return p.reportFix(s, field, fmt.Sprintf(format, args...), "")
}

// reportFix adds a finding, and returns it for the rule to say more of.
func (p *pass) reportFix(s subject, field, message, fix string) *Finding {
	if Ignores(s.annotations, p.rule.Name) {
		p.result.Suppressed++
		return &Finding{}
	}
	about := p.entriesAt(field)
	if s.platform != nil {
		field = s.platform.Field(field)
	}
	finding := p.rule.Finding(s.ref, field, message, fix)
	finding.Holder, finding.About = s.holder, about
	p.result.Findings = append(p.result.Findings, finding)
	return &p.result.Findings[len(p.result.Findings)-1]
}

// entriesAt returns the toleration that a field is part of. The entries of an annotation share a field, and give nil.
func (p *pass) entriesAt(field string) []string {
	if p.list == nil {
		return nil
	}
	if e := p.list.entryAt(field[:strings.LastIndexByte(field, ']')+1]); e != nil && listIndex.MatchString(e.field) {
		return []string{e.String()}
	}
	return nil
}

// unchecked records that a rule could not decide about an object. The reason is a clause.
func (p *pass) unchecked(s subject, reason string) {
	if !Ignores(s.annotations, p.rule.Name) {
		p.result.Unchecked = append(p.result.Unchecked, Unchecked{Ref: s.ref, Reason: reason})
	}
}

func (p *pass) notChecked(gaps ...gap.Gap) {
	p.result.NotChecked = append(p.result.NotChecked, gaps...)
}
