package kubeadm

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

type fault struct {
	measure string
	victim  func(*kubeadm.Lab, context.Context) (*kubeadm.Node, error)
	// component is what dies; none means a power cut.
	component string
}

func BenchmarkBlindWindow(b *testing.B) {
	inUse, leader := (*kubeadm.Lab).ServerInUse, (*kubeadm.Lab).Leader
	var rows []figures.Row
	b.Run("KubeletReports", func(b *testing.B) {
		// With no probe of its own, so that the operator too has only the kubelet's word.
		install(b, preset, `{name: kubelet-only, namespace: kube-system, operands: [{name: scheduler, probe: {host: Loopback, port: 10259, path: /readyz}}]}`)
		startPeer(b, "kube-scheduler", "10259")
		rows = append(rows, measure(b, fault{"Operand dies, its kubelet can report it", leader, "kube-scheduler"}, "kubelet-only", true))
	})
	b.Run("KubeletCannot", func(b *testing.B) {
		install(b, preset)
		startPeer(b, "kube-apiserver", "6443")
		rows = append(rows,
			measure(b, fault{"API server in use dies", inUse, "kube-apiserver"}, "control-plane", true),
			measure(b, fault{"Power cut at the API server in use", inUse, ""}, "control-plane", true))
	})
	b.Run("OursAlone", func(b *testing.B) {
		install(b, preset)
		rows = append(rows,
			measure(b, fault{"etcd dies under the API server in use", inUse, "etcd"}, "control-plane", false),
			measure(b, fault{"etcd dies on a member that does not lead it", etcdFollower, "etcd"}, "control-plane", false),
			measure(b, fault{"API server dies on the leader's node", leader, "kube-apiserver"}, "control-plane", false),
			measure(b, fault{"Power cut at the leader's node", leader, ""}, "control-plane", false))
	})
	figures.Print("library-go", rows...)
}

// etcdFollower returns a node whose etcd can die with no election, during which nothing could be written.
func etcdFollower(lab *kubeadm.Lab, ctx context.Context) (*kubeadm.Node, error) { //nolint:revive // Shaped like a method.
	out, err := lab.Nodes[0].Kubectl(ctx, "get", "planeguard", "cluster", "-o", "jsonpath={.status.guards[0].etcd.members[?(@.leader)].node}")
	if err != nil {
		return nil, err
	}
	followers := lab.Others(lab.Node(out))
	return followers[rand.N(len(followers))], nil
}

// measure times one and the same fault for our guard and, if asked, the peer's.
func measure(b *testing.B, f fault, ours string, withPeer bool) figures.Row {
	row := figures.Row{Measure: f.measure + ": seconds until other drains are refused"}
	guards := []string{ours}
	if withPeer {
		guards = append(guards, "peer")
	}
	calm := func() {
		guardVia(b, lab.Nodes[0], "control-plane").AwaitCalm(3)
		for _, name := range guards {
			guardVia(b, lab.Nodes[0], name).AwaitBudget(2, 3)
		}
	}
	for range *runs {
		victim, err := f.victim(lab, b.Context())
		require.NoError(b, err)
		calm()
		time.Sleep(rand.N(time.Second)) // So that the fault falls anywhere in the probes' periods.

		others := lab.Others(victim)
		began, windows := time.Now(), make([]*window, len(guards))
		ctx, stop := context.WithCancel(b.Context())
		var asking sync.WaitGroup
		for i, name := range guards {
			windows[i] = &window{}
			asking.Go(func() { windows[i].watch(ctx, guardVia(b, others[0], name), others[1].Name) })
		}
		if f.component == "" {
			require.NoError(b, victim.PowerOff(ctx))
		} else {
			require.NoError(b, victim.Crash(ctx, f.component))
		}
		for _, w := range windows {
			cluster.Eventually(b, func() error {
				closed := w.closedAt()
				return cluster.Expect(!closed.IsZero() && time.Since(closed) > 5*time.Second, "drains are not refused")
			})
		}
		stop()
		asking.Wait()

		row.Ours = append(row.Ours, windows[0].closedAt().Sub(began).Seconds())
		if withPeer {
			row.Peer = append(row.Peer, windows[1].closedAt().Sub(began).Seconds())
		}
		fmt.Printf("%s, on %s: ours %.2f, library-go %.2f\n", f.measure, victim.Name, row.Ours, row.Peer)
		require.NoError(b, victim.Repair(b.Context()))
		calm()
	}
	return row
}

// window records the answers to dry-run evictions of a healthy member's guard.
type window struct {
	mu      sync.Mutex
	answers []answer
}

type answer struct {
	asked, given time.Time
	granted      bool
}

// watch asks ten times a second without waiting for answers, so that one stuck request hides nothing.
func (w *window) watch(ctx context.Context, g cluster.Guard, node string) {
	var requests sync.WaitGroup
	defer requests.Wait()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		requests.Go(func() {
			asked := time.Now()
			if granted, err := g.Evict(ctx, g.Namespace, g.PodName(node), true); err == nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.answers = append(w.answers, answer{asked: asked, given: time.Now(), granted: granted})
			}
		})
	}
}

// closedAt returns when the first refusal was given that no grant followed, or zero. An error is no refusal.
func (w *window) closedAt() (closed time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lastGrant time.Time
	for _, a := range w.answers {
		if a.granted && a.asked.After(lastGrant) {
			lastGrant = a.asked
		}
	}
	for _, a := range w.answers {
		if !a.granted && a.asked.After(lastGrant) && (closed.IsZero() || a.given.Before(closed)) {
			closed = a.given
		}
	}
	return closed
}
