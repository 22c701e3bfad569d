package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/coretest"
)

// taskPage follows a page of the manual as a reader does: on copies of the examples, with namespaces of the reader's own.
type taskPage struct {
	*testing.T
	page, dir string
	// renamed maps each namespace of the page to the test's.
	renamed map[string]string
}

func newTaskPage(t *testing.T, page string, namespaces ...string) taskPage {
	p := taskPage{t, page, t.TempDir(), map[string]string{}}
	for _, name := range namespaces {
		p.renamed[name] = newNamespace(t)
	}
	must(t, os.CopyFS(filepath.Join(p.dir, "examples"), os.DirFS(env.checkout.Path("examples"))))
	files, err := filepath.Glob(filepath.Join(p.dir, "examples", "*", "*.yaml"))
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(file, []byte(p.rename(string(text))), 0o600))
	}
	return p
}

func (p taskPage) rename(text string) string {
	for shown, own := range p.renamed {
		text = regexp.MustCompile(`\b`+shown+`\b`).ReplaceAllString(text, own)
	}
	return text
}

// follow runs the commands under each heading, and returns what they print.
func (p taskPage) follow(headings ...string) (stdout string) {
	p.Helper()
	plugin, err := env.plugin()
	must(p, err)
	for _, heading := range headings {
		commands, err := env.checkout.Commands(p.page, heading)
		must(p, err)
		// sh -e goes on after a failure on the left of &&.
		commands = strings.ReplaceAll(p.rename(commands), " && ", "\n")
		start := fmt.Sprintf("cd %q\nPATH=%q:%q:$PATH\n", p.dir, filepath.Dir(plugin), filepath.Dir(env.sandbox.Kubectl()))
		stdout += runCommand(p, "sh", "", []string{"-euc", start + commands}).wantCode(p, 0)
	}
	return stdout
}

// load applies all of an example's file but its nodes, which it returns for the test to add when it likes.
func (p taskPage) load(file string) map[string]*corev1.Node {
	p.Helper()
	nodes, others := map[string]*corev1.Node{}, []string{}
	for document := range strings.SplitSeq(p.rename(checkoutText(p, "examples/"+file)), "---\n") {
		if strings.Contains(document, "\nkind: Node\n") {
			node := coretest.YAML[corev1.Node](document)
			nodes[node.Name] = &node
		} else {
			others = append(others, document)
		}
	}
	if len(others) > 0 {
		kubectl(p, strings.Join(others, "---\n"), "apply", "-f", "-").wantCode(p, 0)
	}
	return nodes
}

// cleanUp deletes what the page makes outside the namespaces, in case it stops half-way.
func (p taskPage) cleanUp(resources string) {
	p.Cleanup(func() {
		kubectl(p, "", strings.Fields("delete --ignore-not-found "+p.rename(resources))...).wantCode(p, 0)
		// This waits until the controller has seen the deletions.
		removePolicy(p, "no-such-policy")
	})
}

func (p taskPage) wantPods(namespace, app string, count int, nodes ...string) []corev1.Pod {
	p.Helper()
	return waitPods(p, p.renamed[namespace], app, count, runningOn(nodes...))
}

func (p taskPage) wantPrinted(heading, pattern string) {
	p.Helper()
	if got := p.follow(heading); !regexp.MustCompile(pattern).MatchString(got) {
		p.Errorf("the commands under %q print\n%s\nwant %s", heading, got, pattern)
	}
}

func (p taskPage) wantOpen(nodes ...*corev1.Node) {
	p.Helper()
	for _, node := range nodes {
		waitFact(p, node, "the number of taints", 0, func() int { return len(node.Spec.Taints) })
	}
}

func TestTaskDedicateAPool(t *testing.T) {
	for _, way := range []string{"Move the pods with a Relocation", "Or move them with a drain and a restart"} {
		t.Run(way, func(t *testing.T) {
			p := newTaskPage(t, "tasks/dedicate-a-pool.md", "data", "shop")
			p.cleanUp("relocation/dedicate placementpolicy/data-pool")
			nodes := p.load("dedicate-a-pool/cluster.yaml")
			addNodes(t, nodes["node-1"], nodes["node-2"])
			p.wantPods("data", "reports", 2, "node-1", "node-2")
			web := p.wantPods("shop", "web", 3, "node-1", "node-2")
			// As in the page, one pod of web runs on the node that the team gets.
			addNodes(t, nodes["node-3"])
			kubectl(t, "", "cordon", "node-1", "node-2").wantCode(t, 0)
			remove(t, &web[0])
			waitPods(t, p.renamed["shop"], "web", 3, podReady)
			kubectl(t, "", "uncordon", "node-1", "node-2").wantCode(t, 0)
			p.wantOpen(nodes["node-1"], nodes["node-2"])

			p.follow("Set up the pool")
			if before := tollgate(t, "", "matrix", "-A").stdout; !strings.Contains(before, "3 pods are squatters") {
				t.Fatalf("before the move:\n%s", before)
			}
			p.follow(way)
			p.wantPods("data", "reports", 2, "node-3")
			p.wantPods("shop", "web", 3, "node-1", "node-2")
			if after := p.follow("Check that it worked"); strings.Contains(after, "squatter") {
				t.Errorf("after the move:\n%s", after)
			}
			p.follow("Undo it")
			p.wantOpen(nodes["node-3"])
		})
	}
}

