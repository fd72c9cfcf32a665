package vip

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func TestTheAPIsAddressLeavesACordonedNodeOnlyWhenNoDrainWouldFail(t *testing.T) {
	for name, test := range map[string]struct {
		port   int32
		policy Policy
		after  time.Duration
		want   v1alpha1.PoolRole
	}{
		"another server's leaves at once":     {443, Policy{Draining: []string{"a"}}, 0, v1alpha1.RoleLastResort},
		"a drain may be about to begin":       {6443, Policy{}, drainStartsWithin - time.Second, v1alpha1.RoleActive},
		"none has":                            {6443, Policy{}, drainStartsWithin, v1alpha1.RoleLastResort},
		"one is still asking for evictions":   {6443, Policy{Draining: []string{"a"}}, time.Hour, v1alpha1.RoleActive},
		"it has its turn, or there is a lock": {6443, Policy{InMaintenance: []string{"a"}}, 0, v1alpha1.RoleLastResort},
	} {
		w := newSimulation("a", "b")
		p := w.addPool("api", "203.0.113.7")
		p.Spec.Healthcheck = &v1alpha1.Healthcheck{TCPSocket: &v1alpha1.TCPSocketCheck{Port: test.port}}
		w.sync(0)
		w.nodes[0].Spec.Unschedulable, w.policy = true, test.policy
		w.sync(0)
		w.sync(test.after)
		require.Equal(t, test.want, p.roles()["a"], name)
	}
}

func TestAnAddressLeavesALockedNodeThoughEveryNodeIsCordoned(t *testing.T) {
	w := newSimulation("a", "b", "c")
	p := w.addPool("ingress", "203.0.113.7")
	w.sync(0)
	for _, node := range w.nodes {
		node.Spec.Unschedulable = true
		p.answer(node.Name)
	}
	w.sync(0)
	locked := p.Status.Addresses[0].PreferredNode
	w.policy.InMaintenance = []string{locked}
	w.sync(0)
	require.NotEqual(t, locked, p.Status.Addresses[0].PreferredNode)
	for name, role := range p.roles() {
		require.Equal(t, name != locked, role == v1alpha1.RoleActive, name)
	}
	w.policy.InMaintenance = nil
	w.sync(0)
	for name, role := range p.roles() {
		require.Equal(t, v1alpha1.RoleLastResort, role, name)
	}
}
