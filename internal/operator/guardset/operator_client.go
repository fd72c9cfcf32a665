package guardset

import (
	"context"
	"sync/atomic"

	operatorv1 "github.com/openshift/api/operator/v1"
	operatorapply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	ourinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
)

// guardClient is a guard's view of the PlaneGuard. It keeps the guard's conditions for this controller to write, with
// those of all the others. If each guard wrote its own, each write would wake every guard, and the cost of one lock
// would grow with the cube of their number.
type guardClient struct {
	v1helpers.OperatorClient
	planeGuards ourinformers.PlaneGuardInformer
	// conditions is nil until the guard has reported.
	conditions atomic.Pointer[[]operatorv1.OperatorCondition]
	changed    func()
}

func (c *guardClient) Informer() cache.SharedIndexInformer {
	return specInformer{c.planeGuards.Informer()}
}

func (c *guardClient) GetOperatorState() (*operatorv1.OperatorSpec, *operatorv1.OperatorStatus, string, error) {
	planeGuard, err := c.planeGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if err != nil {
		return nil, nil, "", err
	}
	status := &operatorv1.OperatorStatus{Conditions: planeGuard.Status.Conditions}
	if own := c.conditions.Load(); own != nil {
		status.Conditions = *own
	}
	return &planeGuard.Spec.OperatorSpec, status, planeGuard.ResourceVersion, nil
}

func (c *guardClient) ApplyOperatorStatus(
	_ context.Context, _ string, status *operatorapply.OperatorStatusApplyConfiguration,
) error {
	var own []operatorv1.OperatorCondition
	for _, c := range status.Conditions {
		own = append(own, operatorv1.OperatorCondition{
			Type: *c.Type, Status: *c.Status, Reason: *c.Reason, Message: *c.Message,
		})
	}
	c.conditions.Store(&own)
	c.changed()
	return nil
}

// specInformer passes on no update that is only of the status.
type specInformer struct{ cache.SharedIndexInformer }

func (i specInformer) AddEventHandler(
	handler cache.ResourceEventHandler,
) (cache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: handler.OnAdd, DeleteFunc: handler.OnDelete,
		UpdateFunc: func(before, after any) {
			if specChanged(before.(metav1.Object), after.(metav1.Object)) {
				handler.OnUpdate(before, after)
			}
		},
	})
}

func specChanged(before, after metav1.Object) bool {
	return before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration()
}
