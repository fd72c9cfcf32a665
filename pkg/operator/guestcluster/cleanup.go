package guestcluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/openshift/library-go/pkg/operator/events"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// What one guest may cost the operator and the host.
const (
	nodesAtOnce        = 4
	questionsPerSecond = 20
	maxNodes           = 10_000
	maxNodeBytes       = 16 << 20
	listTimeout        = time.Minute
)

var (
	errTooLarge = fmt.Errorf("it has more than %d of them, or more than %d MiB of their labels and taints", maxNodes, maxNodeBytes>>20)
	errNoList   = fmt.Errorf("it did not list them within %s; the credentials must allow list and watch", listTimeout)
)

// cleanup is node cleanup running on one connection. Its budget is in the guest, so it outlasts this.
type cleanup struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// muted keeps client-go from logging a guest's answers, in which the guest could quote its own credentials.
func muted(ctx context.Context) context.Context { return klog.NewContext(ctx, logr.Discard()) }

func startCleanup(ctx context.Context, guest *v1alpha1.GuestCluster, client kubernetes.Interface,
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
				Client: client, Provider: limited(provider),
				Recorder: events.NewLoggingEventRecorder("guest "+keyOf(guest), clock.RealClock{}),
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
	scale := &nodeScale{sizes: map[string]int{}, overloaded: func() { c.cancel(errTooLarge) }}
	factory := informers.NewSharedInformerFactoryWithOptions(deps.Client, 0, informers.WithTransform(scale.trimAndWeigh))
	deps.Nodes = factory.Core().V1().Nodes()
	informer := deps.Nodes.Informer()
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: scale.remove}); err != nil {
		return err
	}
	controller, err := nodelifecycle.New(config, deps)
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { informer.RunWithContext(ctx) })

	// library-go would wait for the cache too, and end the process after ten minutes.
	listCtx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if cache.WaitForCacheSync(listCtx.Done(), informer.HasSynced) {
		controller.Run(ctx, 1)
	} else {
		c.cancel(errNoList)
	}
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

// nodeScale weighs what a guest puts in the operator's memory, which also holds the host's guard.
type nodeScale struct {
	overloaded func()

	mu    sync.Mutex
	sizes map[string]int
	total int
}

func (s *nodeScale) trimAndWeigh(item any) (any, error) {
	item, err := nodelifecycle.Trim(item)
	if node, isNode := item.(*corev1.Node); isNode {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.total += node.Size() - s.sizes[node.Name]
		if s.sizes[node.Name] = node.Size(); len(s.sizes) > maxNodes || s.total > maxNodeBytes {
			s.overloaded()
		}
	}
	return item, err
}

func (s *nodeScale) remove(item any) {
	if name, err := cache.DeletionHandlingObjectToName(item); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.total -= s.sizes[name.Name]
		delete(s.sizes, name.Name)
	}
}
