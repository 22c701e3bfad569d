package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/core/settings"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/workload"
	"tollgate.dev/tollgate/internal/plugin/input/live"
	"tollgate.dev/tollgate/internal/plugin/input/manifest"
	"tollgate.dev/tollgate/internal/plugin/input/tree"
	"tollgate.dev/tollgate/internal/plugin/query/status"
)

// inputFlags are the flags by which every command is told what to read.
type inputFlags struct {
	streams genericiooptions.IOStreams
	kube    *genericclioptions.ConfigFlags
	// files holds the paths of -f and -k, in order.
	files []string
	treeFlags
	live          bool
	allNamespaces bool
	settings      cluster.Settings
	provider      providerFlag
	knownKeys     []corev1.Taint
	kindFiles     kindsFlag
	kinds         *workload.Table
	// flags is nil for completion, which needs no facts about the cluster.
	flags          *pflag.FlagSet
	version        string
	gangScheduling bool
	// wholeObjects is set by a command that writes objects out again.
	wholeObjects bool
	// events holds the reasons of the events that the command reads from a cluster, from among live.EventReasons.
	events []string
	// observe, if set, sees each object that goes into the snapshot.
	observe func(runtime.Object)
	// adaptLoader, if set, replaces the way in which files are checked.
	adaptLoader func(*manifest.Loader, *input)
	// beforeFiles, if set, receives the cluster, or its snapshot, as it is before the first manifest is laid over it.
	beforeFiles func(*cluster.Snapshot)
}

func addInputFlags(cmd *cobra.Command, streams genericiooptions.IOStreams) *inputFlags {
	flags := cmd.Flags()
	f := &inputFlags{streams: streams, settings: cluster.DefaultSettings(), flags: flags}
	flags.SortFlags = false
	f.addFileFlags(cmd)
	flags.BoolVar(&f.live, "live", false, "Lay the files over the live cluster.")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "Cover every namespace of the cluster.")
	f.kindFiles.add(flags)
	settings.AddKnownKeyFlag(flags, &f.knownKeys)
	f.kube = addKubeFlags(flags)
	f.addTollgateNamespace(flags)
	settings.AddFlags(flags, &f.settings)
	settings.AddPreviewFlags(flags, &f.settings)
	f.provider = providerFlag{&format{choices: settings.Providers()}, &f.settings}
	flags.Var(f.provider, "provider",
		"The managed cloud: aks, eks or gke. Its admission plugins are assumed, and advice keeps to what it lets you set.")
	flags.Func("kubernetes-version", "The control plane's `version`, such as 1.36. A live cluster tells its own.", func(text string) error {
		if f.version = text; cluster.MinorVersion(text) == 0 {
			return errors.New("write a version of Kubernetes, such as 1.36")
		}
		return nil
	})
	flags.BoolVar(&f.gangScheduling, "gang-scheduling", false,
		"The cluster has the feature gate GenericWorkload, and the files hold its PodGroups. A live cluster tells that.")
	// Few pods depend on these, and their answers name the flag.
	flags.Lookup("kubernetes-version").Hidden, flags.Lookup("gang-scheduling").Hidden = true, true
	f.completeKubeFlags(cmd)
	return f
}

func (f *inputFlags) addTollgateNamespace(flags *pflag.FlagSet) {
	flags.StringVar(&f.settings.TollgateNamespace, "tollgate-namespace", f.settings.TollgateNamespace,
		"Where the controller runs. Pods there are left alone.")
}

func (f *inputFlags) checkNamespace() error {
	if namespace := *f.kube.Namespace; namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("-n %q is not the name of a namespace; use at most 63 lower-case letters, digits and hyphens", namespace)
	}
	return nil
}

// providerFlag is a choice among managed clouds.
type providerFlag struct {
	*format
	settings *cluster.Settings
}

func (providerFlag) Type() string { return "name" }

func (p providerFlag) Set(name string) error {
	if err := p.format.Set(name); err != nil {
		return err
	}
	return settings.AssumeProvider(p.settings, p.name)
}

// input is what was read.
type input struct {
	snapshot *cluster.Snapshot
	// reader is nil when only files were read, and record unless one was a snapshot. snapshot.Live tells of either.
	reader *live.Reader
	record *live.Record
	scope  live.Scope
	// isCluster is not set for the files of a change, which may be no snapshot.
	isCluster bool
	// inFiles holds the workloads and pods that came from files, other than a snapshot.
	inFiles map[cluster.Ref]bool
	// notes holds what the user was told of the files.
	notes gap.List
	// hasCustom is set when a custom resource was read, and the command leaves it to notes to say what was not checked.
	hasCustom bool
	// unchecked holds the parts of the files that were not read.
	unchecked []manifest.Error
	// overlays and surroundings are those of a tree.Pass.
	overlays, surroundings []string
	// sources holds where each object of the files came from, other than a dump's.
	sources map[cluster.Ref]source
}

// source is the place of an object, and the overlay that built it if one did.
type source struct {
	overlay, file string
	line          int
}

