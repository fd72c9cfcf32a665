package care

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// WatchPeriod is the time between two looks at the members.
	WatchPeriod  = 10 * time.Second
	nodesPerPage = 250
)

// Kubernetes is what a removal reads of the cluster.
type Kubernetes struct {
	ListNodes func(context.Context, metav1.ListOptions) (*corev1.NodeList, error)
	// ListTurns returns those of the guards of these members.
	ListTurns func(context.Context, etcd.Members) (turn.Record, error)
}

// addNodes reads a page at a time, and keeps only the Nodes that bear on etcd, since the agent has little memory.
func (k Kubernetes) addNodes(ctx context.Context, selector string, to *Membership) error {
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: nodesPerPage}); ; {
		page, err := k.ListNodes(ctx, options)
		if err != nil {
			return err
		}
		for _, node := range page.Items {
			runsHere := func(member etcd.Member) bool { return runsOn(member, &node) }
			if kube.RunsControlPlaneOrEtcd(&node) || slices.ContainsFunc(to.Members, runsHere) {
				to.Nodes = append(to.Nodes, &node)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
}

// look adds the present Membership to the watch, and returns its members.
func (r Runner) look(ctx context.Context, watch *Watch, from Kubernetes) (_ etcd.Members, err error) {
	ctx, cancel := context.WithTimeout(ctx, maxGap/2)
	defer cancel()
	m := Membership{Hears: map[etcd.ID]sets.Set[string]{}}
	if m.Members, err = r.Cluster.Observe(ctx); err != nil {
		return nil, err
	}
	// There may be thousands of Nodes, so all are listed only for a member that is on none of the control plane's.
	lacksNode := func(member etcd.Member) bool { return m.nodeOf(member) == "" }
	for _, selector := range []string{kube.ControlPlaneLabel, kube.EtcdLabel, ""} {
		if !slices.ContainsFunc(m.Members, lacksNode) {
			break
		} else if err := from.addNodes(ctx, selector, &m); err != nil {
			return nil, fmt.Errorf("listing Nodes: %w", err)
		}
	}
	if slices.ContainsFunc(m.Members, func(member etcd.Member) bool { return !member.Running }) {
		for _, voter := range m.Members.Healthy() {
			if metrics, err := voter.Client.Metrics(ctx, etcd.ActivePeersMetric); err == nil {
				m.Hears[voter.ID] = sets.KeySet(metrics.Positive(etcd.ActivePeersMetric, "Remote"))
			}
		}
		if m.Turns, err = from.ListTurns(ctx, m.Members); err != nil {
			return nil, fmt.Errorf("reading the members' turns: %w", err)
		}
	}
	watch.Add(m, time.Now())
	return m.Members, nil
}

// RemoveMember watches the member for as long as the watch asks, takes a snapshot, and removes it. It stops at the
// first sign that the member may still be needed.
func (r Runner) RemoveMember(ctx context.Context, id etcd.ID, watch *Watch, from Kubernetes) error {
	for hasSnapshot := false; ; {
		members, err := r.look(ctx, watch, from)
		if err != nil {
			return err
		}
		member, isMember := members.Find(id)
		if !isMember {
			r.say("There is nothing to remove: etcd has no member %s, but %s", id, members)
			return requireSoundQuorum(members)
		}
		switch timeLeft, err := watch.MayRemove(member); {
		case err != nil:
			return err
		case r.DryRun:
			r.say("Would watch %s for %s, and remove it unless it comes back", member, timeLeft)
			return r.snapshotFirst(ctx)
		case timeLeft > 0:
			r.say("No voter hears from %s, which has no Node. Watching it for another %s",
				member, timeLeft.Round(time.Second))
			if !controller.Sleep(ctx, min(timeLeft, WatchPeriod)) {
				return context.Cause(ctx)
			}
		case !hasSnapshot: // That takes time, so the checks are then made once more.
			if err := r.snapshotFirst(ctx); err != nil {
				return err
			}
			hasSnapshot = true
		default:
			request := &etcdserverpb.MemberRemoveRequest{ID: uint64(id)}
			if _, err := members.Healthy()[0].Client.Cluster.MemberRemove(ctx, request); err != nil {
				return fmt.Errorf("removing %s: %w", member, err)
			}
			r.say("Removed %s", member)
			return nil
		}
	}
}

// RemoveStaleMember is to be called every WatchPeriod, beside each member. The one beside the leader removes at most
// one member that the watch has found stale.
func (r Runner) RemoveStaleMember(ctx context.Context, watch *Watch, from Kubernetes) error {
	members, err := r.look(ctx, watch, from)
	if err != nil || !slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Local && m.Leader }) {
		return err
	}
	for _, member := range members {
		if timeLeft, err := watch.MayRemove(member); err == nil && timeLeft == 0 {
			return r.RemoveMember(ctx, member.ID, watch, from)
		}
	}
	return nil
}
