package operator

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"tollgate.dev/tollgate/internal/controller/webhook"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/settings"
	"tollgate.dev/tollgate/internal/core/version"
)

const usage = `Usage:
  tollgate-controller [flags]

Examples:
  # In a pod, with a taint key that no node has yet
  tollgate-controller --known-key example.com/warming:NoSchedule

  # Which build is this?
  tollgate-controller --version

Flags:
`

// Options are the controller's flags.
type Options struct {
	Kubeconfig     string
	Settings       cluster.Settings
	WebhookAddress string
	HealthAddress  string
	MetricsAddress string
	LeaderElect    bool
	Verbosity      int

	ExternalCertificate bool
	Clients             webhook.Clients
	NodeWebhooks        bool

	Gates, Guards  bool
	FailClosed     bool
	Relocation     bool
	Wildcards      bool
	KnownKeys      []corev1.Taint
	KeyMaxAge      time.Duration
	BackgroundRate float64

	IgnoredAnnotations []string
}

// Flags returns the controller's flags, from which their reference is generated.
func Flags() *pflag.FlagSet { return new(Options).bind(new(string), new(bool)) }

// bind sets the options to their defaults, and returns the flags that change them.
func (o *Options) bind(clientCAFile *string, showVersion *bool) *pflag.FlagSet {
	o.Settings = cluster.DefaultSettings()
	flags := pflag.NewFlagSet("tollgate-controller", pflag.ContinueOnError)
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "The kubeconfig `file` to use. Without it, the pod's service account is used.")
	flags.StringVar(&o.Settings.TollgateNamespace, "namespace", o.Settings.TollgateNamespace,
		"The namespace that holds Tollgate's Secret, ConfigMaps and Lease.")
	flags.StringVar(&o.WebhookAddress, "webhook-address", ":9443", "The `address` on which the admission webhooks listen.")
	flags.StringVar(&o.HealthAddress, "health-address", ":8081", "The `address` that serves /healthz and /readyz. "+
		"A replica is ready once it has complete caches, the webhook configuration and a trusted certificate.")
	flags.StringVar(&o.MetricsAddress, "metrics-address", ":8080", "The `address` that serves /metrics. 0 turns metrics off.")
	flags.BoolVar(&o.LeaderElect, "leader-elect", true, "Run the reconcilers in one replica at a time. Turn it off only with one replica.")
	flags.BoolVar(&o.ExternalCertificate, "external-certificate", false,
		"Serve the certificate that another program, such as cert-manager, keeps in the Secret. Write neither that nor the caBundle.")
	flags.StringVar(clientCAFile, "client-ca-file", "",
		"Answer only callers with a certificate from a CA in this PEM `file`, which is read at the start.")
	flags.StringArrayVar(&o.Clients.Names, "client-name", nil,
		"A common `name` that a caller's certificate may have. Repeatable. Without it, any name is accepted.")
	flags.BoolVar(&o.NodeWebhooks, "node-webhooks", true, "Serve the webhooks for nodes. "+
		"Without them, a new NoExecute taint does not wait until pods have their tolerations, and gates must be off.")
	flags.IntVarP(&o.Verbosity, "v", "v", 0, "Log verbosity.")
	flags.BoolVar(&o.Gates, "gates", true, "Apply NodeGates. Delete them before turning it off, or their taints stay.")
	flags.BoolVar(&o.Guards, "guards", true, "Apply TaintGuards. Delete them before turning it off, or their admission policies stay.")
	flags.BoolVar(&o.FailClosed, "fail-closed", false, "Apply the failClosed of policies. The default is that of --guards, "+
		"which needs the same rights. Take the field out of them before turning this off, or their admission policies stay.")
	flags.BoolVar(&o.Relocation, "relocation", false, "Apply Relocations, which evict pods. Turning it off undoes the moves in flight.")
	flags.BoolVar(&o.Wildcards, "wildcards", true, "Expand * in toleration keys. Turning it off removes nothing from pods or templates.")
	flags.DurationVar(&o.KeyMaxAge, "key-max-age", 90*24*time.Hour, "How long a taint key is remembered after it was last seen.")
	flags.Float64Var(&o.BackgroundRate, "background-rate", 20,
		"How many running `pods` a second are given known NoExecute keys, or their DaemonSet's new tolerations.")
	flags.StringSliceVar(&o.IgnoredAnnotations, "ignore-annotation", nil,
		"An annotation `key` that another webhook may change when Tollgate patches a pod. Repeatable, or comma-separated.")
	settings.AddKnownKeyFlag(flags, &o.KnownKeys)
	settings.AddFlags(flags, &o.Settings)
	flags.Lookup("pod-toleration-restriction").Usage += " Without this flag, the controller finds out when it starts."
	flags.BoolVar(showVersion, "version", false, "Print the version and exit.")
	return flags
}

// ParseOptions reads a command line. It returns pflag.ErrHelp after printing the help or the version.
func ParseOptions(args []string, help io.Writer) (Options, error) {
	var o Options
	clientCAFile, showVersion := new(string), new(bool)
	flags := o.bind(clientCAFile, showVersion)
	flags.SetOutput(help)
	flags.Usage = func() { fmt.Fprint(help, usage, flags.FlagUsages()) }
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, pflag.ErrHelp) {
			return o, err
		}
		return o, fmt.Errorf("%w; see --help", err)
	}
	if *showVersion {
		fmt.Fprintln(help, "tollgate-controller", version.Get())
		return o, pflag.ErrHelp
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))
	}
	if !flags.Changed("fail-closed") {
		o.FailClosed = o.Guards
	}
	if o.KeyMaxAge < time.Second || o.BackgroundRate <= 0 {
		return o, errors.New("--key-max-age must be at least 1s, and --background-rate above 0")
	}
	if o.Gates && !o.NodeWebhooks {
		return o, errors.New("gates need the node webhooks; pass --gates=false too")
	}
	if *clientCAFile != "" {
		var err error
		if o.Clients.CAs, err = cert.NewPool(*clientCAFile); err != nil {
			return o, fmt.Errorf("--client-ca-file: %w", err)
		}
	} else if len(o.Clients.Names) > 0 {
		return o, errors.New("--client-name needs --client-ca-file")
	}
	return o, nil
}
