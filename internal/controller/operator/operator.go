// Package operator assembles tollgate-controller from the cache, the webhooks and the reconcilers.
package operator

import (
	"context"
	"errors"
	"math"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"k8s.io/utils/clock"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/configmap"
	"tollgate.dev/tollgate/internal/controller/keys"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/reconcilers/relocation"
	"tollgate.dev/tollgate/internal/controller/replica"
	"tollgate.dev/tollgate/internal/controller/tolerations/daemonset"
	"tollgate.dev/tollgate/internal/controller/tolerations/protect"
	"tollgate.dev/tollgate/internal/controller/webhook"
	"tollgate.dev/tollgate/internal/controller/webhook/certificate"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// The names that the install manifests grant rights on.
const (
	controllerName       = "tollgate-controller"
	secretName           = "tollgate-webhook-tls" //nolint:gosec // A name, not a credential.
	webhookConfiguration = "tollgate"
)

// runManager runs the webhooks and the reconcilers until the context ends or the lease is lost.
func runManager(ctx context.Context, o Options, api *apiServer, health *probes) error {
	mgr, err := newManager(o, api)
	if err != nil {
		return err
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	// Each manager has its own registry, so that a replica that loses the lease stops reporting a leader's metrics.
	registry := prometheus.NewRegistry()
	instruments := metrics.New(registry)
	runtimemetrics.Registry.MustRegister(registry)
	defer runtimemetrics.Registry.Unregister(registry)
	clusterCache, err := cache.New(ctx, cache.Options{
		Cache:     mgr.GetCache(),
		Live:      mgr.GetAPIReader(),
		Dynamic:   dynamicClient,
		Metrics:   instruments,
		Settings:  o.Settings,
		Wildcards: o.Wildcards,
		KnownKeys: o.KnownKeys,
		Gates:     o.Gates,
		Guards:    o.Guards,

		Writer:         mgr.GetClient(),
		ServiceAccount: client.ObjectKey{Namespace: o.Settings.TollgateNamespace, Name: controllerName},
	})
	if err != nil {
		return err
	}
	ownConfigMap := func(name string) configmap.ConfigMap {
		key := client.ObjectKey{Namespace: o.Settings.TollgateNamespace, Name: name}
		return configmap.ConfigMap{Key: key, Live: mgr.GetAPIReader(), Writer: mgr.GetClient()}
	}
	protector := &protect.Protector{
		Client:     mgr.GetClient(),
		Live:       mgr.GetAPIReader(),
		Cache:      clusterCache,
		DaemonSets: daemonset.NewUpdater(mgr.GetClient(), mgr.GetAPIReader()),
		Metrics:    instruments,
		Events:     mgr.GetEventRecorder(controllerName),

		IgnoredAnnotations: o.IgnoredAnnotations,
	}
	if o.Wildcards {
		protector.Persister = &keys.Persister{
			Tracker: clusterCache.Keys(),
			Store:   ownConfigMap(wildcard.KeysConfigMap),
			MaxAge:  o.KeyMaxAge,
			Partial: clusterCache.LacksKeys,
			Synced:  clusterCache.WaitForSync,
			Changes: clusterCache.Changes(),
		}
		if err := mgr.Add(protector.Persister); err != nil {
			return err
		}
	}
	certificates := certificate.New(api.clientset, certificate.Options{
		Namespace:            o.Settings.TollgateNamespace,
		SecretName:           secretName,
		WebhookConfiguration: webhookConfiguration,
		External:             o.ExternalCertificate,
	})
	replicas := &replica.Placer{
		Namespace: o.Settings.TollgateNamespace, Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Cache: clusterCache,
	}
	server := &webhook.Server{
		Address:     o.WebhookAddress,
		Certificate: certificates.GetCertificate,
		Clients:     o.Clients,
		Nodes:       o.NodeWebhooks,
		Cache:       clusterCache,
		Metrics:     instruments,
		Live:        mgr.GetAPIReader(),
		Protector:   protector,
		Deferrals:   &protect.Deferrals{Shared: ownConfigMap(protect.DeferralsConfigMap)},
		Replicas:    replicas,
		Username:    api.username,
	}
	health.serving.Store(&serving{certificates, server})
	defer health.serving.Store(nil)

	err = errors.Join(
		mgr.Add(clusterCache),
		mgr.Add(certificates),
		mgr.Add(server),
		mgr.Add(replicas),
		addReconcilers(mgr, o, relocation.Clients{Typed: api.clientset, Dynamic: dynamicClient}, protector.DaemonSets, reconciler.Env{
			Client:  mgr.GetClient(),
			Live:    mgr.GetAPIReader(),
			Cache:   clusterCache,
			Events:  mgr.GetEventRecorder(controllerName),
			Metrics: instruments,
			Clock:   clock.RealClock{},

			IgnoredAnnotations: o.IgnoredAnnotations,
			FailClosed:         o.FailClosed,
		}),
	)
	if err != nil {
		return err
	}
	// A manager that has lost its lease returns without waiting for the server, and the next one needs the port.
	defer server.Wait()
	return mgr.Start(ctx)
}

func newManager(o Options, api *apiServer) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return manager.New(api.config, manager.Options{
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return api.mapper, nil },
		// The reconcilers wait for their caches however long that takes, and are set up again after a lost lease.
		Controller: config.Controller{CacheSyncTimeout: math.MaxInt64, SkipNameValidation: new(true)},

		Scheme:                        scheme,
		Cache:                         cache.InformerOptions(o.Settings.TollgateNamespace),
		Client:                        client.Options{FieldOwner: controllerName},
		Metrics:                       metricsserver.Options{BindAddress: "0"},
		LeaderElection:                o.LeaderElect,
		LeaderElectionID:              controllerName,
		LeaderElectionNamespace:       o.Settings.TollgateNamespace,
		LeaderElectionReleaseOnCancel: true,
		LeaderElectionLabels:          map[string]string{"app.kubernetes.io/name": "tollgate"},
	})
}
