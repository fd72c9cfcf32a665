// Package standin stands in for the kubelets of a control plane that has no machines. It runs no containers but
// the member agent's, and really sends each pod's readiness probes, to operands that really listen on the node's own loopback address.
package standin

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	tick        = 50 * time.Millisecond
	leasePeriod = 10 * time.Second
	byNode      = "node"
)

// Machines makes nodes for one cluster.
type Machines struct {
	// Certificate, if set, is what the stand-in API servers present. With the real one's, the agents trust them.
	Certificate []tls.Certificate

	client kubernetes.Interface
	pods   cache.Indexer
	// subnet is random, so that two runs on one machine do not want the same addresses.
	subnet int
	count  atomic.Int32
	agents atomic.Pointer[agentRunner]
	route  atomic.Pointer[webhookRoute]
}

// New watches the cluster's pods until the context ends.
func New(ctx context.Context, client kubernetes.Interface) (*Machines, error) {
	factory := informers.NewSharedInformerFactory(client, 0)
	informer := factory.Core().V1().Pods().Informer()
	if err := informer.AddIndexers(cache.Indexers{byNode: func(item any) ([]string, error) {
		return []string{item.(*corev1.Pod).Spec.NodeName}, nil
	}}); err != nil {
		return nil, err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	m := &Machines{client: client, pods: informer.GetIndexer(), subnet: 2 + rand.IntN(250)}
	m.RunAPIServerOn(nil)
	return m, nil
}

func (m *Machines) ip(index int) string {
	return fmt.Sprintf("127.%d.%d.%d", m.subnet, index/250, 1+index%250)
}

// Node is a machine with a kubelet.
type Node struct {
	Name string
	IP   string
	// Etcd is nil until RunEtcd.
	Etcd *Etcd

	machines             *Machines
	silent, agentCrashed atomic.Bool
	agentAddress         atomic.Pointer[string]
	stop                 context.CancelFunc
	running              sync.WaitGroup
	operands             []*Operand
}

// AddNode registers a Ready Node. Its kubelet runs until the context ends or Stop is called.
func (m *Machines) AddNode(ctx context.Context, name string, labels map[string]string) (*Node, error) {
	index := int(m.count.Add(1))
	n := &Node{Name: name, IP: m.ip(index), machines: m}
	if _, err := m.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.IP}}},
	}, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	if err := n.SetReady(ctx, true); err != nil {
		return nil, err
	}
	ctx, n.stop = context.WithCancel(ctx)
	n.running.Go(func() { n.runPods(ctx) })
	n.running.Go(func() { n.renewLease(ctx) })
	return n, nil
}

// SetReady posts the Node's Ready condition, with a new heartbeat.
func (n *Node) SetReady(ctx context.Context, ready bool) error {
	now := time.Now().UTC().Format(time.RFC3339)
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q,"lastHeartbeatTime":%q,"message":"%d"}]}}`, status(ready), now, rand.Int())
	_, err := n.machines.client.CoreV1().Nodes().Patch(ctx, n.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// Silence makes the kubelet stop or resume reporting, as when it loses its API server.
func (n *Node) Silence(silent bool) { n.silent.Store(silent) }

// Stop ends the kubelet and the operands, and leaves the Node's objects as they are.
func (n *Node) Stop() {
	n.stop()
	n.running.Wait()
	for _, operand := range n.operands {
		operand.Stop()
	}
	if n.Etcd != nil {
		n.Etcd.Kill()
	}
}

func (n *Node) renewLease(ctx context.Context) {
	leases := n.machines.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for {
		if !n.silent.Load() {
			// An update creates a missing Lease. One that fails is made up for by the next.
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}
			if existing, err := leases.Get(ctx, n.Name, metav1.GetOptions{}); err == nil {
				lease = existing
			}
			lease.Spec.RenewTime = new(metav1.NowMicro())
			_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(leasePeriod):
		}
	}
}

func status(isTrue bool) corev1.ConditionStatus {
	if isTrue {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

// Reboot gives the Node a new boot ID, and does nothing else.
func (n *Node) Reboot(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"status":{"nodeInfo":{"bootID":"%d"}}}`, rand.Int())
	_, err := n.machines.client.CoreV1().Nodes().Patch(ctx, n.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
