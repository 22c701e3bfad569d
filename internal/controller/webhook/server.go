package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/replica"
	"tollgate.dev/tollgate/internal/controller/tolerations/protect"
)

// longestCall is the most that an API server waits for a webhook.
const longestCall = 30 * time.Second

// Server serves the webhooks. It opens its port only once the cache is complete: until then a call
// fails and the failure policy decides, which beats an answer from half the policies.
type Server struct {
	Address     string
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Clients     Clients
	// Nodes turns on the webhooks for nodes, one of which has side effects.
	Nodes bool
	Cache *cache.Cache
	// Live is asked only when a workload's template is about to get new keys, and about a node whose
	// pods are about to be protected.
	Live      client.Reader
	Metrics   *metrics.Metrics
	Protector *protect.Protector
	Deferrals *protect.Deferrals
	Replicas  *replica.Placer
	// Username is who the controller is to the API server.
	Username string

	running   sync.WaitGroup
	listening atomic.Bool
	// histories bounds the lists that one call can set off.
	histories slots
	rewrites  rewrites
}

// NeedLeaderElection is false: every replica answers.
func (*Server) NeedLeaderElection() bool { return false }

// Ready returns nil while the server answers.
func (s *Server) Ready() error {
	if !s.listening.Load() {
		return errors.New("the webhook is waiting for its caches")
	}
	return nil
}

// Start serves until the context ends, and then for as long as it takes to lose no call.
func (s *Server) Start(ctx context.Context) error {
	s.running.Add(1)
	defer s.running.Done()
	if !s.Cache.WaitForSync(ctx) {
		return nil
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", s.Address)
	if err != nil {
		return fmt.Errorf("opening --webhook-address: %w", err)
	}
	logger := log.FromContext(ctx).WithName("webhook")
	calls := &drainer{next: s.routes()}
	server := &http.Server{
		Handler:           calls,
		MaxHeaderBytes:    32 << 10,
		TLSConfig:         s.Clients.require(&tls.Config{GetCertificate: s.Certificate, MinVersion: tls.VersionTLS12}),
		ReadHeaderTimeout: longestCall,
		ReadTimeout:       longestCall,
		IdleTimeout:       4 * longestCall,
		BaseContext:       func(net.Listener) context.Context { return log.IntoContext(context.WithoutCancel(ctx), logger) },
		ErrorLog:          slog.NewLogLogger(logr.ToSlogHandler(logger), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.ServeTLS(listener, "", "") }()
	s.listening.Store(true)
	logger.Info("Serving", "address", listener.Addr().String())

	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
		s.listening.Store(false)
		calls.drain()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestCall)
		defer cancel()
		return server.Shutdown(grace)
	}
}

// Wait returns once a server that was started has stopped.
func (s *Server) Wait() { s.running.Wait() }

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	s.histories = make(slots, maxHistoryReads)
	large := make(slots, maxLargeReviews)
	complete := func(h handler) handler {
		h.metrics, h.large, h.logs = s.Metrics, large, &rate.Sometimes{First: 10, Interval: time.Second}
		return h
	}
	mux.Handle("POST /pods", complete(handler{name: "pods", admit: s.admitPod, unreadable: s.unreadPod}))
	mux.Handle("POST /workloads", complete(handler{name: "workloads", admit: s.admitWorkload, unreadable: s.uncheckedWorkload}))
	mux.Handle("POST /notices", complete(handler{name: "notices", admit: s.admitWithNotices}))
	callers := newCallers()
	mux.Handle("POST /replicas", callers.limit(complete(handler{name: "replicas", admit: s.admitReplica})))
	if s.Nodes {
		mux.Handle("POST /taints", callers.limit(complete(handler{name: "taints", admit: s.limitKeys(s.admitTaints)})))
		mux.Handle("POST /gates", complete(handler{name: "gates", admit: s.admitGated}))
	}
	return mux
}
