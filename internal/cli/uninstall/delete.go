package uninstall

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	pollPeriod = 250 * time.Millisecond
	// webhookRounds outlast the moment for which an API server still calls a guard's webhook after that is deleted.
	webhookRounds = 40
)

type deleter struct {
	cluster *connection.Connection
	out     io.Writer
}

// run deletes the step's objects, and waits until they are gone.
func (d deleter) run(ctx context.Context, s step) error {
	if s.keepsSpec {
		return d.keepSpecs(ctx, s)
	}
	var left []string
	for round := 0; ; round++ {
		objects, err := d.list(ctx, s)
		if len(left) > 0 && ctx.Err() != nil {
			return fmt.Errorf("these %s are still being deleted: %s; see their finalizers and conditions",
				s.resource.Resource, message.List(left))
		} else if err != nil || len(objects) == 0 {
			return err
		}
		left = nil
		for _, object := range objects {
			name := cache.MetaObjectToName(&object).String()
			left = append(left, name)
			err := d.delete(ctx, s, &object, round == 0)
			mayBeWebhook := apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)
			if mayBeWebhook && s.resource == pods && round < webhookRounds {
				continue
			}
			if kube.IgnoreNotFound(err, object.Name) != nil && ctx.Err() == nil {
				return fmt.Errorf("deleting %s %s: %w", s.resource.Resource, name, err)
			}
		}
		if round == 0 {
			fmt.Fprintf(d.out, "Deleting %s %s\n", s.resource.Resource, message.List(left))
		} else {
			time.Sleep(pollPeriod)
		}
	}
}

// list leaves out terminating pods. They block no drain, and those of a dead node would never go.
func (d deleter) list(ctx context.Context, s step) ([]metav1.PartialObjectMetadata, error) {
	list, err := d.cluster.Metadata.Resource(s.resource).List(ctx, metav1.ListOptions{LabelSelector: s.labels.String()})
	if d.cluster.IsNotServed(ctx, err, s.resource) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("listing %s: %w", s.resource.Resource, err)
	}
	return slices.DeleteFunc(list.Items, func(object metav1.PartialObjectMetadata) bool {
		isNamed := len(s.names) == 0 || slices.Contains(s.names, object.Name)
		matches := s.matches == nil || s.matches(&object)
		return !isNamed || !matches || s.resource == pods && object.DeletionTimestamp != nil
	}), nil
}

// delete orphans a guest's infrastructure, and then takes off the finalizer that the operator would have.
func (d deleter) delete(ctx context.Context, s step, object *metav1.PartialObjectMetadata, isFirstRound bool) error {
	client := d.cluster.Metadata.Resource(s.resource).Namespace(object.Namespace)
	isGuest := s.resource == guestClusters
	switch {
	case isGuest && (object.DeletionTimestamp == nil || isFirstRound): // An earlier deletion may not have orphaned.
		orphan := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
		return client.Delete(ctx, object.Name, orphan)
	case object.DeletionTimestamp == nil:
		return client.Delete(ctx, object.Name, metav1.DeleteOptions{})
	case isGuest:
		return kube.IgnoreStale(removeFinalizer(ctx, client, object))
	}
	return nil
}

// removeFinalizer takes off the operator's, which only a guest has.
func removeFinalizer(ctx context.Context, client metadata.ResourceInterface, object *metav1.PartialObjectMetadata,
) error {
	i := slices.Index(object.Finalizers, kube.GuestClusterFinalizer)
	if i < 0 {
		return nil
	}
	patch := kube.MetadataListPatch(object, "finalizers", slices.Delete(object.Finalizers, i, i+1))
	_, err := client.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
