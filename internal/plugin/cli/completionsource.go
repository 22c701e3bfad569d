package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/plugin/input/live"
)

// completionTimeout bounds how long a press of Tab waits for a cluster.
const completionTimeout = 3 * time.Second

// completionSource reads just enough of a command's input to complete a word. It ignores errors,
// since a shell has no place to show them.
type completionSource struct {
	ctx   context.Context
	files *cluster.Snapshot
	// reader is nil when the command would read no cluster.
	reader *live.Reader
	// namespace is empty for all.
	namespace string
}

func (f *inputFlags) completionSource(cmd *cobra.Command) completionSource {
	s := completionSource{ctx: cmd.Context(), files: &cluster.Snapshot{}}
	// Cobra parses the flags twice when it completes, and standard input is the user's terminal.
	paths := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(f.files))), func(path string) bool { return path == "-" })
	if len(paths) > 0 {
		quiet := &inputFlags{
			streams: genericiooptions.IOStreams{In: strings.NewReader(""), Out: io.Discard, ErrOut: io.Discard},
			kube:    f.kube, files: paths, settings: f.settings,
		}
		if in, err := quiet.load(s.ctx, nil); err == nil {
			s.files = in.snapshot
		}
	}
	if f.live || len(f.files) == 0 {
		if reader, namespace, err := connect(f.kube); err == nil {
			if s.reader = reader; !f.allNamespaces {
				s.namespace = namespace
			}
		}
	}
	return s
}

// completableKind is a kind of object that an argument may name.
type completableKind struct {
	// spellings are all accepted, and the first is offered.
	spellings  []string
	resource   schema.GroupVersionResource
	namespaced bool
	inFiles    func(*cluster.Snapshot) []string
}

func (s completionSource) names(kind completableKind) []string {
	names := kind.inFiles(s.files)
	if s.reader != nil {
		ctx, cancel := context.WithTimeout(s.ctx, completionTimeout)
		defer cancel()
		namespace := ""
		if kind.namespaced {
			namespace = s.namespace
		}
		found, _ := s.reader.Names(ctx, kind.resource, namespace)
		names = append(names, found...)
	}
	return names
}

func (s completionSource) nodesAndPools() *cluster.Snapshot {
	if s.reader == nil {
		return s.files
	}
	ctx, cancel := context.WithTimeout(s.ctx, completionTimeout)
	defer cancel()
	builder := cluster.NewBuilder()
	if s.reader.ReadNodes(ctx, builder) != nil {
		return s.files
	}
	for _, node := range s.files.Nodes {
		builder.Add(node)
	}
	for _, pool := range s.files.NodePools {
		builder.AddNodePool(pool)
	}
	return builder.Snapshot()
}

func nodeLabelKeys(nodes []*corev1.Node) []string {
	keys := map[string]string{}
	for _, node := range nodes {
		maps.Copy(keys, node.Labels)
	}
	return slices.Sorted(maps.Keys(keys))
}

func namesOf[T interface{ GetName() string }](objects []T) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.GetName()
	}
	return names
}

func nodeKind() completableKind {
	return completableKind{
		spellings: []string{"node", "nodes", "no"}, resource: corev1.SchemeGroupVersion.WithResource("nodes"),
		inFiles: func(s *cluster.Snapshot) []string { return namesOf(s.Nodes) },
	}
}

func namespaceKind() completableKind {
	return completableKind{resource: corev1.SchemeGroupVersion.WithResource("namespaces"), inFiles: func(s *cluster.Snapshot) []string {
		names := slices.Collect(maps.Keys(s.Namespaces))
		for _, w := range s.Workloads() {
			names = append(names, w.Namespace)
		}
		return names
	}}
}

func workloadKinds() []completableKind {
	var kinds []completableKind
	add := func(kind string, resource schema.GroupVersionResource, shortName string) {
		spellings := []string{strings.ToLower(kind), resource.Resource, shortName}
		kinds = append(kinds, completableKind{
			spellings: slices.DeleteFunc(spellings, func(s string) bool { return s == "" }),
			resource:  resource, namespaced: true,
			inFiles: func(s *cluster.Snapshot) (names []string) {
				for _, w := range s.Controllers {
					if w.Kind == kind {
						names = append(names, w.Name)
					}
				}
				for _, pod := range s.Pods {
					if kind == cluster.KindPod {
						names = append(names, pod.Name)
					}
				}
				return names
			},
		})
	}
	for _, kind := range cluster.WorkloadKinds() {
		add(kind.Kind, kind.GroupVersion().WithResource(kind.Resource), kind.ShortName)
	}
	for _, kind := range platform.Kinds() {
		if kind.IsWorkload() {
			add(kind.Name, kind.Resource, "")
		}
	}
	return kinds
}

// deletableKinds are those of what-if delete.
func deletableKinds() []completableKind {
	own := v1alpha1.GroupVersion.WithResource
	return []completableKind{
		nodeKind(),
		policyKind(),
		{
			spellings: []string{"nodegate", "nodegates", "gate", "gates"}, resource: own("nodegates"),
			inFiles: func(s *cluster.Snapshot) []string { return namesOf(s.Gates) },
		},
		{
			spellings: []string{"taintguard", "taintguards", "guard", "guards"}, resource: own("taintguards"),
			inFiles: func(s *cluster.Snapshot) []string { return namesOf(s.Guards) },
		},
		{
			spellings: []string{"relocation", "relocations"}, resource: own(cluster.Relocations),
			inFiles: func(s *cluster.Snapshot) []string { return namesOf(s.Relocations) },
		},
		{
			spellings: []string{"nodepool", "nodepools"}, resource: platform.NodePools,
			inFiles: func(s *cluster.Snapshot) (names []string) {
				for _, pool := range s.NodePools {
					names = append(names, pool.Name)
				}
				return names
			},
		},
	}
}
