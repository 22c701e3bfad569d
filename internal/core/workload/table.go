package workload

import (
	_ "embed"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

//go:embed kinds.yaml
var builtInFile []byte

// Table describes custom kinds. The nil Table is the built-in one.
type Table struct {
	definitions map[schema.GroupKind]*Definition
	// byName is by KindOf, which is all that a pod's owner tells. Of namesakes in two groups it has the later.
	byName map[string]*Definition
}

var builtIn = sync.OnceValue(func() *Table {
	var file File
	if err := yaml.Unmarshal(builtInFile, &file); err != nil {
		panic(err) // The file is part of the program, and a test reads it as strictly as --kinds does.
	}
	return (&Table{map[schema.GroupKind]*Definition{}, map[string]*Definition{}}).add(file.Kinds)
})

func (t *Table) orBuiltIn() *Table {
	if t == nil {
		return builtIn()
	}
	return t
}

// With returns the table with valid definitions added, each in place of any for the same group and kind.
func (t *Table) With(definitions []Definition) *Table {
	t = t.orBuiltIn()
	return (&Table{maps.Clone(t.definitions), maps.Clone(t.byName)}).add(definitions)
}

func (t *Table) add(definitions []Definition) *Table {
	for i := range definitions {
		d := &definitions[i]
		if t.definitions[d.GroupKind()] = d; len(d.Workloads) > 0 {
			t.byName[d.Name()] = d
		}
	}
	return t
}

// Lookup returns the definition of a kind, or of all of its group, or nil.
func (t *Table) Lookup(kind schema.GroupKind) *Definition {
	definitions := t.orBuiltIn().definitions
	if d := definitions[kind]; d != nil {
		return d
	}
	return definitions[schema.GroupKind{Group: kind.Group, Kind: AnyKind}]
}

// Named returns the definition of a kind that has workloads, as KindOf names it, or nil.
func (t *Table) Named(kind string) *Definition { return t.orBuiltIn().byName[kind] }

// Spells reports whether an argument such as rayclusters.ray.io or ksvc stands for a kind, as KindOf names it.
func (t *Table) Spells(argument, kind string) bool {
	d := t.Named(kind)
	if d == nil {
		return false
	}
	name, group, _ := strings.Cut(strings.ToLower(argument), ".")
	return (group == "" || group == d.Group) && (name == strings.ToLower(d.Kind) || slices.Contains(d.Aliases, name))
}

// Has reports whether an argument stands for any kind that has workloads.
func (t *Table) Has(argument string) bool {
	for kind := range t.orBuiltIn().byName {
		if t.Spells(argument, kind) {
			return true
		}
	}
	return false
}

// FileKind is the kind of a File.
const FileKind = "WorkloadKinds"

// AnyKind stands for every kind of a group that has no definition of its own.
const AnyKind = "*"

// File is the format of --kinds, and of the built-in table. docs/reference/kinds.md is its reference.
type File struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Metadata is not read. Tools that handle manifests expect a name.
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Kinds []Definition `json:"kinds"`
}

// Definition says where the objects of one kind describe their pods, in all of its versions.
type Definition struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	// Aliases are the plural and the short names.
	Aliases []string `json:"aliases"`

	// A definition has exactly one of these three.
	Workloads   []Pods     `json:"workloads"`
	ScaleTarget *Reference `json:"scaleTarget"`
	Holds       Content    `json:"holds"`

	// SpecPath leads from the object to what $spec stands for. The default is .spec.
	SpecPath Expression `json:"specPath"`
	// OnDemand is set when pods are made only now and then, as a CronJob's are.
	OnDemand bool `json:"onDemand"`
	// PerNode is set when each node gets a pod.
	PerNode        bool                      `json:"perNode"`
	PodReplacement Replacement               `json:"podReplacement"`
	UpdateStrategy appsv1.DeploymentStrategy `json:"updateStrategy"`
	// OtherLabels holds the keys that the operator may give a pod besides Pods.Labels. One may end in *. Nil means any.
	OtherLabels []string `json:"otherLabels"`
	// NotChecked names what bears on placement and is not described here.
	NotChecked []string `json:"notChecked"`
}

// Content is what a kind holds in place of workloads.
type Content string

// The contents.
const (
	// Manifests are a chart or the like, which a controller renders and applies.
	Manifests Content = "Manifests"
	// Patches change pods that are described elsewhere.
	Patches Content = "Patches"
	// NoPods is for a kind whose fields only look like a pod's, as a schema's or a policy's do.
	NoPods Content = "NoPods"
)

