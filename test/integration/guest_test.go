package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

// guestPlane is a second control plane, whose Nodes are pods of the first.
var guestPlane *controlplane.ControlPlane

var startGuestPlane = sync.OnceValue(func() (err error) {
	ctx := context.Background()
	if guestPlane, err = controlplane.Start(ctx); err != nil {
		return err
	}
	// The tests set each Node's readiness themselves.
	guestPlane.ControllerManager.Kill()
	return errors.Join(guestPlane.InstallOpenShiftCRDs(ctx, cluster.KubeSchedulerCRD),
		guestPlane.Install(ctx, planeguard, "cloud-controller-manager", "--image", oldImage))
})

// guest is one test's share of both: a host namespace, and the guest's Nodes that carry its name.
type guest struct {
	t    *testing.T
	name string
	// hostKubeconfig has the rights that cloud-host grants, and hostClient has them through a proxy that can fail.
	hostKubeconfig string
	hostClient     kubernetes.Interface
	hostFault      atomic.Pointer[http.HandlerFunc]
}

func newGuest(t *testing.T) *guest {
	t.Helper()
	require.NoError(t, startGuestPlane())
	g := &guest{t: t, name: newNamespace(t)}
	require.NoError(t, plane.Install(t.Context(), planeguard, "cloud-host", "--namespace", g.name))
	var err error
	g.hostKubeconfig, err = plane.KubeconfigFor(t.Context(), g.name, "planeguard-hostpod")
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", g.hostKubeconfig)
	require.NoError(t, err)

	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := g.hostFault.Load(); fault != nil {
			(*fault)(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	g.hostClient = kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
	// RBAC takes a moment to reach the authorizer.
	cluster.Eventually(t, func() error {
		_, podErr := g.hostClient.CoreV1().Pods(g.name).Get(t.Context(), "none", metav1.GetOptions{})
		_, nodeErr := g.hostClient.CoreV1().Nodes().Get(t.Context(), "none", metav1.GetOptions{})
		_, err := plane.Kube.CoreV1().ServiceAccounts(g.name).Get(t.Context(), "default", metav1.GetOptions{})
		return errors.Join(err, cluster.Expect(apierrors.IsNotFound(podErr) && apierrors.IsNotFound(nodeErr), "%v, %v", podErr, nodeErr))
	})
	return g
}

// full returns the name of a machine's pod and Node.
func (g *guest) full(short string) string { return g.name + "-" + short }

func (g *guest) must(err error) {
	g.t.Helper()
	require.NoError(g.t, err)
}

func (g *guest) kubectl(command string) string {
	g.t.Helper()
	out, err := guestPlane.Kubectl(g.t.Context(), strings.Fields(command)...)
	g.must(err)
	return out
}

// addPod makes a Pending pod on the host.
func (g *guest) addPod(short, hostNode string) {
	g.t.Helper()
	_, err := plane.Kube.CoreV1().Pods(g.name).Create(g.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: g.full(short)},
		Spec:       corev1.PodSpec{NodeName: hostNode, Containers: []corev1.Container{{Name: "machine", Image: oldImage}}},
	}, metav1.CreateOptions{})
	g.must(err)
}

