package soak

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

const samplePeriod = 200 * time.Millisecond

// keepWriting creates ConfigMaps through the virtual IP, and in the end looks for them on every member.
func (s *soak) keepWriting(ctx context.Context) {
	configMaps, acknowledged := s.client().Kube.CoreV1().ConfigMaps(s.namespace()), sets.New[string]()
	last := time.Now()
	endGap := func() {
		if time.Since(last) > time.Second {
			s.record(WriteGap, "", last, time.Now(), "")
		}
		last = time.Now()
	}
	for i := 0; sleep(ctx, samplePeriod); i++ {
		written, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("write-", i)}}, metav1.CreateOptions{})
		if err == nil {
			acknowledged.Insert(written.Name)
			endGap()
		}
	}
	endGap()
	s.update(func(h *History) { h.Writes = acknowledged.Len() })
	for _, m := range s.members {
		s.keepTrying(s.lifetime, "read the writes on "+m.Name, func() error {
			list, err := m.Kube.CoreV1().ConfigMaps(s.namespace()).List(s.lifetime, metav1.ListOptions{})
			if err != nil {
				return err
			}
			lost := acknowledged.Clone()
			for _, stored := range list.Items {
				lost.Delete(stored.Name)
			}
			if lost.Len() > 0 {
				s.record(WriteLost, m.Name, time.Now(), time.Now(), fmt.Sprint(sets.List(lost)))
			}
			return nil
		})
	}
}

// watchLeader records each change of the operator's leader.
func (s *soak) watchLeader(ctx context.Context) {
	client := s.client()
	var last *coordinationv1.LeaseSpec
	for sleep(ctx, 500*time.Millisecond) {
		lease, err := client.Lease(ctx)
		if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
			continue
		}
		if last != nil && *last.HolderIdentity != *lease.Spec.HolderIdentity {
			s.record(Leaderless, "", last.RenewTime.Time, lease.Spec.AcquireTime.Time, "")
		}
		last = &lease.Spec
	}
}

// watchAddress records each stretch of time in which the check finds the address not to be served by exactly one node.
func (s *soak) watchAddress(address string, check func(address string) error) func(context.Context) {
	return func(ctx context.Context) {
		for sleep(ctx, samplePeriod) {
			began, first := time.Now(), check(address)
			if first == nil {
				continue
			}
			for check(address) != nil && time.Since(began) < patience {
				time.Sleep(samplePeriod)
			}
			s.record(Unsettled, address, began, time.Now(), first.Error())
		}
	}
}

// boundOnOneNode asks the kernels. A node that no client can reach does not count as a holder.
func (s *soak) boundOnOneNode(address string) error {
	var names []string
	for _, m := range s.members {
		m.mu.Lock()
		if !m.away {
			// A failure shows as no holder.
			if addresses, _ := m.Addresses(); slices.Contains(addresses, netip.MustParseAddr(address)) {
				names = append(names, m.Name)
			}
		}
		m.mu.Unlock()
	}
	return cluster.Expect(len(names) == 1, "served by %v", names)
}
