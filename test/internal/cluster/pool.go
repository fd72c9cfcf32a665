package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// Pool is one VirtualIPPool, as a test sees it.
type Pool struct {
	*Cluster
	T               testing.TB
	Namespace, Name string
}

// Pool names a pool, which is deleted with its agents when the test ends.
func (c *Cluster) Pool(t testing.TB, namespace, name string) Pool {
	p := Pool{Cluster: c, T: t, Namespace: namespace, Name: name}
	t.Cleanup(func() {
		ctx := context.Background()
		if t.Failed() {
			out, _ := c.Kubectl(ctx, "get", "vipp/"+name, "-n", namespace, "-o", "yaml") // A failure shows in the output.
			reports, _ := c.Kubectl(ctx, "get", "configmap/"+p.AgentName()+"-vip-reports", "-n", OperatorNamespace, "-o", "yaml")
			out += reports
			t.Log(out[:min(len(out), 8000)])
		}
		require.NoError(t, Poll(ctx, Patience, func() error {
			// The garbage collector takes up to half a minute to learn of a new CRD, so the agents are deleted here.
			_, err := c.Kubectl(ctx, "delete", "vipp/"+name, "-n", namespace, "--ignore-not-found")
			_, agentsErr := c.Kubectl(ctx, "delete", "daemonset/"+p.AgentName()+"-vip", "-n", OperatorNamespace, "--ignore-not-found")
			return errors.Join(err, agentsErr)
		}))
	})
	return p
}

// AgentName is the label's value on the pool's objects in the operator's namespace.
func (p Pool) AgentName() string {
	if p.Namespace == OperatorNamespace {
		return p.Name
	}
	return protocol.TenantAgentName(p.Namespace, p.Name)
}

// List returns addresses in YAML's flow style.
func List(addresses ...string) string { return `["` + strings.Join(addresses, `", "`) + `"]` }

// Manifest returns the pool with these addresses, and more fields of its spec in YAML's flow style.
func (p Pool) Manifest(addresses []string, more ...string) string {
	if addresses != nil {
		more = append([]string{"addresses: " + List(addresses...)}, more...)
	}
	return fmt.Sprintf("apiVersion: planeguard.dev/v1alpha1\nkind: VirtualIPPool\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n",
		p.Name, p.Namespace, strings.Join(more, ", "))
}

// Set applies Manifest.
func (p Pool) Set(addresses []string, more ...string) {
	p.T.Helper()
	require.NoError(p.T, p.Apply(p.T.Context(), p.Manifest(addresses, more...)))
}

// SetAddresses changes only the addresses, without the cost of running kubectl.
func (p Pool) SetAddresses(addresses ...string) {
	p.T.Helper()
	_, err := p.PlaneGuard.PlaneguardV1alpha1().VirtualIPPools(p.Namespace).Patch(p.T.Context(), p.Name, types.MergePatchType,
		[]byte(`{"spec": {"addresses": `+List(addresses...)+`}}`), metav1.PatchOptions{})
	require.NoError(p.T, err)
}

// Await waits for a status of the current spec that passes the check, and returns it.
func (p Pool) Await(check func(v1alpha1.VirtualIPPoolStatus) error) (status v1alpha1.VirtualIPPoolStatus) {
	p.T.Helper()
	Eventually(p.T, func() error {
		pool, err := p.PlaneGuard.PlaneguardV1alpha1().VirtualIPPools(p.Namespace).Get(p.T.Context(), p.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		status = pool.Status
		// Configured is the last condition to be written.
		configured := meta.FindStatusCondition(status.Conditions, v1alpha1.PoolConfigured)
		if configured == nil || configured.ObservedGeneration != pool.Generation {
			return errors.New("the status is behind the spec")
		}
		return check(status)
	})
	return status
}

// Status returns the status of the current spec.
func (p Pool) Status() v1alpha1.VirtualIPPoolStatus {
	p.T.Helper()
	return p.Await(func(v1alpha1.VirtualIPPoolStatus) error { return nil })
}

// PoolIs checks a condition's status, and that its reason or message has all the words.
func PoolIs(status v1alpha1.VirtualIPPoolStatus, conditionType string, wanted metav1.ConditionStatus, words ...string) error {
	return conditionIs(status.Conditions, conditionType, wanted, words)
}

// AwaitCondition waits for PoolIs.
func (p Pool) AwaitCondition(conditionType string, wanted metav1.ConditionStatus, words ...string) v1alpha1.VirtualIPPoolStatus {
	p.T.Helper()
	return p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		return PoolIs(status, conditionType, wanted, words...)
	})
}

// AwaitSettled waits until the pool is Ready with so many Active nodes, and each address is on its preferred one.
func (p Pool) AwaitSettled(nodes int) v1alpha1.VirtualIPPoolStatus {
	p.T.Helper()
	return p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		active := slices.DeleteFunc(slices.Clone(status.Nodes), func(n v1alpha1.PoolNodeStatus) bool { return n.Role != v1alpha1.RoleActive })
		elsewhere := slices.DeleteFunc(slices.Clone(status.Addresses), func(a v1alpha1.AddressStatus) bool { return a.Holder == a.PreferredNode })
		return errors.Join(PoolIs(status, v1alpha1.PoolReady, metav1.ConditionTrue),
			Expect(len(active) == nodes, "the nodes are %v", status.Nodes), Expect(len(elsewhere) == 0, "not on their preferred nodes: %v", elsewhere))
	})
}

// AwaitHolder waits until the status has the address on that node, and no conflict.
func (p Pool) AwaitHolder(address, node string) {
	p.T.Helper()
	p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		return errors.Join(PoolIs(status, v1alpha1.PoolConflict, metav1.ConditionFalse),
			Expect(Entry(status, address).Holder == node, "%+v, want it on %q", Entry(status, address), node))
	})
}

// Entry returns what the status says of an address, which is nothing if it is not served.
func Entry(status v1alpha1.VirtualIPPoolStatus, address string) v1alpha1.AddressStatus {
	if i := slices.IndexFunc(status.Addresses, func(a v1alpha1.AddressStatus) bool { return a.Address == address }); i >= 0 {
		return status.Addresses[i]
	}
	return v1alpha1.AddressStatus{}
}

// Shares returns how many addresses each node serves, largest first.
func Shares(status v1alpha1.VirtualIPPoolStatus) []int {
	counts := map[string]int{}
	for _, address := range status.Addresses {
		counts[address.Holder]++
	}
	shares := slices.Sorted(maps.Values(counts))
	slices.Reverse(shares)
	return shares
}

// Agents returns the pool's pods by node.
func (p Pool) Agents() map[string]*corev1.Pod {
	p.T.Helper()
	agents := map[string]*corev1.Pod{}
	Eventually(p.T, func() error {
		pods, err := p.Kube.CoreV1().Pods("").List(p.T.Context(), metav1.ListOptions{LabelSelector: "planeguard.dev/vip in (" + p.Name + "," + p.AgentName() + ")"})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			// During an upgrade a node has two.
			if other := agents[pod.Spec.NodeName]; other == nil || other.CreationTimestamp.Before(&pod.CreationTimestamp) {
				agents[pod.Spec.NodeName] = &pod
			}
		}
		return nil
	})
	return agents
}
