package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	managerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/controller-manager/pkg/healthz"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// stalledAfter is several of the controller's resyncs.
const stalledAfter = 5 * time.Minute

// cleanupLoop takes the place of upstream's node lifecycle controller.
type cleanupLoop struct {
	config      *nodelifecycle.Config
	lastSummary atomic.Pointer[time.Time]
}

func (l *cleanupLoop) constructor(
	identity app.ControllerInitContext, completed *config.CompletedConfig, cloud cloudprovider.Interface,
) app.InitFunc {
	return func(ctx context.Context, _ managerapp.ControllerContext) (controller.Interface, bool, error) {
		client, err := completed.ClientBuilder.Client(identity.ClientName)
		if err != nil {
			return nil, false, err
		}
		metrics := registerMetrics()
		cleanup, err := nodelifecycle.New(*l.config, nodelifecycle.Dependencies{
			Client:   client,
			Provider: metrics.timed(cloud.(nodelifecycle.Provider)), // The flags allow only hostpod, which is one.
			Nodes:    completed.SharedInformers.Core().V1().Nodes(),
			OnSummary: func(summary nodelifecycle.Summary) {
				l.lastSummary.Store(new(time.Now()))
				metrics.show(summary)
			},
		})
		if err != nil {
			return nil, false, err
		}
		l.lastSummary.Store(new(time.Now()))
		go cleanup.Run(ctx, 1)
		return l, true, nil
	}
}

// Name is that of the controller that it replaces, so that --controllers works as upstream documents it.
func (*cleanupLoop) Name() string { return names.CloudNodeLifecycleController }

// HealthChecker returns the loop itself.
func (l *cleanupLoop) HealthChecker() healthz.UnnamedHealthChecker { return l }

// Check fails only for a stalled loop. A restart would not mend a provider, and would reset every confirmation.
func (l *cleanupLoop) Check(*http.Request) error {
	if silent := time.Since(*l.lastSummary.Load()); silent > stalledAfter {
		return fmt.Errorf("node cleanup has not reported for %s", silent.Round(time.Second))
	}
	return nil
}

type cleanupMetrics struct {
	nodes   *metrics.GaugeVec
	deleted *metrics.Counter
	calls   *metrics.HistogramVec
	// last is the summary that the metrics show.
	last nodelifecycle.Summary
}

func registerMetrics() *cleanupMetrics {
	const prefix = "planeguard_node_cleanup_"
	m := &cleanupMetrics{
		nodes: metrics.NewGaugeVec(&metrics.GaugeOpts{
			Name: prefix + "nodes", Help: "Nodes that are not Ready, by the reason that they are still there.",
		}, []string{"reason", "held_back"}),
		deleted: metrics.NewCounter(&metrics.CounterOpts{
			Name: prefix + "deleted_nodes_total", Help: "Nodes deleted because their machine was gone.",
		}),
		calls: metrics.NewHistogramVec(&metrics.HistogramOpts{
			Name: prefix + "provider_call_duration_seconds", Help: "Calls to the provider, by answer.",
			Buckets: metrics.ExponentialBuckets(0.01, 4, 6),
		}, []string{"answer"}),
	}
	legacyregistry.MustRegister(m.nodes, m.deleted, m.calls)
	return m
}

func (m *cleanupMetrics) show(summary nodelifecycle.Summary) {
	counts := map[nodelifecycle.Reason]float64{}
	for _, node := range m.last.Nodes {
		counts[node.Reason] = 0
	}
	for _, node := range summary.Nodes {
		counts[node.Reason]++
	}
	for reason, count := range counts {
		m.nodes.WithLabelValues(string(reason), strconv.FormatBool(reason.HoldsBack())).Set(count)
	}
	m.deleted.Add(float64(summary.Deleted - m.last.Deleted))
	m.last = summary
}

func (m *cleanupMetrics) timed(provider nodelifecycle.Provider) nodelifecycle.Provider {
	return nodelifecycle.ProviderFunc(func(ctx context.Context, node *corev1.Node) (nodelifecycle.State, error) {
		began := time.Now()
		state, err := provider.State(ctx, node)
		answer := string(state)
		if err != nil {
			answer = "Error"
		}
		// The check that the provider finds a Ready Node cancels the calls that it no longer needs.
		if !errors.Is(ctx.Err(), context.Canceled) {
			m.calls.WithLabelValues(answer).Observe(time.Since(began).Seconds())
		}
		return state, err
	})
}
