package care

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// startWithin is how long after the grant of its turn a defragmentation may still begin. It is well within the time
// after which the turn of a silent owner ends.
const startWithin = 15 * time.Second

// Work is what is done in a turn.
type Work = func(context.Context) error

// TurnRequest returns a new request for the turn of a defragmentation. Unlike other locks it ends if its owner dies,
// since the member is then not healthy until etcd has finished, and no later step can take it down.
func TurnRequest(node string) turn.Request {
	return turn.Request{
		Node: node, Owner: "planeguard-etcd", Reason: "defragmentation", ID: turn.NewID(),
		Renewing: true, EndsUnlessRenewed: true,
	}
}

// Defragmentation says which members to defragment, and how they get their turns.
type Defragmentation struct {
	// InTurn calls work while the member, which is one of all, has its turn to be out.
	InTurn func(ctx context.Context, member etcd.Member, all etcd.Members, work Work) error
	// All takes in the members that have little to gain.
	All bool
	// OnlyLocal leaves the other members to their own agents.
	OnlyLocal bool
}

func (d Defragmentation) wants(m etcd.Member) bool { return d.All || m.Database.NeedsDefragmenting() }

// next returns the members of which any one may be next: the leader only once no other is left.
func (d Defragmentation) next(members etcd.Members, done sets.Set[etcd.ID]) etcd.Members {
	left := kube.Filter(members.Voters(), func(m etcd.Member) bool { return d.wants(m) && !done.Has(m.ID) })
	return kube.Filter(left, func(m etcd.Member) bool {
		return (!m.Leader || len(left) == 1) && (m.Local || !d.OnlyLocal)
	})
}

// Defragment takes one member at a time, and returns how many it has done.
func (r Runner) Defragment(ctx context.Context, d Defragmentation) (int, error) {
	for done := sets.New[etcd.ID](); ; {
		members, err := r.observeIdle(ctx)
		if err == nil {
			err = mayDefragment(members)
		}
		next := d.next(members, done)
		if err != nil || len(next) == 0 {
			return len(done), err
		}
		member := next[0]
		if r.DryRun {
			r.say("Would defragment %s, which %s", member, describeDatabase(member.Database))
		} else if err := d.InTurn(ctx, member, members, func(ctx context.Context) error {
			return r.defragmentInTurn(ctx, member.ID, d.wants)
		}); err != nil {
			return len(done), err
		}
		done.Insert(member.ID)
	}
}

// mayDefragment requires every voter to be healthy. The others are needed meanwhile, and etcd before 3.5.23 and 3.6.5
// can corrupt a member that is defragmented while it catches up.
func mayDefragment(members etcd.Members) error {
	if err := requireSoundQuorum(members); err != nil {
		return err
	} else if members.HasAlarm(protocol.AlarmNoSpace) {
		return refuse("etcd has raised the alarm NOSPACE, so no member can get a turn; " +
			"run planeguard etcd recover-space")
	}
	for _, m := range members.Voters() {
		if !m.IsHealthy() {
			return refuse("%s is down or has not caught up (%v); try again when it is healthy", m, m.Failure)
		}
	}
	return nil
}

// defragmentInTurn looks again, since the turn may have been long in coming.
func (r Runner) defragmentInTurn(ctx context.Context, id etcd.ID, wants func(etcd.Member) bool) error {
	starting, cancel := context.WithTimeout(ctx, startWithin)
	defer cancel()
	for hasHandedOver := false; ; hasHandedOver = true {
		members, err := r.Cluster.Observe(starting)
		if err = cmp.Or(err, mayDefragment(members), starting.Err()); err != nil {
			return err
		}
		member, isMember := members.Find(id)
		others := kube.Filter(members.Voters(), func(m etcd.Member) bool { return m.ID != id })
		switch {
		case !isMember || !wants(member):
			return nil
		case !member.Leader || len(others) == 0:
			return r.defragmentMember(ctx, member)
		case hasHandedOver:
			return refuse("%s leads again after it has handed over; try again when etcd has a steady leader", member)
		}
		successor := slices.MinFunc(others, func(a, b etcd.Member) int {
			return kube.TrueFirst(!a.Database.NeedsDefragmenting(), !b.Database.NeedsDefragmenting())
		})
		r.say("Moving the leadership from %s to %s", member, successor)
		request := &etcdserverpb.MoveLeaderRequest{TargetID: uint64(successor.ID)}
		if _, err := member.Client.Maintenance.MoveLeader(starting, request); err != nil {
			return fmt.Errorf("moving the leadership from %s: %w", member, err)
		}
	}
}

// defragmentMember returns when the member is healthy again. It sets no time limit, since etcd would go on anyway.
func (r Runner) defragmentMember(ctx context.Context, member etcd.Member) error {
	r.say("Defragmenting %s, which %s", member, describeDatabase(member.Database))
	began, client := time.Now(), member.Client
	if _, err := client.Maintenance.Defragment(ctx, &etcdserverpb.DefragmentRequest{}); err != nil {
		return fmt.Errorf("defragmenting %s: %w", member, err)
	}
	took := time.Since(began).Round(100 * time.Millisecond)
	var status *etcdserverpb.StatusResponse
	var failure error
	if wait.PollUntilContextTimeout(ctx, pollPause, busyLimit, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, etcd.AnswerTimeout)
		defer cancel()
		if failure = client.ReadThroughQuorum(ctx); failure == nil {
			status, failure = client.Maintenance.Status(ctx, &etcdserverpb.StatusRequest{})
		}
		return failure == nil, nil
	}) != nil {
		return fmt.Errorf("%s is defragmented, but has not caught up: %w", member, failure)
	}
	r.say("Defragmented %s in %s, to %s", member, took, message.Bytes(status.DbSize))
	return nil
}

func describeDatabase(d protocol.Database) string {
	return fmt.Sprintf("uses %s of its file of %s", message.Bytes(d.InUse), message.Bytes(d.Size))
}
