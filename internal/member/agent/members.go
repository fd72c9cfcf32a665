package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

// memberTimeout is how long a member has to say that it is well. Silence is a no, which a drain asks again about.
const memberTimeout = 1500 * time.Millisecond

// checkMembers returns what is wrong with each of them now, by node. Nothing that was known before the call counts in
// a member's favour.
func (h *webhook) checkMembers(ctx context.Context, members []protocol.Member) map[string][]string {
	faults := map[string][]string{}
	check := func(member protocol.Member) []string { return h.checkMember(ctx, member) }
	for member, found := range inParallel(members, check) {
		faults[member.Node] = found
	}
	return faults
}

// checkMember asks the member's agent through the API server beside it, and if that is slow or fails, also by a ping.
func (h *webhook) checkMember(ctx context.Context, member protocol.Member) []string {
	if member.Node == h.monitor.node {
		return h.monitor.checkNow(ctx)
	} else if !member.HasAgent {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	answers, failed := make(chan []string, 2), make(chan struct{})
	go func() {
		if member.APIServer != "" {
			checked, err := h.ask(ctx, "https://"+member.APIServer, protocol.OwnMember)
			// The address may lead to another member, whose answer says nothing of this one.
			if err == nil && checked.Node == member.Node {
				answers <- checked.Faults[member.Node]
				return
			}
		}
		close(failed)
	}()
	select {
	case faults := <-answers:
		return faults
	case <-failed:
	case <-time.After(headStart):
	}
	go func() {
		if faults, err := h.pings.ask(ctx, member.Node); err == nil {
			answers <- faults
		}
	}()
	select {
	case faults := <-answers:
		return faults
	case <-ctx.Done():
		return []string{fmt.Sprintf("%s is down, or its member agent is (no answer in %s)", member.Node, memberTimeout)}
	}
}

// ask puts a question to the agent beside the API server with this URL.
func (h *webhook) ask(ctx context.Context, host string, scope protocol.Scope) (protocol.Checked, error) {
	client, err := h.servers.client(host)
	if err != nil {
		return protocol.Checked{}, err
	}
	return protocol.Check(ctx, client.pods, h.servers.namespace, h.guard, scope)
}
