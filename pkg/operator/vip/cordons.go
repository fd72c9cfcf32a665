package vip

import (
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// drainStartsWithin is how long after a cordon its drain may still be listing pods. Where no guard shows that a drain
// goes on, the move that follows falls between two of kubectl's evictions, which it repeats every 5 s.
const drainStartsWithin = 12 * time.Second

// servesAPI reports whether kubectl may be talking to this cluster through the pool's addresses.
func servesAPI(spec poolSpec) bool {
	return spec.StaticPod != "" || spec.ControlPlaneEndpoint == nil && protocol.ChecksAPIServer(spec.Healthcheck)
}

// withStandIns lets cordoned nodes take over from one that is about to go down, if no node is in service. That is so
// in a cluster whose control plane is always cordoned.
func withStandIns(members []member, policy Policy) []member {
	isInMaintenance := func(m member) bool { return slices.Contains(policy.InMaintenance, m.name) }
	if slices.ContainsFunc(members, member.inService) || !slices.ContainsFunc(members, isInMaintenance) {
		return members
	}
	return kube.Map(members, func(m member) member {
		m.standsIn = m.selected && m.nodeReady && !isInMaintenance(m)
		return m
	})
}

// putOffCordons keeps the API's address on a node that has just been cordoned. A move ends every connection, and
// kubectl drain gives up if that hits one of its evictions. So the cordon counts only once the drain has its turn, and
// has nothing left to do but wait, or once no drain has followed.
func putOffCordons(
	members []member, policy Policy, timers controller.Timers, now time.Time,
) ([]member, controller.Timers) {
	waits := controller.Waits{}
	for _, m := range members {
		if m.cordoned && m.role == v1alpha1.RoleActive && !slices.Contains(policy.InMaintenance, m.name) {
			waits[m.name] = drainStartsWithin
		}
	}
	timers, members = timers.Advance(now, waits), slices.Clone(members)
	for i, m := range members {
		if _, isNew := waits[m.name]; isNew && (!timers.Expired(m.name) || slices.Contains(policy.Draining, m.name)) {
			members[i].cordoned = false
		}
	}
	return members, timers
}