// load reads the cluster, then the files over it. visit, unless nil, sees each object of the files.
func (f *inputFlags) load(ctx context.Context, visit func(*manifest.Document, runtime.Object)) (*input, error) {
	if err := f.checkNamespace(); err != nil {
		return nil, err
	}
	in := &input{
		scope: live.Scope{
			Namespace: cmp.Or(*f.kube.Namespace, "default"), AllNamespaces: f.allNamespaces,
			TollgateNamespace: f.settings.TollgateNamespace, Events: f.events,
		},
		inFiles: map[cluster.Ref]bool{}, isCluster: true,
	}
	builder := cluster.NewBuilder()
	builder.SetDeclared(f.knownKeys)
	err := f.readKinds()
	if err != nil {
		return nil, err
	}
	builder.SetKinds(f.kinds)
	if f.live || len(f.files) == 0 {
		if in.reader, in.scope.Namespace, err = connect(f.kube); err != nil {
			return nil, err
		}
		builder.Observe = f.observeLive()
		if err := in.reader.Read(ctx, in.scope, builder); err != nil {
			return nil, err
		}
	}
	if len(f.files) > 0 {
		builder.Observe = f.observe
		if err := f.loadFiles(in, builder, visit); err != nil {
			return nil, err
		}
	}
	f.progress().Say("working out the answer")
	if f.version != "" {
		builder.SetServerVersion(f.version)
	}
	if f.gangScheduling && in.reader == nil && in.record == nil {
		builder.MarkListed(cluster.PodGroups)
	}
	in.snapshot = builder.Snapshot()
	f.recogniseAKS(in.snapshot.Nodes)
	if in.hasCustom && f.pass != nil {
		f.uncheckedObjects = append(f.uncheckedObjects, in.snapshot.Unchecked...)
	} else if in.hasCustom {
		f.noteUnchecked(in, in.snapshot)
	}
	return in, nil
}

// readKinds reads once, since a file may be a pipe.
func (f *inputFlags) readKinds() (err error) {
	if f.kinds == nil {
		f.kinds, err = f.kindFiles.read()
	}
	return err
}

// recogniseAKS turns on the admission plugins that AKS always runs, unless flags say otherwise.
func (f *inputFlags) recogniseAKS(nodes []*corev1.Node) {
	onAKS := func(node *corev1.Node) bool { return node.Labels["kubernetes.azure.com/cluster"] != "" }
	if f.flags == nil || f.flags.Changed("provider") || f.flags.Changed("admission-plugins") || !slices.ContainsFunc(nodes, onAKS) {
		return
	}
	s := &f.settings
	s.PodNodeSelector = true
	s.PodTolerationRestriction = s.PodTolerationRestriction || !f.flags.Changed("pod-toleration-restriction")
	s.ExtendedResourceToleration = s.ExtendedResourceToleration || !f.flags.Changed("extended-resource-toleration")
	f.sayOnce("note", "the nodes are labelled as AKS's, so its admission plugins are assumed")
}

func (f *inputFlags) loadFiles(in *input, builder *cluster.Builder, visit func(*manifest.Document, runtime.Object)) error {
	var invalid error
	loader := manifest.Loader{TollgateNamespace: f.settings.TollgateNamespace, Kinds: f.kinds}
	loader.Visit = func(document *manifest.Document, object runtime.Object) {
		for _, finding := range document.Check(object, f.settings.Rules) {
			switch {
			case invalid != nil:
			case finding.Fatal() && document.InFolder && loader.BrokenInFolder != nil:
				// A custom resource shows its faults only once it has been added.
				loader.BrokenInFolder(finding.Detail)
			case finding.Fatal():
				invalid = finding.Detail
			case finding.Problem == manifest.NotRead:
				f.note(in, "not checked", finding.Detail.Error())
			default:
				f.note(in, "warning", finding.Detail.Error())
			}
		}
		if errs := f.validate(object); len(errs) > 0 && invalid == nil {
			invalid = document.ErrorAt(errs[0].Field, errs[0].ErrorBody(), "")
		}
		if document.IsWorkload() && !document.IsReplica() {
			in.inFiles[document.Ref()] = true
		}
		in.hasCustom = in.hasCustom || document.Custom() != nil
		if visit != nil {
			visit(document, object)
		}
	}
	if in.isCluster {
		loader.Snapshot = func(record *live.Record) live.Filter {
			// Files have no context to name a namespace.
			in.scope.AllNamespaces = in.scope.AllNamespaces || in.reader == nil && *f.kube.Namespace == ""
			in.record = record
			record.AddTo(builder, in.scope)
			return in.scope.Filter()
		}
	}
	if f.beforeFiles != nil {
		loader.Manifest = sync.OnceFunc(func() {
			if in.reader != nil || in.record != nil {
				f.beforeFiles(builder.Snapshot())
			}
		})
	}
	if f.adaptLoader != nil {
		f.adaptLoader(&loader, in)
	}
	f.goOnInFolders(&loader, in)
	documents, err := f.documents(in)
	if err == nil {
		err = loader.LoadStream(documents, builder)
	}
	return cmp.Or(invalid, err)
}

