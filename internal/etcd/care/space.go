package care

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// fullPercent of the quota leaves so little room that the alarm would soon be raised again.
const fullPercent = 95

// RecoverSpace ends the alarm NOSPACE, and reports whether there was one. It writes no key, and needs no API server.
//
// No turn can be had meanwhile. But etcd takes no write either, so a member that is down is no reason to wait, and the
// leader need not hand over.
func (r Runner) RecoverSpace(ctx context.Context) (wasFull bool, _ error) {
	members, err := r.observeIdle(ctx)
	if err != nil {
		return false, err
	} else if err := requireSoundQuorum(members); err != nil || !members.HasAlarm(protocol.AlarmNoSpace) {
		return false, err
	}
	if err := r.snapshotFirst(ctx); err != nil {
		return true, err
	}
	if r.DryRun {
		r.say("Would compact the history up to revision %d", members.Healthy()[0].Revision)
		for _, m := range leaderLast(members.Healthy()) {
			r.say("Would defragment %s, which %s", m, describeDatabase(m.Database))
		}
		r.say("Would disarm NOSPACE, if that has made room")
		return true, nil
	}
	if err := r.compact(ctx, members.Healthy()); err != nil {
		return true, err
	}
	if members, err = r.defragmentFull(ctx); err != nil {
		return true, err
	}
	for _, m := range members {
		if !m.IsHealthy() {
			r.say("Left out %s (%v). If it raises the alarm again, recover once more", m, m.Failure)
		} else if m.Database.Fills(m.Database.Size, fullPercent) {
			return true, explainFull(ctx, m)
		}
	}
	return true, r.disarmNoSpace(ctx, members.Healthy()[0].Client)
}

func leaderLast(members etcd.Members) etcd.Members {
	slices.SortStableFunc(members, func(a, b etcd.Member) int { return kube.TrueFirst(!a.Leader, !b.Leader) })
	return members
}

// compact asks each member, because an answer says only that the one who gives it has finished.
func (r Runner) compact(ctx context.Context, healthy etcd.Members) error {
	request := &etcdserverpb.CompactionRequest{Revision: healthy[0].Revision, Physical: true}
	r.say("Compacting the history up to revision %d", request.Revision)
	for _, m := range healthy {
		if _, err := m.Client.KV.Compact(ctx, request); err != nil && !errors.Is(err, rpctypes.ErrGRPCCompacted) {
			return fmt.Errorf("compacting %s: %w", m, err)
		}
	}
	return nil
}

// defragmentFull returns the members as they are afterwards. It does not go by the size in use, which etcd brings up to
// date only with its next write.
func (r Runner) defragmentFull(ctx context.Context) (etcd.Members, error) {
	for done := sets.New[etcd.ID](); ; {
		members, err := r.observeIdle(ctx)
		if err == nil {
			err = requireSoundQuorum(members)
		}
		left := leaderLast(kube.Filter(members.Healthy(), func(m etcd.Member) bool {
			return !done.Has(m.ID) && (m.Database.IsNearlyFull() || m.Database.Quota == 0)
		}))
		if err != nil || len(left) == 0 {
			return members, err
		}
		if err := r.defragmentMember(ctx, left[0]); err != nil {
			return nil, err
		}
		done.Insert(left[0].ID)
	}
}

func explainFull(ctx context.Context, m etcd.Member) error {
	return fmt.Errorf("live data fills %s of the quota of %s on %s, so NOSPACE stays; delete objects or raise "+
		"--quota-backend-bytes on every member, and then recover again. %s",
		message.Bytes(m.Database.Size), message.Bytes(m.Database.Quota), m, DescribeLargestKinds(ctx, m.Client))
}

// disarmNoSpace leaves every other alarm as it is.
func (r Runner) disarmNoSpace(ctx context.Context, client *etcd.Client) error {
	raised, err := client.Maintenance.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_GET})
	for _, alarm := range raised.GetAlarms() {
		if err == nil && alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			_, err = client.Maintenance.Alarm(ctx, &etcdserverpb.AlarmRequest{
				Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm,
			})
		}
	}
	if err != nil {
		return fmt.Errorf("disarming NOSPACE: %w", err)
	}
	r.say("Disarmed NOSPACE, so etcd takes writes again")
	return nil
}
