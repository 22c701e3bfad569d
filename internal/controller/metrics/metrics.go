// Package metrics declares the controller's Prometheus metrics. Their names and labels are public.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics holds every metric that Tollgate adds to controller-runtime's.
type Metrics struct {
	AdmissionRequests *prometheus.CounterVec
	AdmissionDuration *prometheus.HistogramVec
	PodsHealed        prometheus.Counter
	PodPatchFailures  *prometheus.CounterVec
	MissedPods        *prometheus.GaugeVec

	PolicyMatchedPods  *prometheus.GaugeVec
	PolicyOutdatedPods *prometheus.GaugeVec
	GuardViolatingPods *prometheus.GaugeVec

	ResourceUnreadable *prometheus.GaugeVec

	WildcardMatchDuration prometheus.Histogram
	WildcardExpansions    prometheus.Counter
	WildcardOverflows     prometheus.Counter
	KnownKeys             prometheus.Gauge
	ProtectedPods         *prometheus.CounterVec
	TaintHolds            *prometheus.CounterVec
	daemonSetUpdates      *prometheus.CounterVec

	GateNodes           *prometheus.GaugeVec
	GateReleaseDuration *prometheus.HistogramVec
	GateTimeouts        *prometheus.CounterVec

	RelocationMoves     *prometheus.CounterVec
	RelocationRemaining *prometheus.GaugeVec
	RelocationInFlight  *prometheus.GaugeVec
	RelocationStuck     *prometheus.GaugeVec
}

// ForgetRelocation drops the series of a Relocation that is gone.
func (m *Metrics) ForgetRelocation(name string) {
	of := prometheus.Labels{"relocation": name}
	m.RelocationMoves.DeletePartialMatch(of)
	m.RelocationRemaining.Delete(of)
	m.RelocationInFlight.Delete(of)
	m.RelocationStuck.DeletePartialMatch(of)
}

// The values of RelocationMoves' label result.
const (
	MoveCompleted = "completed"
	MoveFailed    = "failed"
	MoveCancelled = "cancelled"
)

// ForgetGate drops the series of a gate that is gone.
func (m *Metrics) ForgetGate(name string) {
	m.GateNodes.DeletePartialMatch(prometheus.Labels{"gate": name})
	m.GateReleaseDuration.DeleteLabelValues(name)
	m.GateTimeouts.DeleteLabelValues(name)
}

// The values of ProtectedPods' label.
const (
	InAdmission  = "admission"
	InBackground = "background"
)

// The values of PodPatchFailures' label.
const (
	Refused    = "refused"
	Unanswered = "unanswered"
)

// The values of MissedPods' label.
const (
	NotApplied   = "not_applied"
	PolicyNewer  = "policy_newer"
	CauseUnknown = "unknown"
)

// RegisterServing adds the metrics that are read from the webhook server at each scrape. expiry is
// the zero time while there is no certificate.
func RegisterServing(registry prometheus.Registerer, expiry func() time.Time, ready func() bool) {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tollgate_certificate_expiration_timestamp_seconds",
		Help: "When the served certificate or its CA expires, in Unix time; 0 while there is none.",
	}, func() float64 { return float64(max(expiry().Unix(), 0)) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tollgate_webhook_ready",
		Help: "1 while this replica listens with a certificate that the caBundle trusts.",
	}, func() float64 {
		if ready() {
			return 1
		}
		return 0
	})
}

// CountDaemonSetUpdate counts the outcome of an in-place update.
func (m *Metrics) CountDaemonSetUpdate(updated bool, err error) {
	if err != nil {
		m.daemonSetUpdates.WithLabelValues("error").Inc()
	} else if updated {
		m.daemonSetUpdates.WithLabelValues("updated").Inc()
	}
}

