package nodelifecycle

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// eventSink ends its requests with the controller. client-go's own would wait for ever on a server that hangs.
type eventSink struct {
	lifetime context.Context
	timeout  time.Duration
	events   coreclient.EventInterface
}

func (s eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(s.lifetime, s.timeout)
	defer cancel()
	return s.events.CreateWithEventNamespaceWithContext(ctx, event)
}

func (s eventSink) Update(event *corev1.Event) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(s.lifetime, s.timeout)
	defer cancel()
	return s.events.UpdateWithEventNamespaceWithContext(ctx, event)
}

func (s eventSink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(s.lifetime, s.timeout)
	defer cancel()
	return s.events.PatchWithEventNamespaceWithContext(ctx, event, patch)
}
