package care

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// StaleAfter is how long a member must be seen to be lost. kubeadm gives a new member two minutes to start.
	StaleAfter = 5 * time.Minute
	// maxGap is how long a member may go unwatched. It may have been back meanwhile, so its time then starts again.
	maxGap = time.Minute
)

// Membership is all that a removal goes by, at one moment.
type Membership struct {
	Members etcd.Members
	// Hears has the IDs of those that each healthy voter is connected to. It lacks a voter that cannot say.
	Hears map[etcd.ID]sets.Set[string]
	// Nodes has the control plane's, and any other that a member runs on.
	Nodes []*corev1.Node
	Turns turn.Record
}

func runsOn(member etcd.Member, node *corev1.Node) bool {
	return kube.NodeRunsEtcdMember(node, member.Name, member.PeerHost())
}

// nodeOf returns the name of the member's Node, or "".
func (m Membership) nodeOf(member etcd.Member) string {
	for _, node := range m.Nodes {
		if runsOn(member, node) {
			return node.Name
		}
	}
	return ""
}

func (m Membership) isAlive(member etcd.Member) bool {
	hearsIt := func(voter etcd.Member) bool { return m.Hears[voter.ID].Has(member.ID.String()) }
	return member.Running || slices.ContainsFunc(m.Members, hearsIt)
}

// requireLost returns nil if the member has no Node, and every voter that is left has lost it.
func (m Membership) requireLost(member etcd.Member) error {
	if manager := kube.EtcdManager(m.Nodes); manager != "" {
		return refuse("%s manages etcd's members here, so remove %s through that", manager, member)
	} else if err := requireSoundQuorum(m.Members); err != nil {
		return err
	} else if member.Running {
		return refuse("%s is running; to take a live machine out, run kubeadm reset on it", member)
	} else if m.isAlive(member) {
		return refuse("a voter is still connected to %s; etcd takes up to three minutes to give up on a machine that "+
			"has fallen silent, so try again then", member)
	} else if node := m.nodeOf(member); node != "" {
		return refuse("%s has a Node, and so may come back; if its machine is gone, run kubectl delete node %s",
			member, node)
	}
	for _, voter := range m.Members.Voters() {
		hasNode := m.nodeOf(voter) != ""
		switch {
		case !hasNode && !m.isAlive(voter): // It is lost too.
		case !hasNode:
			return refuse("%s runs, and no Node has its name or address, so a member with no Node may still be in "+
				"use; if it is joining, wait for that", voter)
		case m.Hears[voter.ID] == nil:
			return refuse("%s cannot say whether it hears from %s; mend it first, and let its client port serve "+
				"/metrics", voter, member)
		}
	}
	return nil
}

// requireNoTurn leaves out what is only waiting for this removal: requests, and the end of a deleted Node's turn.
func (m Membership) requireNoTurn() error {
	for _, t := range m.Turns {
		hasNode := slices.ContainsFunc(m.Nodes, func(node *corev1.Node) bool { return node.Name == t.Node })
		if t.Phase == turn.Preparing || t.Held() && (hasNode || t.Kind() == turn.Lock && t.Phase != turn.Ended) {
			return refuse("Node %s has a turn to be out; planeguard maintenance list shows it", t.Node)
		}
	}
	return nil
}

// Watch follows the members over time, and decides which may be removed. It reads no clock.
type Watch struct {
	// StaleAfter is how long a member must have been lost.
	StaleAfter time.Duration

	last   Membership
	seenAt time.Time
	// histories has an entry for each member.
	histories map[etcd.ID]history
}

type history struct {
	// lostSince is zero unless the member is lost.
	lostSince         time.Time
	wasAlive, hadNode bool
}

// Add takes the latest Membership.
func (w *Watch) Add(m Membership, now time.Time) {
	histories := map[etcd.ID]history{}
	for _, member := range m.Members {
		h := w.histories[member.ID]
		h.wasAlive, h.hadNode = h.wasAlive || m.isAlive(member), h.hadNode || m.nodeOf(member) != ""
		if m.requireLost(member) != nil {
			h.lostSince = time.Time{}
		} else if h.lostSince.IsZero() || now.Sub(w.seenAt) > maxGap {
			h.lostSince = now
		}
		histories[member.ID] = h
	}
	w.last, w.seenAt, w.histories = m, now, histories
}

// timeLeft returns how much longer the member has to be lost.
func (w *Watch) timeLeft(member etcd.Member) time.Duration {
	if since := w.histories[member.ID].lostSince; !since.IsZero() {
		return max(w.StaleAfter-w.seenAt.Sub(since), 0)
	}
	return w.StaleAfter
}

// MayRemove returns why one of the latest members may not be removed, or else how much longer it has to be watched.
func (w *Watch) MayRemove(member etcd.Member) (timeLeft time.Duration, _ error) {
	if err := w.last.requireLost(member); err != nil {
		return 0, err
	} else if h := w.histories[member.ID]; h.wasAlive && !h.hadNode {
		return 0, refuse("%s has been running with no Node, so its machine may only be rebooting", member)
	}
	timeLeft = w.timeLeft(member)
	for _, other := range kube.Filter(w.last.Members, etcd.Member.IsJoining) {
		if w.last.requireLost(other) != nil {
			return 0, refuse("%s is joining; try again when it is a voter", other)
		}
		timeLeft = max(timeLeft, w.timeLeft(other))
	}
	return timeLeft, w.last.requireNoTurn()
}