// New registers the metrics.
func New(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	// Each value starts at zero, so that an alert on its increase sees the first one.
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vec := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vec.WithLabelValues(value)
		}
		return vec
	}
	m := &Metrics{
		AdmissionRequests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tollgate_admission_requests_total",
			Help: "Admission requests, by webhook and result (unchanged, patched, refused, error).",
		}, []string{"webhook", "result"}),
		AdmissionDuration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "tollgate_admission_duration_seconds",
			Help:    "Time taken to answer an admission request.",
			Buckets: prometheus.ExponentialBuckets(50e-6, 3, 12),
		}, []string{"webhook"}),
		PodsHealed: counter("tollgate_pods_healed_total", "Pending pods that were given tolerations after their creation."),
		PodPatchFailures: counters("tollgate_pod_patch_failures_total",
			"Times that a pod could not be given tolerations, by cause (refused, unanswered).", "cause", Refused, Unanswered),
		MissedPods: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_missed_pods",
			Help: "Pods that lack placement which they would get now, by cause (not_applied, policy_newer, unknown).",
		}, []string{"cause"}),

		PolicyMatchedPods: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_policy_matched_pods",
			Help: "Pending and running pods that a policy applies to, or would if it were no dry run.",
		}, []string{"policy"}),
		PolicyOutdatedPods: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_policy_outdated_pods",
			Help: "Matched pods that lack something that the policy gives.",
		}, []string{"policy"}),
		GuardViolatingPods: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_guard_violating_pods",
			Help: "Pending and running pods that a guard would refuse under the action Deny.",
		}, []string{"guard"}),

		ResourceUnreadable: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_resource_unreadable",
			Help: "1 while another project's resource, such as NodePools, cannot be listed or watched.",
		}, []string{"resource"}),

		WildcardMatchDuration: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "tollgate_wildcard_match_duration_seconds",
			Help:    "Time taken to match one pattern against the known keys.",
			Buckets: prometheus.ExponentialBuckets(250e-9, 4, 9),
		}),
		WildcardExpansions: counter("tollgate_wildcard_expansions_total", "Patterns expanded in admission."),
		WildcardOverflows:  counter("tollgate_wildcard_overflows_total", "Expansions that were cut at the limit of keys for one pod."),
		KnownKeys:          with.NewGauge(prometheus.GaugeOpts{Name: "tollgate_known_keys", Help: "Taint keys in the catalogue."}),
		ProtectedPods: counters("tollgate_protected_pods_total",
			"Times that a pod was given a NoExecute toleration after its creation.", "trigger", InAdmission, InBackground),
		TaintHolds: counters("tollgate_taint_holds_total",
			"Node writes for which some pod could not be protected.", "result", "refused", "passed"),
		daemonSetUpdates: counters("tollgate_daemonset_updates_total", "In-place updates of DaemonSets.", "result", "updated", "error"),

		GateNodes: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_gate_nodes",
			Help: "Nodes of a gate, by state (matching, held, stuck, retainted, spared).",
		}, []string{"gate", "state"}),
		GateReleaseDuration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "tollgate_gate_release_duration_seconds",
			Help:    "Time for which a gate held a node that then passed its checks.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 14),
		}, []string{"gate"}),
		GateTimeouts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tollgate_gate_timeouts_total",
			Help: "Nodes that a gate held until its timeout.",
		}, []string{"gate"}),

		RelocationMoves: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tollgate_relocation_moves_total",
			Help: "Moves that have ended, by method (StartFirst, EvictFirst) and result (completed, failed, cancelled).",
		}, []string{"relocation", "method", "result"}),
		RelocationRemaining: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_relocation_remaining_pods",
			Help: "Pods that have yet to leave their node.",
		}, []string{"relocation"}),
		RelocationInFlight: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_relocation_moves_in_flight",
			Help: "Moves that have begun and not ended.",
		}, []string{"relocation"}),
		RelocationStuck: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tollgate_relocation_stuck_pods",
			Help: "Remaining pods that cannot move now, by the type of reason.",
		}, []string{"relocation", "type"}),
	}
	for _, webhook := range []string{"pods", "workloads", "taints", "gates", "notices", "replicas"} {
		m.AdmissionRequests.WithLabelValues(webhook, "error")
	}
	return m
}
