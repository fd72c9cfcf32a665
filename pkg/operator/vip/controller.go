package vip

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

// ControllerName is the prefix of the conditions Available, Degraded and Progressing on the operator's resource.
// They are there only while there is a pool.
const ControllerName = "VirtualIP"

type reconciler struct {
	config   Config
	deps     Dependencies
	mandate  controller.ManagementReader
	recorder events.Recorder
	memory   map[types.UID]poolMemory
}

// New returns the controller of every pool in the cluster, or an error that names every bad field. One worker is enough.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if errs := append(config.validate(), deps.validate()...); len(errs) > 0 {
		return nil, fmt.Errorf("virtual IP controller: %w", errs.ToAggregate())
	}
	config.DegradedAfter = cmp.Or(config.DegradedAfter, 2*time.Minute)
	syncContext := factory.NewSyncContext(ControllerName, deps.Recorder)
	c := &reconciler{config: config, deps: deps, recorder: syncContext.Recorder(), mandate: controller.ManagementReader{Operator: deps.Operator, Conditional: deps.Conditional}}

	triggers := triggersOf(deps)
	return factory.New().
		WithSyncContext(syncContext).
		WithBareInformers(triggers.Awaited()...).
		WithPostStartHooks(func(ctx context.Context, _ factory.SyncContext) error {
			return triggers.Run(ctx, func() { syncContext.Queue().Add(factory.DefaultQueueKey) })
		}).
		ResyncEvery(time.Minute).
		WithSync(c.sync).
		ToController(ControllerName, deps.Recorder), nil
}

func triggersOf(deps Dependencies) controller.Triggers {
	all := controller.Triggers{
		{Informer: deps.Operator.Informer()},
		{Informer: deps.Pools.Informer()},
		{Informer: deps.Nodes.Informer(), Changed: nodeChanged},
	}
	core, rbac := deps.Objects.Core().V1(), deps.Objects.Rbac().V1()
	for _, informer := range []factory.Informer{
		core.Pods().Informer(), core.ConfigMaps().Informer(), core.ServiceAccounts().Informer(),
		rbac.Roles().Informer(), rbac.RoleBindings().Informer(), deps.Objects.Apps().V1().DaemonSets().Informer(),
	} {
		all = append(all, controller.Trigger{Informer: informer, Concerns: func(object metav1.Object) bool { return object.GetLabels()[Label] != "" }})
	}
	for _, informer := range deps.PolicyInformers {
		all = append(all, controller.Trigger{Informer: informer})
	}
	return append(all, controller.Optional(deps.Conditional.Informers...)...)
}

// nodeChanged passes over heartbeats.
func nodeChanged(before, after metav1.Object) bool {
	a, b := before.(*corev1.Node), after.(*corev1.Node)
	return a.Spec.Unschedulable != b.Spec.Unschedulable || kube.IsNodeReady(a) != kube.IsNodeReady(b) ||
		!maps.Equal(a.Labels, b.Labels) || !slices.Equal(a.Status.Addresses, b.Status.Addresses) ||
		!slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(x, y corev1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value })
}
