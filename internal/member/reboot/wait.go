package reboot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// lostAfter outlasts an election of etcd's leader, and a restart of etcd or of the agent.
const lostAfter = 30 * time.Second

var (
	errToldToGo  = errors.New("the wait was ended by a signal")
	errOnlyVoter = errors.New("this is etcd's only member, so there is no other to wait for")
	errNoQuorum  = fmt.Errorf("for %s no turn could be asked for, and no etcd on this machine has been "+
		"part of a quorum", lostAfter)
)

// awaitTurn returns when the machine may go down, with or without a turn, and says which.
func (u *unit) awaitTurn(ctx context.Context) {
	ctx, cancel := context.WithTimeoutCause(ctx, u.timeout, fmt.Errorf("none was granted within %s", u.timeout))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() { giveUp(u.awaitNothingToProtect(ctx)) }()

	u.say("The reboot waits for this member's turn, for at most %s. To go ahead now, run: systemctl kill %s",
		u.timeout, protocol.RebootUnitName)
	var last string
	progress := func(waitingFor string) {
		if waitingFor != last && ctx.Err() == nil {
			u.say("Waiting: %s", waitingFor)
		}
		last = waitingFor
	}
	for {
		err := u.agent.begin(ctx, progress)
		if err == nil {
			u.say("It is this member's turn, and the reboot goes ahead.")
			return
		}
		if progress(err.Error()); !controller.Sleep(ctx, retryPause) {
			u.say("The reboot goes ahead WITHOUT a turn: %v.", context.Cause(ctx))
			return
		}
	}
}

// awaitNothingToProtect returns once it is known that no turn can be had, and that going without one costs no vote. It
// asks etcd itself, since after a boot with no quorum the kubelet cannot start the agent.
func (u *unit) awaitNothingToProtect(ctx context.Context) error {
	installer, _ := etcd.FindInstaller() // With no certificate, an etcd that runs may still be voting.
	local := etcd.Connect(ctx, u.etcdEndpoint, installer.Credentials, &net.Dialer{Timeout: etcd.AnswerTimeout})
	var told sync.Once
	for lostSince := time.Now(); ; {
		hasTurns := u.agent.call(ctx, protocol.TurnsPath) == nil
		switch isVoting, unknown := askVote(ctx, local); {
		case hasTurns:
			lostSince = time.Now()
		case isOnlyMember(ctx, local):
			return errOnlyVoter
		case isVoting:
			lostSince = time.Now()
		case unknown != nil && ctx.Err() == nil:
			told.Do(func() { u.say("It is not known whether etcd has a quorum, so the wait goes on: %v.", unknown) })
			lostSince = time.Now()
		case time.Since(lostSince) >= lostAfter:
			return errNoQuorum
		}
		if !controller.Sleep(ctx, retryPause) {
			return context.Cause(ctx)
		}
	}
}

func isOnlyMember(ctx context.Context, local *etcd.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, etcd.AnswerTimeout)
	defer cancel()
	listed, err := local.Cluster.MemberList(ctx, &etcdserverpb.MemberListRequest{})
	return err == nil && len(listed.Members) == 1
}

// askVote says no if nothing listens, or etcd cannot read through a quorum. A refused certificate is an error.
func askVote(ctx context.Context, local *etcd.Client) (isVoting bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.AnswerTimeout)
	defer cancel()
	err := local.ReadThroughQuorum(ctx)
	if result := etcd.ResultOf(err); result.StatusCode != 0 || result.TimedOut || result.NotListening {
		return result.Passed(), nil
	}
	return false, err
}