// goOnInFolders makes a loader report a broken file of a folder, and read the rest. Objects that are written out again, or
// that are a change, must be complete.
func (f *inputFlags) goOnInFolders(loader *manifest.Loader, in *input) {
	if loader.Broken == nil && in.isCluster && !f.wholeObjects && f.broken != nil {
		loader.Refuse = f.refuse
		loader.BrokenInFolder = func(fault *manifest.Error) {
			f.broken[fault.Error()] = true
			f.note(in, "error", fault.Error())
		}
	}
	in.sources = map[cluster.Ref]source{}
	loader.Unknown = func(field *manifest.Error) {
		f.noteOfTree(in, tree.Note{Label: tree.NotChecked, Text: field.Error(), Unread: []manifest.Error{*field}})
	}
	visit := loader.Visit
	loader.Visit = func(document *manifest.Document, object runtime.Object) {
		if !document.IsStored() {
			in.sources[document.Ref()] = source{document.Overlay, document.File, document.Line}
		}
		visit(document, object)
	}
}

// refuse returns what would end the command, had the user named the document's file.
func (f *inputFlags) refuse(document *manifest.Document, object runtime.Object) error {
	if !document.InFolder {
		return nil
	}
	for _, finding := range document.Check(object, f.settings.Rules) {
		if finding.Fatal() {
			return finding.Detail
		}
	}
	if errs := f.validate(object); len(errs) > 0 {
		return document.ErrorAt(errs[0].Field, errs[0].ErrorBody(), "")
	}
	return nil
}

// validate returns what the API server would hold against taints and Tollgate's resources.
func (f *inputFlags) validate(object runtime.Object) field.ErrorList {
	switch object := object.(type) {
	case *v1alpha1.PlacementPolicy:
		return policy.Validate(object, f.settings.Rules)
	case *v1alpha1.NodeGate:
		return gate.Validate(object)
	case *v1alpha1.TaintGuard:
		return guard.Validate(object)
	case *v1alpha1.Relocation:
		return relocation.Validate(object)
	case *corev1.Node:
		var errs field.ErrorList
		for i := range object.Spec.Taints {
			errs = append(errs, taint.Validate(&object.Spec.Taints[i], field.NewPath("spec", "taints").Index(i))...)
		}
		return errs
	default:
		return nil
	}
}

// workloads returns those of the files, and those of the cluster that are in scope.
func (in *input) workloads() []*cluster.Workload {
	var workloads []*cluster.Workload
	for _, w := range in.snapshot.Workloads() {
		if !in.oneNamespace() || w.Namespace == in.scope.Namespace || in.inFiles[w.Object()] {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

// oneNamespace reports whether a cluster, or its snapshot, is asked about one namespace.
func (in *input) oneNamespace() bool { return in.snapshot.Live && !in.scope.AllNamespaces }

// withheld returns what the user may not list of the workloads in scope.
func (in *input) withheld() []cluster.Unread {
	var namespace string
	if in.oneNamespace() {
		namespace = in.scope.Namespace
	}
	unread := in.snapshot.UnreadOf(namespace, cluster.WorkloadResources()...)
	for i := range unread {
		if namespace != "" {
			unread[i].Within, unread[i].Except = namespace, ""
		}
	}
	return slices.DeleteFunc(unread, func(u cluster.Unread) bool { return u.Cause != gap.CauseForbidden })
}

// where completes a sentence with the place in which workloads were looked for.
func (in *input) where() string {
	var place string
	switch {
	case !in.snapshot.Live:
		return "in the input"
	case in.scope.AllNamespaces:
		place = "the cluster"
	default:
		place = "namespace " + in.scope.Namespace
	}
	if len(in.withheld()) > 0 {
		return "in what you may list of " + place
	}
	return "in " + place
}

func (in *input) noWorkloads() error {
	switch withheld := in.withheld(); {
	case len(withheld) > 0:
		return fmt.Errorf("you may not %s; choose another namespace with -n, or ask for the ClusterRole %s",
			cluster.MissingRights(withheld), cluster.ReaderRole)
	case in.oneNamespace():
		return errors.New("no workloads " + in.where() + "; choose another with -n, or all with -A")
	case len(in.snapshot.Unchecked) > 0:
		return errors.New("no workloads " + in.where() +
			" besides what is not checked; render that, as with helm template, and add it with -f")
	default:
		return errors.New("no workloads " + in.where() + "; add a Pod, a Deployment or the like with -f")
	}
}

// webhook probes Tollgate's webhook, or returns what a snapshot's probe found.
func (in *input) webhook(ctx context.Context) (status.Webhook, error) {
	switch {
	case in.reader != nil:
		return in.reader.Webhook(ctx, in.scope, in.snapshot)
	case in.record != nil:
		return in.record.Webhook, nil
	default:
		return status.Webhook{State: status.NotProbed}, nil
	}
}

// lacksNodeWebhooks reports whether Tollgate is seen to be installed without its webhook on taints.
func (in *input) lacksNodeWebhooks(ctx context.Context) bool {
	if in.reader != nil {
		return in.reader.LacksNodeWebhooks(ctx)
	}
	return in.record != nil && in.record.NoNodeWebhooks
}
