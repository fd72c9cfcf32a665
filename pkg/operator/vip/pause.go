package vip

import (
	"context"
	"sync/atomic"

	operatorv1 "github.com/openshift/api/operator/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

var clusterResource = schema.GroupVersionResource{Group: kube.ClusterAPIGroup, Version: "v1beta2", Resource: "clusters"}

// pause says whether Cluster API wants a pool left as it is.
type pause struct {
	// condition is the pool's Paused. It is zero if the pool has nothing to do with Cluster API, or is pending.
	condition operatorv1.OperatorCondition
	// isPending is whether the Clusters have yet to be listed.
	isPending bool
}

// stops reports whether the pool is to be left as it is, as it also is while that cannot be told.
func (p pause) stops() bool {
	return p.isPending || p.condition.Type != "" && p.condition.Status != operatorv1.ConditionFalse
}

func newPause(isPaused bool, reason, text string) pause {
	return pause{condition: conditions.New(v1alpha1.PoolPaused, isPaused, reason, text)}
}

// pauseOf takes nil clusters for a controller that does not read them.
func pauseOf(resource *v1alpha1.VirtualIPPool, clusters *clusterCache) pause {
	name := resource.Labels[kube.ClusterNameLabel]
	switch {
	case metav1.HasAnnotation(resource.ObjectMeta, kube.PausedAnnotation):
		return newPause(true, "Paused", "The pool has the annotation "+kube.PausedAnnotation)
	case name == "" || clusters == nil:
		return pause{}
	}
	return clusters.pauseOf(cache.NewObjectName(resource.Namespace, name))
}

// clusterCache has Cluster API's Clusters. It is started when some pool first names one.
type clusterCache struct {
	informer cache.SharedIndexInformer
	lifetime func() context.Context
	started  bool
	// failure is why the Clusters could not be listed, the last time that this failed.
	failure atomic.Pointer[error]
}

func newClusterCache(client dynamic.Interface, lifetime func() context.Context) *clusterCache {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, clusterResource, "", 0, nil, nil).Informer()
	c := &clusterCache{informer: informer, lifetime: lifetime}
	// Both fail only for an informer that has started.
	utilruntime.Must(informer.SetTransform(kube.DropUnusedFields))
	utilruntime.Must(informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { c.failure.Store(&err) }))
	return c
}

func (c *clusterCache) pauseOf(name cache.ObjectName) pause {
	if !c.started {
		c.started = true
		go c.informer.RunWithContext(c.lifetime())
	}
	failure := c.failure.Load()
	switch {
	case c.informer.HasSynced():
	case failure == nil:
		return pause{isPending: true}
	case apierrors.IsNotFound(*failure): //nolint:forbidigo // A kind that is not served has a 404 that names no object.
		return pause{}
	default:
		unknown := newPause(false, "ClusterUnreadable", "The pool is left as it is until the controller can tell "+
			"whether Cluster "+name.Name+" is paused: "+message.Clip((*failure).Error()))
		unknown.condition.Status = operatorv1.ConditionUnknown
		return unknown
	}
	cluster, exists, _ := c.informer.GetStore().GetByKey(name.String()) // A cache cannot fail.
	if exists && isPaused(cluster.(metav1.Object)) {
		return newPause(true, "Paused", "Cluster "+name.Name+" has spec.paused set")
	}
	return newPause(false, "NotPaused", "Neither the pool nor its Cluster is paused")
}

func isPaused(cluster metav1.Object) bool {
	paused, _, _ := unstructured.NestedBool(cluster.(*unstructured.Unstructured).Object, "spec", "paused")
	return paused
}
