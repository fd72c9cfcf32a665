package metrics

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	listers "github.com/planeguard/planeguard/pkg/generated/listers/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

func TestSeriesLastAsLongAsTheLeadersTerm(t *testing.T) {
	var collector Collector
	registry := metrics.NewKubeRegistry()
	registry.CustomMustRegister(&collector)
	scrape := func() (lines []string) {
		families, err := registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			for _, m := range family.GetMetric() {
				lines = append(lines, fmt.Sprintln(family.GetName(), m.GetLabel()[0].GetValue(), m.GetGauge().GetValue()))
			}
		}
		return lines
	}
	config := guard.Config{Namespace: "ns", Name: "etcd"}
	term, resign := context.WithCancel(t.Context())
	collector.AddGuard(term, config)(guard.Status{Active: true, MinAvailable: 1})
	onStatus := collector.AddGuard(term, config)
	require.Empty(t, scrape(), "the guard that replaces the first has not synced yet")

	pools, guests := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	meta := metav1.ObjectMeta{Namespace: "ns", Name: "blue"}
	require.NoError(t, pools.Add(&v1alpha1.VirtualIPPool{ObjectMeta: meta}))
	require.NoError(t, guests.Add(&v1alpha1.GuestCluster{ObjectMeta: meta, Status: v1alpha1.GuestClusterStatus{OmittedNodes: 4}}))
	collector.AddPools(term, listers.NewVirtualIPPoolLister(pools))
	collector.AddGuests(term, listers.NewGuestClusterLister(guests))
	onStatus(guard.Status{Active: true, MinAvailable: 2, Members: []guard.MemberStatus{{Node: "m1", Healthy: true, MayDisrupt: true}}})
	require.Subset(t, scrape(), []string{
		"planeguard_guard_min_available ns/etcd 2\n", "planeguard_guard_budget_open ns/etcd 1\n",
		"planeguard_vip_pool_ready ns/blue 0\n", "planeguard_guest_cleanup_nodes ns/blue 4\n",
	})
	resign()
	require.Empty(t, scrape())
}
