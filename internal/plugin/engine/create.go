package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// maxEffort bounds the pods that are looked at to place added replicas. That can grow with their square.
const maxEffort = 20_000_000

func (c *Cluster) chargeEffort(w *Workload, effort int) {
	if c.queue.effort += effort; c.queue.effort > maxEffort {
		c.Fail(&LimitError{w.Ref, fmt.Sprintf("it would take too long to place %d pods that depend on other pods or on volumes", w.target)})
	}
}

// create makes a workload's next pod and hands it to the scheduler. It returns nil if the API server refuses.
// name is empty unless the controller chooses it, and target is the node of a DaemonSet's pod.
func (c *Cluster) create(w *Workload, name string, predecessor *Pod, target *Node) *Pod {
	if next := c.NextPod(w); !next.noted {
		next.noted = true
		c.note(nil, slices.Concat(next.NotChecked, LimitRangeGaps(&c.Snapshot, w.Workload), c.storageQuotaGaps(w))...)
	}
	if w.Refusal = c.refusal(w); w.Refusal != "" {
		c.awaitQuota(w)
		c.emit(Event{Type: PodRefused, Workload: w, Note: w.Refusal})
		return nil
	}
	if name == "" {
		name = c.podName(w, target)
	}
	class := c.nextClass(w, name, predecessor)
	if !class.Solitary && predecessor == nil && len(w.ClaimTemplates) > 0 {
		// Each is a class of its own, which takes as long whether or not it finds a node.
		c.chargeEffort(w, len(w.active))
	}
	c.queue.created++
	p := &Pod{
		Pod: &cluster.Pod{
			Namespace: w.Namespace, Name: name, Owner: w.Ref, Template: withOwnLabels(w, class.Template, name, predecessor),
			Stored: true, Phase: corev1.PodPending,
		},
		Workload: w, Serial: c.queue.created, Born: c.Now, Made: true, replaces: predecessor != nil,
		owned: true, class: class, target: target, evictAt: never,
	}
	if w.Kind == cluster.KindPod {
		p.Owner = cluster.Ref{}
	}
	if predecessor != nil {
		p.Owner, predecessor.Successor = predecessor.Owner, p
	}
	c.podOf[p.Pod] = p
	c.quotas.Add(p.Namespace, p.Template)
	c.budgets.file(w, p.Template.Labels)
	c.activate(p)
	if w.rollout != nil {
		w.rollout.starting = append(w.rollout.starting, p)
	}
	c.emit(Event{Type: PodCreated, Pod: p, Replaces: predecessor})
	c.enqueue(p)
	return p
}

// podName numbers a workload's pods, and never uses a name twice.
func (c *Cluster) podName(w *Workload, target *Node) string {
	if w.Kind == cluster.KindPod {
		return w.Name
	}
	first, stem := 1, cluster.Ref{Kind: cluster.KindPod, Namespace: w.Namespace, Name: w.PodStem()}
	if c.untilQuiet() {
		first = 0
	} else if target != nil {
		return w.Name + "-" + target.Name
	}
	for {
		ref := stem
		ref.Name += "-" + strconv.Itoa(first+c.serials[stem])
		c.serials[stem]++
		if c.Snapshot.Pod(ref) == nil {
			return ref.Name
		}
	}
}

// NextClass returns the class of a workload's next pod, apart from any claims of its own.
func (c *Cluster) NextClass(w *Workload) *Class { return c.nextClass(w, "", nil) }

func (c *Cluster) nextClass(w *Workload, name string, predecessor *Pod) *Class {
	// A successor has its predecessor's revision, and counts with its siblings in a spread.
	next, values := c.NextPod(w), make([]string, len(w.GeneratedLabels))
	for i, key := range w.GeneratedLabels {
		switch values[i] = "simulated"; {
		case w.RolledOut || isOwnLabel(key):
		case predecessor != nil:
			values[i] = cmp.Or(predecessor.Template.Labels[key], values[i])
		case next.Template.Labels[key] != cluster.GeneratedValue:
			values[i] = next.Template.Labels[key]
		}
	}
	key := strings.Join(values, ",")
	ownVolumes := name != "" && w.ordinals != nil && (len(w.ClaimTemplates) > 0 || w.Inferred && predecessor != nil) ||
		predecessor != nil && w.GivesClaimsByHand()
	pinned := predecessor != nil && w.HasCustomOwner() && predecessor.Template.PinnedToNode()
	if class := next.classes[key]; class != nil && !ownVolumes && !pinned {
		return class
	}
	template := next.Template
	if len(values) > 0 {
		template.Labels = make(map[string]string, len(next.Template.Labels))
		maps.Copy(template.Labels, next.Template.Labels)
		for i, key := range w.GeneratedLabels {
			template.Labels[key] = values[i]
		}
	}
	if pinned {
		template.NodeAffinity = predecessor.Template.NodeAffinity
	}
	if ownVolumes && predecessor != nil && (w.Inferred || len(w.ClaimTemplates) == 0) {
		template.Volumes = predecessor.Template.Volumes
	} else if ownVolumes {
		template = w.WithClaims(template, name)
	}
	class := c.classOf(w.Namespace, &template)
	if !ownVolumes && !pinned {
		if next.classes == nil {
			next.classes = map[string]*Class{}
		}
		next.classes[key] = class
	}
	// Without volumes or terms that reach other namespaces, what is not checked does not depend on other pods.
	check := next.Rules
	if len(template.Volumes) > 0 || template.LooksAcrossNamespaces() || !w.isOrdinary() || c.NoShortcuts {
		check = c.Check(class)
	}
	c.note(w, check.NotChecked()...)
	return class
}

// isOwnLabel reports whether each of a workload's pods has another value for a label.
func isOwnLabel(key string) bool {
	return key == appsv1.StatefulSetPodNameLabel || key == appsv1.PodIndexLabel || key == batchv1.JobCompletionIndexAnnotation
}

func withOwnLabels(w *Workload, shared *cluster.Template, name string, predecessor *Pod) *cluster.Template {
	if !slices.ContainsFunc(w.GeneratedLabels, isOwnLabel) {
		return shared
	}
	template := new(*shared)
	template.Labels = maps.Clone(shared.Labels)
	for _, key := range w.GeneratedLabels {
		switch {
		case !isOwnLabel(key):
		case predecessor != nil && predecessor.Template.Labels[key] != "":
			template.Labels[key] = predecessor.Template.Labels[key]
		case key == appsv1.StatefulSetPodNameLabel:
			template.Labels[key] = name
		default:
			template.Labels[key] = strings.TrimPrefix(name, w.Name+"-")
		}
	}
	return template
}
