package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

const confirmFor = 500 * time.Millisecond

// cleaner is the cleanup controller as a library, with the rights that the cloud controller manager's install grants.
type cleaner struct {
	*guest
	config  nodelifecycle.Config
	deps    nodelifecycle.Dependencies
	host    hostpod.Config
	schemes []string
	summary atomic.Pointer[nodelifecycle.Summary]
	stop    func()
	// afterAnswer and beforeRequest let a test act between two of the controller's steps.
	afterAnswer   func(context.Context, *corev1.Node)
	beforeRequest func(*http.Request)
}

// newCleaner has a live machine named "live", and quick timings.
func newCleaner(t *testing.T) *cleaner {
	t.Helper()
	t.Parallel()
	g := newGuest(t)
	c := &cleaner{guest: g, host: hostpod.Config{Namespace: g.name}, stop: func() {}, config: nodelifecycle.Config{
		Selector: labels.Set{guestapi.Label: g.name}.AsSelector(), BudgetNamespace: g.name, MaxDeletions: intstr.FromString("100%"),
		ConfirmFor: confirmFor, MinimumNodeAge: 10 * time.Millisecond, RecheckPeriod: 100 * time.Millisecond,
	}}
	// Each test has a budget of its own.
	rules, err := json.Marshal(c.config.NamespaceRules()[g.name])
	g.must(err)
	g.must(guestPlane.Apply(t.Context(), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %[1]q}}
{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "budget", "namespace": %[1]q}, "rules": %[2]s}
{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "budget", "namespace": %[1]q},
 "roleRef": {"kind": "Role", "name": "budget"}, "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "planeguard-node-cleanup"}]}`, g.name, rules)))
	cluster.Eventually(t, func() error {
		_, err := guestPlane.Kubectl(t.Context(), "auth", "can-i", "create", "configmaps", "-n", g.name, "--as=system:serviceaccount:kube-system:planeguard-node-cleanup")
		return err
	})
	g.addLive("live")
	t.Cleanup(func() { c.stop() })
	return c
}

var cleanupKubeconfig = sync.OnceValues(func() (string, error) {
	return guestPlane.KubeconfigFor(context.Background(), "kube-system", "planeguard-node-cleanup")
})

// start runs a new controller, in place of any that runs.
func (c *cleaner) start() {
	c.t.Helper()
	c.stop()
	kubeconfig, err := cleanupKubeconfig()
	c.must(err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	c.must(err)
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if c.beforeRequest != nil {
				c.beforeRequest(request)
			}
			return next.RoundTrip(request)
		})
	})
	provider, err := hostpod.New(c.host, c.hostClient)
	c.must(err)
	provider, err = provider.WithMatchByNameSchemes(c.schemes)
	c.must(err)

	deps := c.deps
	deps.Client = kubernetes.NewForConfigOrDie(config)
	factory := informers.NewSharedInformerFactoryWithOptions(deps.Client, 0, informers.WithTransform(nodelifecycle.Trim))
	deps.Nodes = factory.Core().V1().Nodes()
	deps.Provider = nodelifecycle.ProviderFunc(func(ctx context.Context, node *corev1.Node) (nodelifecycle.State, error) {
		state, err := provider.State(ctx, node)
		if c.afterAnswer != nil {
			c.afterAnswer(ctx, node)
		}
		return state, err
	})
	c.summary.Store(&nodelifecycle.Summary{})
	deps.OnStatus = func(summary nodelifecycle.Status) { c.summary.Store(&summary) }
	controller, err := nodelifecycle.New(c.config, deps)
	c.must(err)

	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	factory.Start(ctx.Done())
	running.Go(func() { controller.Run(ctx, 1) })
	c.stop = func() {
		cancel()
		running.Wait()
	}
}

// awaitReason waits until the summary gives the Node this reason, with all the words in its message.
func (c *cleaner) awaitReason(short string, reason nodelifecycle.Reason, words ...string) {
	c.t.Helper()
	cluster.Eventually(c.t, func() error {
		nodes := c.summary.Load().Nodes
		return cluster.Expect(slices.ContainsFunc(nodes, func(node nodelifecycle.NodeStatus) bool {
			return node.Name == c.full(short) && node.Reason == reason && cluster.HasAll(node.Message, words...)
		}), "want %s %s %q in %+v", short, reason, words, nodes)
	})
}

// requireWholeWindow requires that the Nodes are not as wanted until a whole window after the given time.
func (c *cleaner) requireWholeWindow(since time.Time, wanted string) {
	c.t.Helper()
	c.awaitNodes(wanted)
	c.must(cluster.Expect(time.Since(since) >= c.config.ConfirmFor, "deleted after %s", time.Since(since)))
}
