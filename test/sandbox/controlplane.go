package sandbox

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The components' clients are all but unthrottled, so that tests can make pods by the thousand.
const (
	clientQPS   = 1000
	clientBurst = 2000
)

const (
	apiServerName         = "kube-apiserver"
	controllerManagerName = "kube-controller-manager"
)

// ServiceCIDR holds the addresses of Services. The first is that of the API server's.
const (
	ServiceCIDR         = "10.96.0.0/16"
	kubernetesServiceIP = "10.96.0.1"
)

//go:embed kwok.yaml
var kwokConfig []byte

func (s *Sandbox) startControlPlane(ctx context.Context) (err error) {
	if s.binaries, err = s.options.Checkout.Obtain(ctx, "control-plane", s.options.Progress); err != nil {
		return err
	}
	var etcdPeer, apiServer port
	if err := s.ports.pick(&s.etcd, &etcdPeer, &apiServer); err != nil {
		return err
	}
	s.server = "https://" + net.JoinHostPort(s.apiServerIP(), apiServer.String())
	if err := s.writeCredentials(); err != nil {
		return err
	}
	if s.clientset, err = kubernetes.NewForConfig(s.Config()); err != nil {
		return err
	}

	s.say("starting etcd and kube-apiserver (%s)", filepath.Base(s.binaries))
	if err := s.startEtcd(ctx, s.etcd, etcdPeer); err != nil {
		return err
	}
	if err := s.startAPIServer(ctx, apiServer, s.etcd); err != nil {
		return err
	}
	if s.options.APIServerOnly {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		return s.await(ctx, nil, "the default namespace", func(ctx context.Context) error {
			_, err := s.clientset.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Create(ctx, account, metav1.CreateOptions{})
			return err
		})
	}
	if s.options.RealNodes == nil {
		s.say("starting kwok")
		if err := s.startKWOK(ctx); err != nil {
			return err
		}
	}
	s.say("starting kube-scheduler and kube-controller-manager")
	scheduler, ready, err := s.startScheduler(Scheduler{Name: "default-scheduler"})
	if err != nil {
		return err
	}
	if err := s.adopt(ctx, scheduler, ready); err != nil {
		return err
	}
	return s.startControllerManager(ctx)
}

// runComponent starts a program without which the sandbox is of no use.
func (s *Sandbox) runComponent(ctx context.Context, program string, ready readiness, args ...string) error {
	p, err := s.run(program, filepath.Join(s.binaries, program), args...)
	if err != nil {
		return err
	}
	return s.adopt(ctx, p, ready)
}

// kubernetesFlags are those that all three Kubernetes servers take.
func (s *Sandbox) kubernetesFlags(secure port) []string {
	return []string{
		"--bind-address=" + loopback,
		"--secure-port=" + secure.String(),
		"--tls-cert-file=" + s.state.private(servingCertFile),
		"--tls-private-key-file=" + s.state.private(servingKeyFile),
		"--feature-gates=" + s.options.FeatureGates,
	}
}

func (s *Sandbox) startEtcd(ctx context.Context, client, peer port) error {
	clientURL, peerURL := "http://"+client.address(), "http://"+peer.address()
	return s.runComponent(ctx, "etcd", s.healthy(clientURL+"/health"),
		"--data-dir="+s.state.private("etcd"),
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync",
		"--log-level=warn",
	)
}

// AdmissionPlugins lists the plugins that the API server runs beside its default ones. The variable
// SANDBOX_ADMISSION_PLUGINS adds to them, as A,B.
func AdmissionPlugins() []string {
	return strings.Fields(strings.ReplaceAll("NodeRestriction,"+os.Getenv("SANDBOX_ADMISSION_PLUGINS"), ",", " "))
}

func (s *Sandbox) apiServerIP() string {
	if nodes := s.options.RealNodes; nodes != nil {
		return nodes.APIServerIP
	}
	return loopback
}

