package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/etcd/care"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// readPatience outlasts a restart of the API server that the kubeconfig leads to.
const readPatience = 15 * time.Second

var errOtherCluster = errors.New("the guard in the cluster that the kubeconfig selects knows none of this etcd's " +
	"members; give the right --kubeconfig")

// guarded is what the guards know of this etcd.
type guarded struct {
	// nodes has each member's Node, by its ID.
	nodes map[string]string
	turns turn.Record
}

// readGuarded makes sure that the kubeconfig and the endpoint do not lead to two different clusters.
func (o *options) readGuarded(ctx context.Context, members etcd.Members) (found guarded, _ error) {
	var guards []v1alpha1.GuardStatus
	if err := turn.Poll(ctx, func() time.Duration { return readPatience }, nil, func() (err error) {
		guards, found.turns, err = o.locker.Guards(ctx)
		return err
	}); err != nil {
		return found, err
	}
	found.nodes = map[string]string{}
	for _, g := range kube.Filter(guards, func(g v1alpha1.GuardStatus) bool { return g.Etcd != nil }) {
		for _, member := range g.Etcd.Members {
			found.nodes[member.ID] = member.Node
		}
	}
	isKnown := func(m etcd.Member) bool { _, isKnown := found.nodes[m.ID.String()]; return isKnown }
	if len(found.nodes) > 0 && !slices.ContainsFunc(members, isKnown) {
		return found, errOtherCluster
	}
	return found, nil
}

func (o *options) listTurns(ctx context.Context, members etcd.Members) (turn.Record, error) {
	found, err := o.readGuarded(ctx, members)
	return found.turns, err
}

// inTurn is [care.Defragmentation.InTurn].
func (o *options) inTurn(ctx context.Context, member etcd.Member, members etcd.Members, work care.Work) error {
	if len(members) == 1 { // There is nothing to choose, and no guard.
		return withoutTurn(ctx, member, members, work)
	}
	found, err := o.readGuarded(ctx, members)
	if err != nil {
		return err
	}
	node := found.nodes[member.ID.String()]
	if node == "" {
		return fmt.Errorf("%s can get no turn, since no guard knows its Node; planeguard check says what is missing. "+
			"If etcd runs on no Node, give --no-turns", member)
	}
	return o.locker.InTurn(ctx, care.TurnRequest(node), work)
}

// withoutTurn is for an etcd that no drain or lock can take a member from.
func withoutTurn(ctx context.Context, _ etcd.Member, _ etcd.Members, work care.Work) error {
	return work(ctx)
}
