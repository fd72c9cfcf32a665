package care

import (
	"context"
	"fmt"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// pollPause is the time between two looks at a member that is busy.
	pollPause = 200 * time.Millisecond
	// busyLimit is how long a member may take to compact, to catch up, or to end someone else's defragmentation.
	busyLimit = 10 * time.Minute
)

// Runner does the work on one cluster. Its methods may run at the same time.
type Runner struct {
	Cluster *etcd.Cluster
	// Progress is told of each step, in a sentence.
	Progress func(string)
	// DryRun makes every check, tells of each step, and changes nothing.
	DryRun bool
	// SnapshotFile gets a snapshot before anything is removed or compacted. With "", none is taken.
	SnapshotFile string
}

// refuse says that the work is not safe now, and that nothing more was changed.
func refuse(format string, args ...any) error {
	return turn.RefusedError{Why: fmt.Sprintf(format, args...)}
}

func (r Runner) say(format string, args ...any) { r.Progress(fmt.Sprintf(format, args...)) }

// observeIdle waits until no member is being defragmented. That goes on whatever becomes of the one who asked for it.
func (r Runner) observeIdle(ctx context.Context) (etcd.Members, error) {
	for began := time.Now(); ; {
		members, err := r.Cluster.Observe(ctx)
		busy := kube.Find(members, func(m etcd.Member) bool { return m.Defragmenting })
		if err != nil || !busy.Defragmenting {
			return members, err
		} else if time.Since(began) > busyLimit {
			return nil, fmt.Errorf("%s has not read its database for %s; check its disk", busy, busyLimit)
		}
		r.say("Waiting for %s, which is being defragmented", busy)
		if !controller.Sleep(ctx, pollPause) {
			return nil, context.Cause(ctx)
		}
	}
}

// requireSoundQuorum comes before every change.
func requireSoundQuorum(members etcd.Members) error {
	if members.HasAlarm(protocol.AlarmCorrupt) {
		return refuse("etcd has raised the alarm CORRUPT, so its members may differ; %s", protocol.CorruptRemedy)
	} else if len(members.Healthy()) == 0 {
		return refuse("etcd has no quorum; start its members again, or restore a snapshot")
	}
	return nil
}
