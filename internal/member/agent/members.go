package agent

import (
	"context"
	"time"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// memberTimeout is how long a member has to say that it is well. Silence is a no, which a drain asks again about.
	memberTimeout = 1500 * time.Millisecond
	// votersTimeout is how long one that has just answered has to read etcd too.
	votersTimeout = 500 * time.Millisecond
)

// checkMembers returns what each member's agent finds now, by node. One that does not answer is left out.
func (h *webhook) checkMembers(ctx context.Context, members []protocol.Member) map[string]protocol.Report {
	answers := map[string]protocol.Report{}
	check := func(member protocol.Member) *protocol.Health { return h.checkMember(ctx, member) }
	for member, health := range kube.InParallel(members, check) {
		if health != nil {
			answers[member.Node] = protocol.Report{Failures: health.Failures, Etcd: health.Etcd}
		}
	}
	return answers
}

// addVoters has the members that have answered read etcd, unless one has. As a rule the agent beside etcd's leader has,
// but that may be silent, or not know yet that its member leads.
func (h *webhook) addVoters(ctx context.Context, answers map[string]protocol.Report, stored map[string]string) {
	var readers []string
	for node, answer := range answers {
		if answer.Etcd != nil {
			return
		} else if last := protocol.Decode[protocol.Report](stored[node]); last != nil && last.Etcd != nil {
			readers = append(readers, node)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, votersTimeout)
	defer cancel()
	read := func(node string) *protocol.EtcdCluster {
		if node == h.monitor.Node {
			return h.monitor.CheckNowWithVoters(ctx).Etcd
		}
		health, _ := h.pings.ask(ctx, node) // With no answer, the member's last report stands.
		return health.Etcd
	}
	for node, cluster := range kube.InParallel(readers, read) {
		answers[node] = protocol.Report{Failures: answers[node].Failures, Etcd: cluster}
	}
}

// checkMember asks the member's agent through the API server beside it, and if that is slow or fails, also by a ping.
func (h *webhook) checkMember(ctx context.Context, member protocol.Member) *protocol.Health {
	if member.Node == h.monitor.Node {
		return new(h.monitor.CheckNow(ctx))
	}
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	answers, failed := make(chan protocol.Health, 2), make(chan struct{})
	go func() {
		if member.APIServer != "" {
			checked, err := h.ask(ctx, "https://"+member.APIServer, protocol.OwnMember)
			// The address may lead to another member, whose answer says nothing of this one.
			if err == nil && checked.Node == member.Node {
				answers <- checked.Health
				return
			}
		}
		close(failed)
	}()
	select {
	case health := <-answers:
		return &health
	case <-failed:
	case <-time.After(headStart):
	}
	go func() {
		if health, err := h.pings.ask(ctx, member.Node); err == nil {
			answers <- health
		}
	}()
	select {
	case health := <-answers:
		return &health
	case <-ctx.Done():
		return nil
	}
}

// ask puts a question to the agent beside the API server with this URL.
func (h *webhook) ask(ctx context.Context, host string, scope protocol.Scope) (protocol.Checked, error) {
	client, err := h.servers.client(host)
	if err != nil {
		return protocol.Checked{}, err
	}
	return protocol.Check(ctx, client.pods, h.servers.namespace, h.guard.Name, scope)
}