func (g *guest) setPodStatus(short, status string) {
	g.t.Helper()
	_, err := plane.Kube.CoreV1().Pods(g.name).Patch(g.t.Context(), g.full(short), types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status")
	g.must(err)
}

func (g *guest) removePod(short string) {
	g.t.Helper()
	g.must(plane.Kube.CoreV1().Pods(g.name).Delete(g.t.Context(), g.full(short), *metav1.NewDeleteOptions(0)))
}

func (g *guest) setStatefulSet(short string, start, replicas int) {
	g.t.Helper()
	g.must(plane.Apply(g.t.Context(), fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": %q, "namespace": %q}, "spec": {
		"replicas": %d, "ordinals": {"start": %d}, "selector": {"matchLabels": {"a": "b"}},
		"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "machine", "image": "machine"}]}}}}`, g.full(short), g.name, replicas, start)))
}

func (g *guest) nodeFor(short string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: g.full(short), Labels: map[string]string{guestapi.Label: g.name}},
		Spec:       corev1.NodeSpec{ProviderID: "hostpod://" + g.name + "/" + g.full(short)},
	}
}

// addNode registers a Node in the guest. With an empty status it has no Ready condition yet.
func (g *guest) addNode(short string, ready corev1.ConditionStatus, changes ...func(*corev1.Node)) *corev1.Node {
	g.t.Helper()
	node := g.nodeFor(short)
	if ready != "" {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
	}
	for _, change := range changes {
		change(node)
	}
	node, err := guestPlane.Kube.CoreV1().Nodes().Create(g.t.Context(), node, metav1.CreateOptions{})
	g.must(err)
	return node
}

func withoutID(node *corev1.Node) { node.Spec.ProviderID = "" }

// addLive adds machines whose pod exists and whose Node is Ready.
func (g *guest) addLive(shorts ...string) {
	g.t.Helper()
	for _, short := range shorts {
		g.addPod(short, "")
		g.addNode(short, corev1.ConditionTrue)
	}
}

// addDead adds Nodes that are lost, and have no pod.
func (g *guest) addDead(shorts ...string) {
	g.t.Helper()
	for _, short := range shorts {
		g.addNode(short, corev1.ConditionUnknown)
	}
}

func (g *guest) setReady(short string, ready corev1.ConditionStatus) {
	g.t.Helper()
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`, ready, time.Now().UTC().Format(time.RFC3339))
	_, err := guestPlane.Kube.CoreV1().Nodes().PatchStatus(g.t.Context(), g.full(short), patch)
	g.must(err)
}

// renewLease renews it once, on a clock that is a day behind.
func (g *guest) renewLease(short string, seconds int32) error {
	leases := guestPlane.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease, err := leases.Get(g.t.Context(), g.full(short), metav1.GetOptions{})
	if err != nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: g.full(short)}} // An update creates it.
	}
	lease.Spec = coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: time.Now().Add(-24 * time.Hour)}, LeaseDurationSeconds: &seconds}
	_, err = leases.Update(g.t.Context(), lease, metav1.UpdateOptions{})
	return err
}

// nodes returns the short names of the guest's Nodes, in order.
func (g *guest) nodes() (shorts []string) {
	g.t.Helper()
	list, err := guestPlane.Kube.CoreV1().Nodes().List(g.t.Context(), metav1.ListOptions{LabelSelector: guestapi.Label + "=" + g.name})
	g.must(err)
	for _, node := range list.Items {
		shorts = append(shorts, strings.TrimPrefix(node.Name, g.full("")))
	}
	return shorts
}

func (g *guest) nodesAre(wanted string) error {
	got := strings.Join(g.nodes(), " ")
	return cluster.Expect(got == wanted, "the Nodes are %q, want %q", got, wanted)
}

func (g *guest) awaitNodes(wanted string) {
	g.t.Helper()
	cluster.Eventually(g.t, func() error { return g.nodesAre(wanted) })
}

// requireKept waits for several confirmation windows.
func (g *guest) requireKept(wanted string) {
	g.t.Helper()
	cluster.Consistently(g.t, 3*confirmFor, func() error { return g.nodesAre(wanted) })
}

func (g *guest) awaitEvent(short, reason string) {
	g.t.Helper()
	cluster.Eventually(g.t, func() error {
		events, err := guestPlane.Kube.CoreV1().Events(metav1.NamespaceDefault).List(g.t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,involvedObject.name=" + g.full(short) + ",reason=" + reason})
		return errors.Join(err, cluster.Expect(err != nil || len(events.Items) > 0, "Node %s has no event %s", short, reason))
	})
}

func (g *guest) awaitTaints(short, wanted string) {
	g.t.Helper()
	cluster.Eventually(g.t, func() error {
		node, err := guestPlane.Kube.CoreV1().Nodes().Get(g.t.Context(), g.full(short), metav1.GetOptions{})
		if err != nil {
			return err
		}
		var keys []string
		for _, taint := range node.Spec.Taints {
			if taint.Key != corev1.TaintNodeNotReady { // Admission gives it to every new Node.
				keys = append(keys, taint.Key)
			}
		}
		return cluster.Expect(strings.Join(keys, " ") == wanted, "the taints are %q, want %q", keys, wanted)
	})
}
