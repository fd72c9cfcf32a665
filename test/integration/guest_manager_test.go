package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

const (
	pollPeriod   = 200 * time.Millisecond
	quickCleanup = "nodeCleanup: {confirmFor: 1s, minimumNodeAge: 1s, maxDeletions: 100%}"
)

// manager is the guest controller as a library, for one namespace, with the operator's rights.
type manager struct {
	*guest
	stop func()

	mu sync.Mutex
	// writes and watches are its requests to the host, each as "METHOD path".
	writes  []string
	watches []watchRequest
}

type watchRequest struct {
	path string
	ctx  context.Context
}

func startManager(t *testing.T) *manager {
	t.Helper()
	m := &manager{guest: newGuest(t), stop: func() {}}
	t.Cleanup(func() { m.stop() })
	m.start()
	return m
}

// start runs a new controller, in place of any that runs.
func (m *manager) start() {
	m.t.Helper()
	m.stop()
	config := rest.CopyConfig(operatorConfig)
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			m.mu.Lock()
			if r.Method != http.MethodGet {
				m.writes = append(m.writes, r.Method+" "+r.URL.Path)
			} else if r.URL.Query().Get("watch") == "true" {
				m.watches = append(m.watches, watchRequest{path: r.URL.Path, ctx: r.Context()})
			}
			m.mu.Unlock()
			return next.RoundTrip(r)
		})
	})
	host, client := kubernetes.NewForConfigOrDie(config), versioned.NewForConfigOrDie(config)
	informers := externalversions.NewSharedInformerFactoryWithOptions(client, 0, externalversions.WithNamespace(m.name))
	controller, err := guestcluster.New(guestcluster.Config{PollPeriod: pollPeriod}, guestcluster.Dependencies{
		Client: host, GuestClient: client, Dynamic: dynamic.NewForConfigOrDie(config), Guests: informers.Planeguard().V1alpha1().GuestClusters(),
		Recorder: events.NewInMemoryRecorder("test", clock.RealClock{}),
		Provider: func(guest *v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
			return hostpod.New(hostpod.Config{Namespace: guest.Namespace}, host)
		},
	})
	m.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	informers.Start(ctx.Done())
	running.Go(func() { controller.Run(ctx, 1) })
	m.stop = func() {
		cancel()
		running.Wait()
	}
}

func (m *manager) cluster(name string) cluster.Guest { return plane.Guest(m.t, m.name, name) }

// host runs kubectl in the manager's namespace.
func (m *manager) host(command string) string {
	m.t.Helper()
	out, err := plane.Kubectl(m.t.Context(), append(strings.Fields(command), "-n", m.name)...)
	m.must(err)
	return out
}

func (m *manager) written() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writes[:len(m.writes):len(m.writes)]
}

func (m *manager) awaitWatching(resource string, wanted bool) {
	m.t.Helper()
	cluster.Eventually(m.t, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		open := false
		for _, w := range m.watches {
			open = open || strings.HasSuffix(w.path, "/"+resource) && w.ctx.Err() == nil
		}
		return cluster.Expect(open == wanted, "watching %s: %t", resource, open)
	})
}

// serve returns an API server that shows this test's Nodes. Its budget is apart from other tests', so it forwards
// as an administrator; TestAGuestFromBeginningToEnd has the account that we ship.
func (g *guest) serve() *guestapi.Server {
	g.t.Helper()
	g.must(guestPlane.Apply(g.t.Context(), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q}}`, g.name)))
	return guestapi.Serve(g.t, guestPlane.Config, g.name)
}

func awaitWatches(t *testing.T, server *guestapi.Server, token string, count int) {
	t.Helper()
	cluster.Eventually(t, func() error {
		return cluster.Expect(server.Traffic(token).OpenWatches == count, "token %s has %+v, want %d watches", token, server.Traffic(token), count)
	})
}
