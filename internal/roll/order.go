package roll

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
)

// Node is what the order goes by, of one member as it is now.
type Node struct {
	Name string
	UID  types.UID
	// Down is whether it has failed. Out is whether it has a turn, such as someone's drain.
	Down, Out bool
	// Cordoned is whether the Node is. Leader is whether it runs etcd's leader.
	Cordoned, Leader bool
}

// Among returns the member's Node, or the zero value.
func (m Member) Among(nodes []Node) Node {
	return kube.Find(nodes, func(n Node) bool { return n.UID == m.UID })
}

// Follow adds the Nodes that are new, and drops those that have left before their work began. A machine that someone
// else has replaced has another UID, and so gets the command too.
func (r *Roll) Follow(nodes []Node) (added, dropped []string) {
	r.Members = kube.Filter(r.Members, func(m Member) bool {
		stays := m.Step != Pending || m.Among(nodes).UID != ""
		if !stays {
			dropped = append(dropped, m.Node)
		}
		return stays
	})
	for _, n := range kube.Filter(nodes, func(n Node) bool { return r.Find(n.UID) == nil }) {
		if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.Rejoins && m.Node == n.Name }); i >= 0 {
			r.Members[i].UID, r.Members[i].Rejoins = n.UID, false
			continue
		}
		r.Members, added = append(r.Members, Member{Node: n.Name, UID: n.UID, Step: Pending}), append(added, n.Name)
	}
	return added, dropped
}

// Remaining returns the members that are not Done, the next one first.
func (r Roll) Remaining(nodes []Node) []Member {
	remaining := kube.Filter(r.Members, func(m Member) bool { return m.Step != Done })
	slices.SortFunc(remaining, func(first, second Member) int {
		a, b := first.Among(nodes), second.Among(nodes)
		return cmp.Or(
			// No other member can have a turn before these.
			kube.TrueFirst(first.IsUnderWay(), second.IsUnderWay()),
			kube.TrueFirst(a.Down, b.Down),
			kube.TrueFirst(a.Out, b.Out),
			// After a lock, a cordoned member counts as drained until someone uncordons it.
			kube.TrueFirst(!a.Cordoned, !b.Cordoned),
			// This way etcd elects a leader only once.
			kube.TrueFirst(!a.Leader, !b.Leader),
			cmp.Compare(first.Node, second.Node))
	})
	return remaining
}
