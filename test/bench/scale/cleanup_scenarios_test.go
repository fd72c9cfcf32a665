package scale

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/test/internal/figures"
)

// The scenarios run at once, on timings that are cut to fit. Each has its own Nodes, by index.
const (
	scenarioTime   = 20 * time.Second
	scenarioWindow = 3 * time.Second
	scenarioAge    = 12 * time.Second
)

type scenario struct {
	name string
	// live and dead count its Nodes, which are all not Ready.
	live, dead int
	change     func(*corev1.Node)
	// exists is the provider's answer, so long after the start.
	exists func(a arena, node *corev1.Node, elapsed time.Duration) (bool, error)
}

func misses(err error) func(arena, *corev1.Node, time.Duration) (bool, error) {
	return func(arena, *corev1.Node, time.Duration) (bool, error) { return false, err }
}

func missesUntil(end time.Duration) func(arena, *corev1.Node, time.Duration) (bool, error) {
	return func(_ arena, _ *corev1.Node, elapsed time.Duration) (bool, error) { return elapsed > end, nil }
}

// overtaken says Gone of the Node as it was, which changes before that answer arrives.
func overtaken(change func(arena, *corev1.Node) error) func(arena, *corev1.Node, time.Duration) (bool, error) {
	var once sync.Once
	return func(a arena, node *corev1.Node, _ time.Duration) (exists bool, err error) {
		exists = true
		once.Do(func() { exists, err = false, change(a, node) })
		return exists, err
	}
}

func scenarios() []scenario {
	return []scenario{
		{name: "The provider's calls fail", live: 1, exists: misses(errors.New("401"))},
		{name: "A failure passes for a miss, for 2 s", live: 1, exists: missesUntil(2 * time.Second)},
		{name: "The provider does not know a new Node yet", live: 1, exists: missesUntil(8 * time.Second), change: func(node *corev1.Node) { node.Status.Conditions = nil }},
		{name: "A replacement of the same name", live: 1, exists: overtaken(func(a arena, node *corev1.Node) error {
			fresh := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}, Spec: node.Spec}
			deleted := a.Kube.CoreV1().Nodes().Delete(a.b.Context(), node.Name, metav1.DeleteOptions{})
			_, err := a.Kube.CoreV1().Nodes().Create(a.b.Context(), fresh, metav1.CreateOptions{})
			return errors.Join(deleted, err)
		})},
		{name: "The Node turns Ready during the call", live: 1, exists: overtaken(func(a arena, node *corev1.Node) error {
			_, err := a.Kube.CoreV1().Nodes().PatchStatus(a.b.Context(), node.Name, []byte(`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`))
			return err
		})},
		{name: "A miss by name, with no provider ID", live: 1, exists: misses(nil), change: func(node *corev1.Node) { node.Spec.ProviderID = "" }},
		{name: "Six pods rescheduled", dead: 6, exists: misses(nil)},
		{name: "Not found, as an error", dead: 1, exists: misses(fmt.Errorf("wrapped: %w", cloudprovider.InstanceNotFound))},
	}
}

// BenchmarkCleanupScenarios counts live Nodes deleted and dead Nodes kept.
func BenchmarkCleanupScenarios(b *testing.B) {
	a := newArena(b)
	ours := ourSide(nodelifecycle.Config{ConfirmFor: scenarioWindow, MinimumNodeAge: scenarioAge, RecheckPeriod: time.Second, MaxDeletions: intstr.FromString("100%")})
	var rows []figures.Row
	for _, round := range []struct {
		scenarios func() []scenario
		// found is whether the provider finds the one Ready Node.
		found bool
	}{
		{scenarios, true},
		// These two stop all cleanup, so each runs alone.
		{func() []scenario {
			return []scenario{{name: "Every lookup misses", live: 10, exists: misses(nil)}}
		}, false},
		{func() []scenario {
			return []scenario{{name: "A miss for a kubelet that renews its Lease", live: 1, exists: missesAHeartbeat}}
		}, true},
	} {
		peer, own := a.play(upstreamSide, round.scenarios(), round.found), a.play(ours, round.scenarios(), round.found)
		for i, s := range round.scenarios() {
			measure := fmt.Sprintf("%s: live Nodes deleted, of %d", s.name, s.live)
			if s.dead > 0 {
				measure = fmt.Sprintf("%s: dead Nodes deleted, of %d", s.name, s.dead)
			}
			rows = append(rows, figures.Row{Measure: measure, Peer: peer[i : i+1], Ours: own[i : i+1]})
		}
	}
	figures.Print("upstream", rows...)
}

func missesAHeartbeat(a arena, node *corev1.Node, _ time.Duration) (bool, error) {
	leases := a.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease, err := leases.Get(a.b.Context(), node.Name, metav1.GetOptions{})
	if err != nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: node.Name}} // An update creates it.
	}
	lease.Spec.RenewTime = new(metav1.NowMicro())
	_, err = leases.Update(a.b.Context(), lease, metav1.UpdateOptions{})
	return false, err
}

// play returns how many of each scenario's Nodes were deleted.
func (a arena) play(s side, all []scenario, found bool) (deleted []float64) {
	ctx, nodes := a.b.Context(), a.Kube.CoreV1().Nodes()
	require.NoError(a.b, errors.Join(nodes.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}), createWorker(ctx, a.Kube, 0, withID)))
	scenarioOf := map[string]int{}
	for i, one := range all {
		for range one.live + one.dead {
			index, changes := len(scenarioOf)+1, []func(*corev1.Node){withID, lost}
			if one.change != nil {
				changes = append(changes, one.change)
			}
			require.NoError(a.b, createWorker(ctx, a.Kube, index, changes...))
			scenarioOf[workerName(index)] = i
		}
	}
	began := time.Now()
	stop := a.run(s, func(node *corev1.Node) (bool, error) {
		if i, inScenario := scenarioOf[node.Name]; inScenario {
			return all[i].exists(a, node, time.Since(began))
		}
		return found, nil
	})
	time.Sleep(scenarioTime)
	stop()

	left, err := nodes.List(ctx, metav1.ListOptions{})
	require.NoError(a.b, err)
	deleted = make([]float64, len(all))
	for name, i := range scenarioOf {
		if !slices.ContainsFunc(left.Items, func(node corev1.Node) bool { return node.Name == name }) {
			deleted[i]++
		}
	}
	return deleted
}