func TestTaskRetireAPool(t *testing.T) {
	for way, c := range map[string]struct {
		undo     string
		payments int
	}{"Drain the pool": {"Undo the drain", 2}, "Move the pods": {"Stop or clean up", 1}} {
		t.Run(way, func(t *testing.T) {
			p := newTaskPage(t, "tasks/retire-a-pool.md", "shop")
			p.cleanUp("relocation/retire")
			nodes := p.load("retire-a-pool/cluster.yaml")
			addNodes(t, nodes["old-1"], nodes["old-2"])
			p.wantPods("shop", "web", 4, "old-1", "old-2")
			p.wantPods("shop", "payments", 1, "old-1", "old-2")
			addNodes(t, nodes["new-1"], p.load("relocation/new-node.yaml")["new-2"])

			p.follow(way)
			p.wantPods("shop", "web", 4, "new-1", "new-2")
			p.wantPods("shop", "payments", c.payments, "new-1", "new-2")
			p.wantPrinted("Check, and delete the pool", "^No harm found")
			p.follow(c.undo)
			p.wantOpen(nodes["old-1"], nodes["old-2"])
		})
	}
}

func TestTaskGateGPUNodes(t *testing.T) {
	p := newTaskPage(t, "tasks/gate-gpu-nodes.md", "gpu-system", "ml")
	p.cleanUp("nodegate/gpu placementpolicy/device-plugin-before-gpu")
	running := p.load("gpu-nodes/cluster.yaml")["gpu-1"]
	joining := func(name string) *corev1.Node {
		node := newNode(name, withNodeLabel("pool", "gpu"), withTaints("nvidia.com/gpu:NoSchedule"))
		addNodes(t, node)
		return node
	}
	p.load("gpu-gate/daemonsets.yaml")
	addNodes(t, running)
	plugins := p.wantPods("gpu-system", "nvidia-device-plugin", 1, "gpu-1")
	outliveSecond(running)

	p.wantPrinted("Start with a dry run", `\ngpu +Startup +1 `)
	gate := &v1alpha1.NodeGate{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}
	must(t, refresh(gate))
	outliveSecond(gate)
	first := joining("gpu-3")
	waitGateCounts(t, gate, gateCounts{Nodes: 2, Held: 1})
	wantGateTaint(t, first, gate, false)

	p.follow("Turn the gate on")
	waitGateTaint(t, first, gate, true)
	stuck := joining("gpu-2")
	wantGateTaint(t, stuck, gate, true)
	wantGateTaint(t, running, gate, false)
	now := p.wantPods("gpu-system", "nvidia-device-plugin", 3, "gpu-1", "gpu-2", "gpu-3")
	if !slices.ContainsFunc(now, func(pod corev1.Pod) bool { return pod.UID == plugins[0].UID }) {
		t.Error("the policy restarted the device plugin")
	}
	p.wantPrinted("Check that it worked", `nvidia.com/gpu of at least 1 fails`)

	// The test plays the device plugin, which offers the GPU.
	kubectl(t, "", "scale", "-n", p.renamed["ml"], "deployment/inference", "--replicas=2").wantCode(t, 0)
	kubectl(t, "", "patch", "node", first.Name, "--subresource=status", "-p",
		`{"status": {"capacity": {"nvidia.com/gpu": "1"}, "allocatable": {"nvidia.com/gpu": "1"}}}`).wantCode(t, 0)
	waitGateTaint(t, first, gate, false)
	p.wantPods("ml", "inference", 2, "gpu-1", "gpu-3")

	p.follow("A node is stuck")
	waitGateCounts(t, gate, gateCounts{Nodes: 3})
	wantGateTaint(t, stuck, gate, false)

	last := joining("gpu-4")
	wantGateTaint(t, last, gate, true)
	p.follow("Undo it")
	wantGateTaint(t, last, gate, false)
}

func TestTaskTolerateAFamilyOfTaints(t *testing.T) {
	p := newTaskPage(t, "tasks/tolerate-a-family-of-taints.md", "monitoring")
	p.cleanUp("placementpolicy/agents-on-gpus")
	nodes := p.load("taint-family/cluster.yaml")
	addNodes(t, nodes["a100-1"], nodes["h100-1"])
	before := p.wantPods("monitoring", "log-agent", 1, "a100-1")[0]
	p.follow("3. Apply it")
	after := p.wantPods("monitoring", "log-agent", 2, "a100-1", "h100-1")
	if after[0].UID != before.UID && after[1].UID != before.UID {
		t.Error("the policy restarted the agent")
	}
	p.wantPrinted("Check that it worked", `gpu.example.com/h100`)
	p.follow("Undo it")
}

func TestTaskFirstPolicy(t *testing.T) {
	p := newTaskPage(t, "get-started/install-the-controller.md", "default")
	p.cleanUp("placementpolicy/first")
	p.wantPrinted("Write a first policy", `\npolicy/first\n.*dedicated.*\n\{"pool":"batch"\}`)
	p.follow("Remove the policy")
}
