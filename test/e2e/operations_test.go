package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/test/oldpool"
)

const (
	operationsPage = "docs/reference/operations.md"
	alertRules     = chartDir + "/alerts.yaml"
)

// captured returns the first group of each match, sorted and once each.
func captured(pattern, text string) []string {
	var all []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// hasSeries reports whether a scrape has a series of the metric with the labels, each written as
// name, name="value", name=~"pattern" or name!~"pattern". The last asks only for the name.
func hasSeries(scrape, metric, labels string) bool {
	for _, series := range captured(`(?m)^`+metric+`(?:_count)?(\{.*\}|) `, scrape) {
		if !slices.ContainsFunc(strings.Split(labels, ","), func(label string) bool {
			label, _, _ = strings.Cut(label, "!~")
			name, value, _ := strings.Cut(strings.Replace(strings.TrimSpace(label), "=~", "=", 1), "=")
			return name != "" && !regexp.MustCompile(`[{,]`+name+"="+value).MatchString(series)
		}) {
			return true
		}
	}
	return false
}

func TestEveryMetricInTheAlertsAndTheManualExists(t *testing.T) {
	// The API server counts failed calls from the first. The gates' series need a gate that has released a node.
	killController(t)
	dryRun(t, newPod(metav1.NamespaceDefault, "unanswered"))
	rejectACall(t)
	restartController(t, "--leader-elect=true")
	pool := newGatePool(t)
	g := pool.gate(waitForWarm)
	node := pool.join()
	waitGateTaint(t, node, g, true)
	labelNode(t, node, warmLabel, "true")
	waitGateTaint(t, node, g, false)
	// Those of Relocations need one with a stuck pod.
	runPod(t, pool.name, "bare", withNodeSelector(pool.selector()))
	r := oldpool.Relocation()
	taintNode(t, node, r.Spec.When.Taints[0].Key+":NoSchedule")
	create(t, r)
	policyFor(t, pool.name, pool.name, `{dryRun: true, nodeSelector: {pool: none}}`)
	applyGuards(t, newGuard("{action: Audit, taints: [{key: counted}]}"))

	text := checkoutText(t, alertRules) + checkoutText(t, "README.md")
	for _, pattern := range []string{"docs/*.md", "docs/*/*.md", "docs/*/*/*.md"} {
		pages, err := filepath.Glob(env.checkout.Path(pattern))
		must(t, err)
		for _, page := range pages {
			content, err := os.ReadFile(page)
			must(t, err)
			text += string(content)
		}
	}
	// The names of release archives have a hyphen before "tollgate".
	named := captured(`[^-\w]((?:tollgate|leader_election|controller_runtime|apiserver_admission)_[a-z_]*[a-z](?:\{[^}]*\})?)`, text)
	apiServer := kubectl(t, "", "get", "--raw=/metrics").wantCode(t, 0)
	var scrape string
	eventually(t, "every metric that is named", func() error {
		scrape = scrapeController(t)
		missing := slices.DeleteFunc(slices.Clone(named), func(selector string) bool {
			metric, labels, _ := strings.Cut(strings.TrimSuffix(selector, "}"), "{")
			if strings.HasPrefix(metric, "apiserver_") {
				return hasSeries(apiServer, metric, labels)
			}
			return hasSeries(scrape, metric, labels)
		})
		if len(missing) > 0 {
			return fmt.Errorf("there is no %q", missing)
		}
		return nil
	})
	documented := captured("(?m)^\\| `(tollgate_\\w+)", checkoutText(t, operationsPage))
	if diff := cmp.Diff(captured(`(?m)^# TYPE (tollgate_\w+)`, scrape), documented); diff != "" {
		t.Errorf("metrics (-served +documented):\n%s", diff)
	}

	served, err := servedCertificate(t)
	must(t, err)
	if got := controllerMetric(t, "tollgate_certificate_expiration_timestamp_seconds"); got != float64(served.NotAfter.Unix()) {
		t.Errorf("the certificate is said to expire at %v, want %v", got, served.NotAfter.Unix())
	}
}

// rejectACall makes a call to the stopped controller fail closed, for one namespace.
func rejectACall(t *testing.T) {
	t.Helper()
	namespace := newNamespace(t)
	configuration, _ := installedWebhooks(t)
	configuration.ObjectMeta, configuration.Webhooks = metav1.ObjectMeta{Name: namespace}, configuration.Webhooks[:1]
	*configuration.Webhooks[0].FailurePolicy, configuration.Webhooks[0].NamespaceSelector = "Fail", selectNamespace(namespace)
	create(t, configuration)
	eventually(t, "a pod to be refused", func() error {
		if err := env.client.Create(t.Context(), newPod(namespace, "refused"), client.DryRunAll); err == nil {
			return fmt.Errorf("it was admitted")
		}
		return nil
	})
}

func TestOperationsPageHasEveryAlert(t *testing.T) {
	page := checkoutText(t, operationsPage)
	alerts := captured(`alert: (\w+)`, checkoutText(t, alertRules))
	if diff := cmp.Diff(alerts, captured("`(Tollgate\\w+)`", page)); diff != "" || len(alerts) == 0 {
		t.Errorf("alerts (-real +documented):\n%s", diff)
	}
}

func waitMissedPods(t *testing.T, notApplied, policyNewer int) {
	t.Helper()
	want := []string{fmt.Sprint(`"not_applied"} `, notApplied), fmt.Sprint(`"policy_newer"} `, policyNewer), `"unknown"} 0`}
	eventually(t, "the missed pods to be counted", func() error {
		if got := captured(`(?m)^tollgate_missed_pods\{cause=(.*)`, scrapeController(t)); !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func TestMissedPodsAreCountedUntilTheyAreReplaced(t *testing.T) {
	namespace := newNamespace(t)
	node := newNode(uniqueName("node"), withNodeLabel("pool", "spot"))
	addNodes(t, node)
	create(t, newPod(namespace, "older"))
	policyFor(t, namespace, namespace, `{nodeSelector: {pool: spot}}`)
	create(t, newPod(namespace, "placed"))
	// It is owed no selector.
	create(t, newPod(namespace, "pinned", func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = node.Name }))

	outliveSecond(waitPolicyReady(t, namespace))
	killController(t)
	missed := create(t, newPod(namespace, "missed"))
	create(t, newDeployment(namespace, "web", 2))
	waitPods(t, namespace, "web", 2, podReady)
	waitPod(t, missed, podReady)
	restartController(t)
	waitMissedPods(t, 3, 1)
	if note := waitEvent(t, missed, "PlacementMissed"); !strings.Contains(note, "policy "+namespace) {
		t.Errorf("the event does not name the policy: %s", note)
	}

	kubectl(t, "", "rollout", "restart", "deployment/web", "--namespace", namespace).wantCode(t, 0)
	remove(t, missed)
	waitMissedPods(t, 0, 1)
}

func TestLogsAreStructured(t *testing.T) {
	must(t, env.controller.Stop())
	before, err := os.Stat(env.controller.LogPath())
	must(t, err)
	// Each library has its own way to log: client-go in leader election, and net/http after a bad handshake.
	restartController(t, "--leader-elect=true", "-v=2")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+env.controller.WebhookAddress(), nil)
	must(t, err)
	if response, err := http.DefaultClient.Do(request); err == nil {
		must(t, response.Body.Close())
	}
	var log string
	eventually(t, "both libraries to log", func() error {
		text, err := os.ReadFile(env.controller.LogPath())
		must(t, err)
		log = string(text[before.Size():])
		log = log[:strings.LastIndex(log, "\n")+1]
		if !strings.Contains(log, "acquired lease") || !strings.Contains(log, "TLS handshake error") {
			return fmt.Errorf("the log is\n%s", log)
		}
		return nil
	})
	for line := range strings.Lines(log) {
		var entry struct {
			Time       time.Time
			Level, Msg string
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time.IsZero() || entry.Level == "" || entry.Msg == "" {
			t.Errorf("not a JSON object with a time, a level and a message (%v): %s", err, line)
		}
	}
}
