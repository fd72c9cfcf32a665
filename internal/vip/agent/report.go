package agent

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/vip/layer2"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

func (a *agent) report() protocol.Report {
	problems := append([]string{a.fault}, a.layout.problems...)
	if a.refusal != "" {
		problems = append(problems, "the new config is refused: "+a.refusal)
	}
	for _, i := range a.layout.instances {
		if a.conflicts.keepsBack(i, a.keepalived.running, time.Now()) {
			const format = "%s is not served, because another router uses its ID, %d: give it another"
			problems = append(problems, fmt.Sprintf(format, i.IP, i.RouterID))
		}
	}
	for _, link := range a.linksDown() {
		problems = append(problems, "interface "+link+" is down, or has no address to send from: check its link")
	}
	report := protocol.Report{
		RollCall: a.rollCall, Digest: a.applied, Held: a.network.served, Services: a.heldServices(),
		Subnets: a.layout.subnets, Problem: sentences(problems...), Unconnected: !a.isConnected(),
		Foreign: a.conflicts.foreignRouters(time.Now()), Duplicates: a.duplicates(time.Now()),
		OutOfReach: a.layout.outOfReach, KubeProxyFails: a.kubeProxy.state == kubeProxyFails,
	}
	var unchecked string
	if health := a.overallHealth(); health.refused {
		unchecked = fmt.Sprintf("%s, so the health check notices only a server that is gone", health.failure)
	} else {
		report.Unhealthy = health.failure
	}
	report.Warning = sentences(a.keepalived.removals.warning(), unchecked, a.trackers.warning())
	return report
}

// overallHealth adds to the health check what is known of where the server listens.
func (a *agent) overallHealth() health {
	if a.listeners.failure != "" {
		return health{failure: a.listeners.failure, missesAddress: true}
	}
	return a.health.health
}

// linksDown returns the interfaces on which the node cannot reach the others.
func (a *agent) linksDown() []string {
	links := sets.New(a.addresses.linksIn(stateFault)...)
	for _, i := range a.layout.instances {
		if !a.admitted[i.IP] && a.network.down[i.Interface] {
			links.Insert(i.Interface)
		}
	}
	for on := range a.layout.services {
		if state := a.segments.state(on); a.network.down[on.link] || state != nil && state.SendError != nil {
			links.Insert(on.link)
		}
	}
	return sets.List(links)
}

// heldServices sorts thousands of addresses, so it does that only when some segment's state has changed.
func (a *agent) heldServices() []string {
	states := sets.New[*layer2.State]()
	for _, open := range a.segments.open {
		states.Insert(open.State())
	}
	if states.Equal(a.reportedStates) {
		return a.reported.Services
	}
	a.reportedStates = states
	var held []netip.Addr
	for state := range states {
		held = append(held, state.Held...)
	}
	return protocol.FormatSet(protocol.SetOf(held...))
}

// isConnected is false for a node that has none of the pool's networks, or whose link to one is down.
func (a *agent) isConnected() bool {
	return len(a.linksDown()) == 0 && (!a.layout.isEmpty() || len(a.layout.problems) == 0)
}

// couldTakeOver reports whether the agent runs its config as far as the node allows. It is false while the node can
// serve none of keepalived's addresses, since a rollout must not then replace the agents that can.
func (a *agent) couldTakeOver() bool {
	if a.digest == "" || a.applied != a.digest || a.fault != "" || a.health.health == notCheckedYet {
		return false
	}
	// Whoever answers for a waiting address may be the pool's own holder, whose advert has yet to come.
	if len(a.waiting) > 0 && (len(a.admitted) == 0 || len(a.reported.Duplicates) == 0) {
		return false
	}
	hasWork := len(a.config.Addresses)+len(a.services.Ranges)+len(a.services.Addresses) > 0
	keepalivedRuns := len(a.keepalived.running) == len(a.admitted) && a.addresses.allCouldServe()
	return (!hasWork || !a.layout.isEmpty()) && a.isConnected() && a.hasJoinedElections() && keepalivedRuns
}

// hasJoinedElections reports whether the agent takes part in that of each network of Services whose link is up.
func (a *agent) hasJoinedElections() bool {
	for on := range a.layout.services {
		if state := a.segments.state(on); !a.network.down[on.link] && (state == nil || !state.Joined) {
			return false
		}
	}
	return true
}

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return message.Clip(strings.Join(slices.DeleteFunc(all, func(text string) bool { return text == "" }), "; "))
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return message.Clip(err.Error())
}
