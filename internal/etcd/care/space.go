package care

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// fullPercent of the quota leaves so little room that the alarm would soon be raised again.
	fullPercent = 95
	// settleTime is enough for some write to be tried, at which a member that is still full raises the alarm again.
	settleTime = 2 * time.Second
)

// ErrStillFull begins the error of a recovery that has done all that it can. Another would do no better.
var ErrStillFull = errors.New("NOSPACE stays")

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
	// A run that has compacted already has saved the only snapshot with the history in it.
	if !isCompacted(ctx, members.Healthy()[0]) {
		if err := r.snapshotFirst(ctx); err != nil {
			return true, err
		}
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
	return true, r.disarmIfThereIsRoom(ctx, members)
}

func isCompacted(ctx context.Context, m etcd.Member) bool {
	ctx, cancel := context.WithTimeout(ctx, etcd.AnswerTimeout)
	defer cancel()
	_, err := m.Client.KV.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health"), Revision: m.Revision - 1})
	return errors.Is(err, rpctypes.ErrGRPCCompacted)
}

func leaderLast(members etcd.Members) etcd.Members {
	slices.SortStableFunc(members, func(a, b etcd.Member) int { return kube.TrueFirst(!a.Leader, !b.Leader) })
	return members
}

// compact asks each member, because an answer says only that the one who gives it has finished.
func (r Runner) compact(ctx context.Context, healthy etcd.Members) error {
	ctx, cancel := context.WithTimeout(ctx, busyLimit)
	defer cancel()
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
		// If someone else has ended the alarm, etcd is in use again, and a member needs its turn.
		if err != nil || len(left) == 0 || !members.HasAlarm(protocol.AlarmNoSpace) {
			return members, err
		}
		if err := r.defragmentMember(ctx, left[0]); err != nil {
			return nil, err
		}
		done.Insert(left[0].ID)
	}
}

// disarmIfThereIsRoom also sees whether the alarm comes back, since a quota or a member may be out of sight.
func (r Runner) disarmIfThereIsRoom(ctx context.Context, members etcd.Members) error {
	healthy := members.Healthy()
	stillFull := func(cause string) error {
		return fmt.Errorf("%w, because %s; delete objects or raise --quota-backend-bytes on every member, and then "+
			"recover again. %s", ErrStillFull, cause, DescribeLargestKinds(ctx, healthy[0].Client))
	}
	for _, m := range healthy {
		if d := m.Database; d.Fills(d.Size, fullPercent) {
			return stillFull(fmt.Sprintf("live data fills %s of the quota of %s on %s",
				message.Bytes(d.Size), message.Bytes(d.Quota), m))
		}
	}
	if err := disarmNoSpace(ctx, healthy[0].Client); err != nil {
		return err
	}
	r.say("Disarmed NOSPACE")
	leftOut := kube.Find(members, func(m etcd.Member) bool { return !m.IsHealthy() })
	if leftOut.ID != 0 {
		r.say("Left out %s (%v). If it raises the alarm again, recover once more", leftOut, leftOut.Failure)
	}
	controller.Sleep(ctx, settleTime)
	switch members, err := r.Cluster.Observe(ctx); {
	case err != nil || !members.HasAlarm(protocol.AlarmNoSpace):
		return err
	case leftOut.ID != 0:
		return fmt.Errorf("%w, perhaps because %s was left out; recover again on that machine, or remove that member",
			ErrStillFull, leftOut)
	}
	return stillFull("etcd has raised it again at once")
}

// disarmNoSpace leaves every other alarm as it is.
func disarmNoSpace(ctx context.Context, client *etcd.Client) error {
	ctx, cancel := context.WithTimeout(ctx, busyLimit)
	defer cancel()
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
	return nil
}
