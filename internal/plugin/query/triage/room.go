package triage

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

func (t *triage) largest(g *schedule.NodeGroup, name corev1.ResourceName) (largest resource.Quantity) {
	for node := range g.Nodes.All() {
		if has := t.node(node).Status.Allocatable[name]; has.Cmp(largest) > 0 {
			largest = has
		}
	}
	return largest
}

func (t *triage) blameRoom(b batch, d *diagnosis.Diagnosis, at root) finding {
	r := at.reason
	name, request := string(r.Resource), d.Question.Check.Template.Requests[r.Resource]
	switch {
	case at.standing == unsuited:
		return found(r.Type, name, "no node that the pod may use has "+name,
			explain(b, "Add such a node, or see whether its device plugin runs"))
	case at.standing == tooSmall:
		largest := t.largest(at.NodeGroup, r.Resource)
		return found(r.Type, name+" size", "the pod requests more "+name+" than any node that it may use has",
			explain(b, fmt.Sprintf("Add a larger node, or lower the request: %s asks for %s of at most %s", b.Name, &request, &largest)))
	case t.autoscaled && b.Role() != cluster.Daemon && (len(b.pods) == 0 || t.isRecent(b.pods[0].Created, provisioningTime)):
		return waits(ForProvisioning)
	case b.Role() == cluster.Daemon:
		return found(r.Type, name+" daemon", "nodes have no room ("+name+") for their DaemonSet pod, as on "+at.Nodes.First(),
			explain(b, "Move other pods off, or give the DaemonSet a priority class that preempts them"))
	case r.Resource == corev1.ResourcePods:
		return found(r.Type, name+" "+at.Label, "no room for another pod on "+place(at.NodeGroup),
			t.orUnblockRollout(b, d, explain(b, "Add nodes, or raise the kubelet's maxPods")))
	default:
		advice := fmt.Sprintf("Add nodes, or lower requests: %s asks for %s, and at most %s is free", b.Name, &request, r.Free)
		return found(r.Type, name+" "+at.Label, "not enough free "+name+" on "+place(at.NodeGroup),
			t.orUnblockRollout(b, d, explain(b, advice)))
	}
}

// orUnblockRollout replaces a remedy if the pod is a rollout's extra one, which has a place only where an old one is.
func (t *triage) orUnblockRollout(b batch, d *diagnosis.Diagnosis, r remedy) remedy {
	if b.Kind != cluster.KindDeployment || !isPatchable(b.Workload) || b.Update.Strategy != cluster.RollingUpdate ||
		len(b.pods) == 0 || b.running < b.desired {
		return r
	}
	old := slices.IndexFunc(b.Pods, func(pod *cluster.Pod) bool {
		return diagnosis.IsRunning(pod) && pod.Owner != b.pods[0].Owner && pod.ReleasedFrom == ""
	})
	if _, unavailable, err := b.Limits(b.desired); err != nil || unavailable > 0 || old < 0 || t.placesWithout(d, b.Pods[old:old+1]) == 0 {
		return r
	}
	patch := nested(appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(1))}, "spec", "strategy", "rollingUpdate")
	return remedy{
		advice:   "The rollout waits for the place of an old pod. Let one go first",
		warning:  "One replica fewer serves meanwhile, which is none if there is only one.",
		commands: []string{kubectl("patch", "-n", b.Namespace, target(b.Ref), "-p", patch)}, mends: true,
	}
}

// blameVolume groups pods by where their volumes are, whichever claims those have.
func (t *triage) blameVolume(b batch, d *diagnosis.Diagnosis, at root) finding {
	storage := t.Snapshot.Storage
	for _, v := range d.Question.Check.Template.Volumes {
		claim := claimOf(t.Snapshot, b.Namespace, v)
		if claim == nil || at.Pool != nil {
			continue
		}
		if volume := storage.Volumes[claim.Volume]; volume != nil && volume.Nodes != nil {
			if matches, _ := corev1helpers.MatchNodeSelectorTerms(t.node(at.Nodes.First()), volume.Nodes); !matches {
				needs := schedule.FormatTerms(volume.Nodes.NodeSelectorTerms)
				return found(schedule.ReasonVolume, needs, "the volume needs "+needs+", and no node that the pod may use is there",
					look("Bring up a node there. Keep the claim, which holds the data", "describe", "pv/"+claim.Volume))
			}
		} else if class := storage.ClassOf(claim.Object); claim.Volume == "" && class != nil {
			return found(schedule.ReasonVolume, class.Name,
				fmt.Sprintf("StorageClass %s has no volume for any node that the pod may use: %s", class.Name, at.reason.Message),
				look("Add a node where it has volumes, or use another class", "describe", "storageclass/"+class.Name))
		}
	}
	return found(schedule.ReasonVolume, b.Namespace+"/"+at.reason.Message, at.reason.Message, explain(b, "See each node's reasons"))
}

// claimOf returns the claim behind a pod's volume, or nil.
func claimOf(snapshot *cluster.Snapshot, namespace string, v corev1.Volume) *cluster.Claim {
	if v.PersistentVolumeClaim == nil {
		return nil
	}
	return snapshot.Storage.Claims[cluster.Ref{Namespace: namespace, Name: v.PersistentVolumeClaim.ClaimName}]
}
