package guestcluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/guestclient"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// startCleanup runs node cleanup on one connection, and again after a pause whenever that gives up.
func (w *worker) startCleanup(ctx context.Context, client guestclient.Interface) {
	ctx, cancel := context.WithCancel(muted(ctx))
	var running sync.WaitGroup
	running.Go(func() {
		for controller.Sleep(ctx, time.Until(w.backoffUntil)) {
			if err := w.runCleanup(ctx, client); ctx.Err() == nil {
				const text = "The guest answers, but its Nodes are not being watched: %v"
				w.setReachable(conditions.Found("NodesNotWatched", text, err), nil)
				w.backoffUntil = time.Now().Add(backoffPeriods * w.period)
			}
		}
	})
	w.stopCleanup = func() {
		cancel()
		running.Wait()
	}
}

// runCleanup returns why it has ended. The deletion budget is stored in the guest, so a restart does not reset it.
func (w *worker) runCleanup(ctx context.Context, client guestclient.Interface) error {
	spec := w.guest.Spec.NodeCleanup
	selector, err := labels.ValidatedSelectorFromSet(spec.NodeSelector)
	if err != nil { // The CRD refuses this, but not in a GuestCluster that is already stored.
		return fmt.Errorf("spec.nodeCleanup.nodeSelector has an invalid label; correct %q", spec.NodeSelector)
	}
	provider, err := w.deps.Provider(w.guest)
	if err != nil {
		return err
	}
	orDefault := func(d *metav1.Duration) time.Duration { return ptr.Deref(d, metav1.Duration{}).Duration }
	config := nodelifecycle.Config{
		Selector: selector, ControlPlane: spec.ControlPlane, DryRun: spec.DryRun,
		ConfirmFor: orDefault(spec.ConfirmFor), MinimumNodeAge: orDefault(spec.MinimumNodeAge),
		MaxDeletions: ptr.Deref(spec.MaxDeletions, intstr.IntOrString{}), BudgetPeriod: orDefault(spec.BudgetPeriod),
		RecheckPeriod: w.period, Concurrency: concurrentNodes,
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	cleanup, err := nodelifecycle.New(config, nodelifecycle.Dependencies{
		API: client, Nodes: guestclient.WatchNodes(ctx, client, giveUp), Provider: limited(provider),
		Recorder: controller.NewLoggingRecorder("guest " + keyOf(w.guest)),
		OnStatus: func(status nodelifecycle.Status) {
			w.setReachable(asExpected("The guest answers, and its Nodes are being watched"), status.Nodes)
		},
	})
	if err != nil {
		return err
	}
	cleanup.Run(ctx, 1)
	return context.Cause(ctx)
}

// limited keeps a guest with very many unready Nodes from flooding the host.
func limited(provider nodelifecycle.Provider) nodelifecycle.Provider {
	limiter := rate.NewLimiter(providerCallsPerSecond, 5*providerCallsPerSecond)
	return nodelifecycle.ProviderFunc(func(ctx context.Context, node *corev1.Node) (nodelifecycle.State, error) {
		if err := limiter.Wait(ctx); err != nil {
			return "", err
		}
		return provider.State(ctx, node)
	})
}