// GroupKind returns what the definition is for.
func (d *Definition) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: d.Group, Kind: d.Kind}
}

// Name returns KindOf the kind.
func (d *Definition) Name() string { return KindOf(d.Group+"/", d.Kind) }

// Pods describes one workload of an object or, if Path has a [*], one for each entry of a list or a map.
type Pods struct {
	// Path leads from $spec to what the other expressions start from. Where there is nothing, there is no workload.
	Path Expression `json:"path"`
	// Name tells the workload from the object's others. Under a [*] the default is the key or the index.
	Name Expression `json:"name"`
	// If, unless it is empty, must lead to a value for there to be a workload.
	If Expression `json:"if"`
	// UncheckedIf leads to a value when the pod is not as described here.
	UncheckedIf Expression `json:"uncheckedIf"`

	Template Expression `json:"template"`
	// TemplateOptional is set when the operator makes a plain pod without one. With Fields it always is.
	TemplateOptional bool `json:"templateOptional"`
	// Fields are laid over the template.
	Fields Fields `json:"fields"`
	// TemplateFrom names the workload whose template applies when this one has neither a template nor placement.
	TemplateFrom *Reference `json:"templateFrom"`
	Replicas     Replicas   `json:"replicas"`
	// Labels are those that the operator gives each pod.
	Labels map[string]Expression `json:"labels"`
	// VolumeClaimTemplates leads to a list like a StatefulSet's.
	VolumeClaimTemplates Expression `json:"volumeClaimTemplates"`
}

// HasFields reports whether the workload has any Fields.
func (p *Pods) HasFields() bool { return !reflect.ValueOf(p.Fields).IsZero() }

// Fields says where an object keeps the fields of a pod, outside a template.
type Fields struct {
	Labels                    Expression `json:"labels"`
	Annotations               Expression `json:"annotations"`
	Tolerations               Expression `json:"tolerations"`
	NodeSelector              Expression `json:"nodeSelector"`
	Affinity                  Expression `json:"affinity"`
	NodeAffinity              Expression `json:"nodeAffinity"`
	PodAffinity               Expression `json:"podAffinity"`
	PodAntiAffinity           Expression `json:"podAntiAffinity"`
	TopologySpreadConstraints Expression `json:"topologySpreadConstraints"`
	PriorityClassName         Expression `json:"priorityClassName"`
	RuntimeClassName          Expression `json:"runtimeClassName"`
	SchedulerName             Expression `json:"schedulerName"`
	HostNetwork               Expression `json:"hostNetwork"`
	// Containers leads to a list of containers, or to one.
	Containers Expression `json:"containers"`
	// Resources and Requests are those of the first container.
	Resources Expression `json:"resources"`
	Requests  []Request  `json:"requests"`
}

// Request is an amount of one resource.
type Request struct {
	Name     Expression `json:"name"`
	Quantity Expression `json:"quantity"`
	// JVMSizes, in place of Quantity, are summed. They are written as 512m or 4g, and count in MiB without a unit.
	JVMSizes []Expression `json:"jvmSizes"`
}

// Replicas says how many pods run at once: Count times Size, less the Leaders of each.
type Replicas struct {
	// Count and Size are 1 where they lead to nothing.
	Count Expression `json:"count"`
	Size  Expression `json:"size"`
	// Min and Max bound Count, and it is 0 where Suspended leads to true.
	Min       Expression `json:"min"`
	Max       Expression `json:"max"`
	Suspended Expression `json:"suspended"`
	// Leaders is how many of Size another workload describes.
	Leaders int32 `json:"leaders"`
	// Autoscaled is set when a count of zero can rise without a change to the manifest.
	Autoscaled bool `json:"autoscaled"`
}

// Reference names a workload of another object in the same namespace.
type Reference struct {
	APIVersion Expression `json:"apiVersion"`
	Kind       Expression `json:"kind"`
	Name       Expression `json:"name"`
	// Workload is its Pods.Name, if it has one.
	Workload string `json:"workload"`
}

// NameOf returns the name of the workload that a pod belongs to, as far as the operator's labels tell, or "".
func (d *Definition) NameOf(podLabels map[string]string) string {
	for i := range d.Workloads {
		pods := &d.Workloads[i]
		name, matches := pods.Name.Literal(), true
		for key, value := range pods.Labels {
			switch actual, has := podLabels[key]; {
			case value == nameVariable:
				name = strings.ToLower(actual)
			case value.Literal() != "":
				matches = matches && actual == string(value)
			default:
				matches = matches && has
			}
		}
		if len(pods.Labels) > 0 && matches && name != "" {
			return name
		}
	}
	return ""
}
