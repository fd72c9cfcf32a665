//go:build full

package rolling

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// outages knows which members are out from their own ports and Nodes, and not from planeguard. A member is out from
// the moment its etcd or API server stops listening or it is cordoned, until it is ready and uncordoned again.
type outages struct {
	mu sync.Mutex
	// out and withoutEtcd are as they are now.
	out, withoutEtcd sets.Set[string]
	// order has a member each time that it goes out.
	order                    []string
	mostOut, mostWithoutEtcd int
}

func watchOutages(t *testing.T) (stop func() *outages) {
	o := &outages{out: sets.New[string](), withoutEtcd: sets.New[string]()}
	ctx, cancel := context.WithCancel(t.Context())
	var loops sync.WaitGroup
	for _, node := range lab.Nodes {
		loops.Go(func() {
			for controller.Sleep(ctx, 200*time.Millisecond) {
				o.look(t, node)
			}
		})
	}
	stop = func() *outages { cancel(); loops.Wait(); return o }
	t.Cleanup(func() { stop() })
	return stop
}

func listens(node *kubeadm.Node, port string) bool {
	connection, err := net.DialTimeout("tcp", net.JoinHostPort(node.IP, port), time.Second)
	return err == nil && connection.Close() == nil
}

func (o *outages) look(t *testing.T, node *kubeadm.Node) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	hasEtcd := listens(node, "2379")
	isOut, isBack := !hasEtcd || !listens(node, "6443"), false
	if !isOut {
		seen, err := node.Kube.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		isOut = err == nil && seen.Spec.Unschedulable
		isBack = err == nil && !isOut && node.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.withoutEtcd.Delete(node.Name); !hasEtcd {
		o.withoutEtcd.Insert(node.Name)
	}
	switch wasOut := o.out.Has(node.Name); {
	case isOut && !wasOut:
		t.Logf("%s: %s is out", time.Now().Format(time.TimeOnly), node.Name)
		o.out.Insert(node.Name)
		o.order = append(o.order, node.Name)
	case isBack && wasOut:
		t.Logf("%s: %s is back", time.Now().Format(time.TimeOnly), node.Name)
		o.out.Delete(node.Name)
	}
	o.mostOut, o.mostWithoutEtcd = max(o.mostOut, len(o.out)), max(o.mostWithoutEtcd, len(o.withoutEtcd))
}
