package cluster

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// WatchFewestReady follows every change to the selected pods from now on. The function it returns gives the
// fewest that were Ready at once.
func (c *Cluster) WatchFewestReady(t testing.TB, namespace, selector string) func() int {
	factory := informers.NewSharedInformerFactoryWithOptions(c.Kube, 0, informers.WithNamespace(namespace),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = selector }))
	var mu sync.Mutex
	ready, fewest := map[string]bool{}, 0
	note := func(item any, exists, initial bool) {
		mu.Lock()
		defer mu.Unlock()
		name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(item)
		if pod, ok := item.(*corev1.Pod); ok && exists && Ready(pod) {
			ready[name] = true
		} else {
			delete(ready, name)
		}
		if initial || len(ready) < fewest {
			fewest = len(ready)
		}
	}
	registration, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(item any, initial bool) { note(item, true, initial) },
		UpdateFunc: func(_, item any) { note(item, true, false) },
		DeleteFunc: func(item any) { note(item, false, false) },
	})
	require.NoError(t, err)
	factory.Start(t.Context().Done())
	require.True(t, cache.WaitForCacheSync(t.Context().Done(), registration.HasSynced))
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return fewest
	}
}

// DumpOnFailure logs what is needed to understand a failure in the namespace.
func (c *Cluster) DumpOnFailure(t testing.TB, namespace string) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		for _, args := range [][]string{
			{"get", "nodes,pods", "-o", "wide", "-n", namespace},
			{"get", "pdb,planeguards,virtualippools", "-o", "yaml", "-n", namespace},
		} {
			out, _ := c.Kubectl(ctx, args...) // A failure shows in the output.
			t.Logf("kubectl %s\n%s", strings.Join(args, " "), out)
		}
	})
}

// ForbidCondition fails the test if the named operator resource has the condition True at any time before its end.
func ForbidCondition(t testing.TB, c *Cluster, resource schema.GroupVersionResource, name, conditionType string) {
	var seen atomic.Pointer[operatorv1.OperatorCondition]
	look := func(item any) {
		var object struct {
			Status operatorv1.OperatorStatus `json:"status"`
		}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.(*unstructured.Unstructured).Object, &object) == nil &&
			v1helpers.IsOperatorConditionTrue(object.Status.Conditions, conditionType) {
			seen.CompareAndSwap(nil, v1helpers.FindOperatorCondition(object.Status.Conditions, conditionType))
		}
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(c.Config), resource, "", 0, nil,
		func(options *metav1.ListOptions) { options.FieldSelector = "metadata.name=" + name }).Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: look, UpdateFunc: func(_, item any) { look(item) }})
	require.NoError(t, err)
	go informer.RunWithContext(t.Context())
	require.True(t, cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced))
	t.Cleanup(func() {
		if condition := seen.Load(); condition != nil {
			t.Errorf("%s was True: %s", conditionType, condition.Message)
		}
	})
}
