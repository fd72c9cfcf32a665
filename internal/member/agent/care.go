package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/etcd/care"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/member/monitor"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// alarmPeriod costs nothing, since the monitor reads the alarms anyway.
	alarmPeriod      = time.Second
	defragmentPeriod = 30 * time.Second
	// restAfterWork keeps a busy cluster from having a member out all the time.
	restAfterWork = 10 * time.Minute
)

// etcdCare does unattended what planeguard etcd does on command.
type etcdCare struct {
	node, snapshotDir string
	cluster           *etcd.Cluster
	checks            *monitor.Monitor
	servers           *apiServers
	locks             turn.Client
}

// careTasks returns a loop for each kind of care that the flags ask for.
func (o options) careTasks(
	ctx context.Context, checks *monitor.Monitor, servers *apiServers, locks turn.Client,
) (tasks []func(context.Context), _ error) {
	c := etcdCare{node: o.node, snapshotDir: o.snapshotDir, checks: checks, servers: servers, locks: locks}
	c.cluster = etcd.NewCluster(ctx, []string{o.etcd.URL}, o.etcd.Credentials())
	for _, kind := range o.care {
		task, err := c.task(protocol.Care(kind))
		if err != nil {
			return nil, err
		} else if o.etcd.CertFile == "" {
			return nil, errors.New("--etcd-care needs --etcd-ca, --etcd-cert and --etcd-key")
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

func logStep(step string) { klog.InfoS("Caring for etcd", "step", step) }

func (c etcdCare) runner(snapshot string) care.Runner {
	return care.Runner{Cluster: c.cluster, Progress: logStep, SnapshotFile: filepath.Join(c.snapshotDir, snapshot)}
}

// task returns the loop that does one kind of care.
func (c etcdCare) task(kind protocol.Care) (func(context.Context), error) {
	switch kind {
	case protocol.Defragment:
		return c.repeat(kind, defragmentPeriod, restAfterWork, c.defragment), nil
	case protocol.RecoverSpace:
		return c.repeat(kind, alarmPeriod, restAfterWork, c.recoverSpace), nil
	case protocol.RemoveStaleMembers:
		watch := &care.Watch{StaleAfter: care.StaleAfter}
		from := care.Kubernetes{ListNodes: c.listNodes, ListTurns: c.listTurns}
		remove := func(ctx context.Context, _ *protocol.EtcdCluster) error {
			return c.runner(care.BeforeRemoval).RemoveStaleMember(ctx, watch, from)
		}
		// After a much longer pause the watch would start again, and the failure would seem to have ended.
		return c.repeat(kind, care.WatchPeriod, 2*care.WatchPeriod, remove), nil
	}
	return nil, fmt.Errorf("--etcd-care %q: must be Defragment, RemoveStaleMembers or RecoverSpace", kind)
}

// repeat calls work while this node's etcd is healthy. A failure is reported, and doubles the pause up to longest.
func (c etcdCare) repeat(
	kind protocol.Care, period, longest time.Duration, work func(context.Context, *protocol.EtcdCluster) error,
) func(context.Context) {
	return func(ctx context.Context) {
		for pause := period; controller.Sleep(ctx, pause); {
			local := c.checks.HealthyEtcd()
			if local == nil {
				continue
			}
			err := work(ctx, local)
			if err == nil {
				pause = period
				c.checks.SetCareFailure(kind, "")
				continue
			}
			klog.InfoS("Caring for etcd has stopped, and will be tried again", "care", kind, "cause", err)
			if turn.IsRefused(err) {
				continue
			}
			c.checks.SetCareFailure(kind, message.Clip(err.Error()))
			if pause = min(2*pause, longest); errors.Is(err, care.ErrStillFull) {
				pause = longest
			}
		}
	}
}

// recoverSpace is left to the agent beside the leader, since nothing can be written by which to choose another.
func (c etcdCare) recoverSpace(ctx context.Context, local *protocol.EtcdCluster) (err error) {
	if local.LocalIsLeader() && slices.Contains(local.Alarms, protocol.AlarmNoSpace) {
		_, err = c.runner(care.BeforeCompaction).RecoverSpace(ctx)
	}
	return err
}

func (c etcdCare) defragment(ctx context.Context, local *protocol.EtcdCluster) error {
	if !local.Database.NeedsDefragmenting() {
		return nil
	}
	runner := care.Runner{Cluster: c.cluster, Progress: logStep}
	done, err := runner.Defragment(ctx, care.Defragmentation{InTurn: c.inTurn, OnlyLocal: true})
	if done > 0 {
		c.checks.SetCareFailure(protocol.Defragment, "")
		controller.Sleep(ctx, restAfterWork)
		return nil
	}
	return err
}

// inTurn asks only once, so that no drain has to queue behind it.
func (c etcdCare) inTurn(ctx context.Context, _ etcd.Member, _ etcd.Members, work care.Work) error {
	request := care.TurnRequest(c.node)
	if err := c.locks.Begin(ctx, request, 0); err != nil {
		return turn.RefusedError{Why: "it has no turn: " + err.Error()}
	}
	renewing, stop := context.WithCancel(ctx)
	defer stop()
	go c.locks.KeepRenewing(renewing, request)
	err := work(ctx)
	if ctx.Err() != nil { // A request may still be on its way to etcd.
		return errors.Join(err, ctx.Err())
	}
	_ = c.locks.End(ctx, request) // It then ends by itself.
	return err
}

func (c etcdCare) listTurns(ctx context.Context, _ etcd.Members) (turn.Record, error) {
	return c.locks.List(ctx)
}

func (c etcdCare) listNodes(ctx context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	return onAnyServer(ctx, c.servers, func(ctx context.Context, client apiClient) (*corev1.NodeList, error) {
		return client.core.Nodes().List(ctx, options)
	})
}
