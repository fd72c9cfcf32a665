package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

type cleanupMetrics struct {
	nodes   *metrics.GaugeVec
	deleted *metrics.Counter
	calls   *metrics.HistogramVec
	// last is the summary that the metrics show.
	last nodelifecycle.Summary
}

func registerMetrics() *cleanupMetrics {
	const namespace, subsystem = "planeguard", "node_cleanup"
	m := &cleanupMetrics{
		nodes: metrics.NewGaugeVec(&metrics.GaugeOpts{
			Namespace: namespace, Subsystem: subsystem, Name: "nodes", Help: "Nodes that are not Ready, by the reason that they are still there.",
		}, []string{"reason", "held_back"}),
		deleted: metrics.NewCounter(&metrics.CounterOpts{
			Namespace: namespace, Subsystem: subsystem, Name: "deleted_nodes_total", Help: "Nodes deleted because their machine was gone.",
		}),
		calls: metrics.NewHistogramVec(&metrics.HistogramOpts{
			Namespace: namespace, Subsystem: subsystem, Name: "provider_call_duration_seconds", Help: "Calls to the provider, by answer.",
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
		// The search for a Ready Node cancels the calls that it no longer needs.
		if !errors.Is(ctx.Err(), context.Canceled) {
			m.calls.WithLabelValues(answer).Observe(time.Since(began).Seconds())
		}
		return state, err
	})
}