func (s *Sandbox) startAPIServer(ctx context.Context, secure, etcd port) error {
	if err := s.writeAdmissionConfig(); err != nil {
		return err
	}
	flags := append(s.kubernetesFlags(secure), "--admission-control-config-file="+s.state.private(admissionConfigFile))
	if s.options.RealNodes == nil {
		flags = append(flags, "--endpoint-reconciler-type=none") // an Endpoints object may not hold a loopback address
	} else {
		flags = append(flags, "--bind-address="+s.apiServerIP(), "--kubelet-preferred-address-types=InternalIP")
	}
	return s.runComponent(ctx, apiServerName, s.healthy(s.server+"/readyz"), append(flags,
		"--etcd-servers=http://"+etcd.address(),
		"--advertise-address="+s.apiServerIP(),
		"--runtime-config="+s.options.RuntimeConfig,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins="+strings.Join(AdmissionPlugins(), ","),
		"--token-auth-file="+s.state.private(tokensFile),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+s.state.private(serviceAccountKeyFile),
		"--service-account-signing-key-file="+s.state.private(serviceAccountKeyFile),
		"--service-cluster-ip-range="+ServiceCIDR,
		"--allow-privileged", // as on real clusters, whose DaemonSets need it
	)...)
}

func (s *Sandbox) startKWOK(ctx context.Context) error {
	config := s.state.private("kwok.yaml")
	if err := os.WriteFile(config, kwokConfig, 0o600); err != nil {
		return err
	}
	return s.runComponent(ctx, "kwok", nil,
		"--kubeconfig="+s.Kubeconfig(),
		"--config="+config,
		"--manage-all-nodes", // any selector, even a negative one, would miss a node without labels
		"--disregard-status-with-label-selector="+NoKubeletLabel+"=true",
		"--node-lease-duration-seconds=40",
	)
}

func (s *Sandbox) startControllerManager(ctx context.Context, extraFlags ...string) error {
	var secure port
	if err := s.ports.pick(&secure); err != nil {
		return err
	}
	flags := append(s.kubernetesFlags(secure), extraFlags...)
	if nodes := s.options.RealNodes; nodes != nil {
		flags = append(flags, "--node-monitor-grace-period="+nodes.MonitorGracePeriod.String())
	}
	// The default set of controllers includes node lifecycle and taint eviction.
	return s.runComponent(ctx, controllerManagerName, s.awaitDefaultAccount, append(flags,
		"--kubeconfig="+s.kubeconfigOf(controllerManagerUser),
		"--leader-elect=false",
		"--controllers="+cmp.Or(s.options.Controllers, "*"),
		"--use-service-account-credentials",
		"--service-account-private-key-file="+s.state.private(serviceAccountKeyFile),
		"--root-ca-file="+s.state.private(servingCertFile),
		"--flex-volume-plugin-dir="+s.state.private("volume-plugins"), // the default is made under /usr
		fmt.Sprint("--kube-api-qps=", clientQPS),
		fmt.Sprint("--kube-api-burst=", clientBurst),
	)...)
}

// awaitDefaultAccount waits for the account without which the API server refuses pods.
func (s *Sandbox) awaitDefaultAccount(ctx context.Context, p *process) error {
	return s.await(ctx, p, "the default service account", func(ctx context.Context) error {
		_, err := s.clientset.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (s *Sandbox) healthy(url string) readiness {
	return func(ctx context.Context, p *process) error { return s.awaitHealthy(ctx, p, url) }
}

// awaitHealthy waits until url, which needs no credentials, answers 200.
func (s *Sandbox) awaitHealthy(ctx context.Context, p *process, url string) error {
	client, err := rest.HTTPClientFor(rest.AnonymousClientConfig(s.Config()))
	if err != nil {
		return err
	}
	return s.await(ctx, p, p.name+" to be ready", func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s: %s", url, response.Status, body)
		}
		return err
	})
}
