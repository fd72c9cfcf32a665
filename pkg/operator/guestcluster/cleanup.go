package guestcluster

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// What one guest may cost the host.
const (
	nodesAtOnce        = 4
	questionsPerSecond = 20
)

// cleanup is node cleanup running on one connection. Its budget is in the guest, so it outlasts this.
type cleanup struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// muted keeps client-go from logging a Secret, or a guest's answers, which could quote its credentials.
func muted(ctx context.Context) context.Context { return klog.NewContext(ctx, logr.Discard()) }

func startCleanup(ctx context.Context, guest *v1alpha1.GuestCluster, client guestClient,
	providerOf func(*v1alpha1.GuestCluster) (nodelifecycle.Provider, error), period time.Duration, report func(finding, []nodelifecycle.NodeStatus),
) *cleanup {
	runCtx, cancel := context.WithCancelCause(muted(ctx))
	c := &cleanup{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		defer cancel(nil)
		provider, err := providerOf(guest)
		if err == nil {
			err = c.run(runCtx, cleanupConfig(guest.Spec.NodeCleanup, period), nodelifecycle.Dependencies{
				Client: client, Nodes: newNodeCache(client, cancel), Provider: limited(provider),
				Recorder: controller.NewLoggingRecorder("guest " + keyOf(guest)),
				OnSummary: func(summary nodelifecycle.Summary) {
					report(found(conditions.AsExpected, "The guest answers, and its Nodes are being watched"), summary.Nodes)
				},
			})
		}
		if !errors.Is(err, context.Canceled) {
			report(found("NodesNotWatched", "The guest answers, but its Nodes are not being watched: %v", err), nil)
		}
	}()
	return c
}

// run returns why it has ended.
func (c *cleanup) run(ctx context.Context, config nodelifecycle.Config, deps nodelifecycle.Dependencies) error {
	nodeController, err := nodelifecycle.New(config, deps)
	if err != nil {
		return err
	}
	// Nothing waits for the informer, which sleeps out its back-off even when it is stopped, and then asks no more.
	informer := deps.Nodes.Informer()
	go informer.RunWithContext(ctx)

	// library-go would wait for the cache too, and end the process after ten minutes.
	listCtx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(listCtx.Done(), informer.HasSynced) {
		c.cancel(errNoList)
	}
	nodeController.Run(ctx, 1) // Even once it is too late, because only this releases its queues.
	return context.Cause(ctx)
}

// stop returns when no request is under way.
func (c *cleanup) stop() {
	c.cancel(nil)
	<-c.done
}

func (c *cleanup) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func cleanupConfig(spec v1alpha1.NodeCleanup, period time.Duration) nodelifecycle.Config {
	orDefault := func(d *metav1.Duration) time.Duration { return ptr.Deref(d, metav1.Duration{}).Duration }
	return nodelifecycle.Config{
		// A label that no Node could have selects none.
		Selector:     labels.SelectorFromValidatedSet(spec.NodeSelector),
		ControlPlane: spec.ControlPlane, DryRun: spec.DryRun,
		ConfirmFor: orDefault(spec.ConfirmFor), MinimumNodeAge: orDefault(spec.MinimumNodeAge),
		MaxDeletions: ptr.Deref(spec.MaxDeletions, intstr.IntOrString{}), BudgetPeriod: orDefault(spec.BudgetPeriod),
		RecheckPeriod: period, Concurrency: nodesAtOnce,
	}
}

// limited keeps a guest with very many unready Nodes from flooding the host.
func limited(provider nodelifecycle.Provider) nodelifecycle.Provider {
	limiter := rate.NewLimiter(questionsPerSecond, 5*questionsPerSecond)
	return nodelifecycle.ProviderFunc(func(ctx context.Context, node *corev1.Node) (nodelifecycle.State, error) {
		if err := limiter.Wait(ctx); err != nil {
			return "", err
		}
		return provider.State(ctx, node)
	})
}
