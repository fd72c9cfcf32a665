package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const confirmFor = 5 * time.Second

// guest is a cluster whose API server stands outside the faults. Its machines are pods of the lab that never start.
type guest struct {
	*soak
	plane *controlplane.ControlPlane
	host  *cluster.Cluster
	// unready Nodes have live machines, so only the host's word keeps them.
	unready []string
	born    int
}

func (s *soak) startGuest(t *testing.T) *guest {
	plane, err := controlplane.Start(t.Context(), "--bind-address=0.0.0.0") // Of the sandbox's network.
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	plane.ControllerManager.Kill() // The Nodes keep the conditions that they are given.
	require.NoError(t, plane.Install(t.Context(), s.Planeguard, "guest-account"))
	path, err := plane.KubeconfigFor(t.Context(), metav1.NamespaceSystem, "planeguard-host")
	require.NoError(t, err)
	config := clientcmd.GetConfigFromFileOrDie(path)
	require.NoError(t, clientcmdapi.FlattenConfig(config))
	for _, server := range config.Clusters {
		server.Server, server.TLSServerName = strings.Replace(server.Server, "127.0.0.1", kubeadm.SwitchIP, 1), "kubernetes"
	}
	kubeconfig, err := clientcmd.Write(*config)
	require.NoError(t, err)

	g := &guest{soak: s, plane: plane, host: s.client()}
	require.NoError(t, g.host.Apply(t.Context(), `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "`+s.namespace()+`"}}`))
	cluster.Eventually(t, func() error { return g.addMachine("ready", corev1.ConditionTrue) })
	resource := s.lab.Nodes[0].Guest(t, s.namespace(), "soak")
	resource.SetKubeconfig(string(kubeconfig))
	resource.Set(resource.SecretRef(), fmt.Sprintf("nodeCleanup: {matchByName: true, confirmFor: %s, minimumNodeAge: 1s, maxDeletions: 20, budgetPeriod: 1m}", confirmFor))
	resource.AwaitCondition(v1alpha1.GuestReachable, metav1.ConditionTrue)
	return g
}

func (g *guest) addMachine(name string, ready corev1.ConditionStatus) error {
	meta := metav1.ObjectMeta{Name: name}
	_, err := g.host.Kube.CoreV1().Pods(g.namespace()).Create(g.lifetime, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "machine", Image: kubeadm.Image}}, SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/never"}},
	}}, metav1.CreateOptions{})
	if unless(apierrors.IsAlreadyExists, err) == nil {
		_, err = g.plane.Kube.CoreV1().Nodes().Create(g.lifetime, &corev1.Node{
			ObjectMeta: meta, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
		}, metav1.CreateOptions{})
	}
	return err
}

// replaceMachines adds a machine, and kills one of those that have been there a while.
func (g *guest) replaceMachines(ctx context.Context, random *rand.Rand) {
	g.born++
	name := fmt.Sprint("machine", g.born)
	if !g.keepTrying(ctx, "add a machine", func() error { return g.addMachine(name, corev1.ConditionUnknown) }) {
		return
	}
	if g.unready = append(g.unready, name); len(g.unready) < 4 || !pause(ctx, random, 5, 30) {
		return
	}
	i, began := random.IntN(len(g.unready)), time.Now()
	g.keepTrying(g.lifetime, "kill a machine", func() error {
		return unless(apierrors.IsNotFound, g.host.Kube.CoreV1().Pods(g.namespace()).Delete(g.lifetime, g.unready[i], metav1.DeleteOptions{}))
	})
	g.record(MachineKilled, g.unready[i], began, time.Now(), "")
	g.unready = append(g.unready[:i], g.unready[i+1:]...)
}

func (g *guest) watchNodes(ctx context.Context) {
	_, _, events, _ := watchtools.NewIndexerInformerWatcher(cache.NewListWatchFromClient(g.plane.Kube.CoreV1().RESTClient(), "nodes", "", fields.Everything()), &corev1.Node{})
	defer events.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-events.ResultChan():
			if event.Type == watch.Deleted {
				g.record(NodeRemoved, event.Object.(*corev1.Node).Name, time.Now(), time.Now(), "")
			}
		}
	}
}

func (g *guest) deadAreGone() (err error) {
	g.update(func(h *History) {
		left := len(h.of(MachineKilled)) - len(h.of(NodeRemoved))
		err = cluster.Expect(left <= 0, "%d are left", left)
	})
	return err
}
