// Package consumer is the part of an OpenShift component operator that a guard reports to.
package consumer

import (
	"context"
	"fmt"

	operatorv1 "github.com/openshift/api/operator/v1"
	operatorapply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/genericoperatorclient"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

// Resource is the operator's own.
var Resource = operatorv1.GroupVersion.WithResource("kubeschedulers")

// Manifest returns an empty KubeScheduler.
func Manifest(name string) string {
	return fmt.Sprintf(`{"apiVersion": "operator.openshift.io/v1", "kind": "KubeScheduler", "metadata": {"name": %q}, "spec": {}}`, name)
}

// NewOperatorClient returns library-go's client for the named KubeScheduler. Its cache is synced, and runs until
// the context ends.
func NewOperatorClient(ctx context.Context, config *rest.Config, name string) (v1helpers.StaticPodOperatorClient, error) {
	client, informers, err := genericoperatorclient.NewClusterScopedOperatorClientWithConfigName(
		clock.RealClock{}, config, Resource, operatorv1.GroupVersion.WithKind("KubeScheduler"), name, nil, extractStatus)
	if err != nil {
		return nil, err
	}
	client.Informer()
	informers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())
	return client.(v1helpers.StaticPodOperatorClient), nil
}

func extractStatus(object *unstructured.Unstructured, fieldManager string) (*operatorapply.OperatorStatusApplyConfiguration, error) {
	var scheduler operatorv1.KubeScheduler
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &scheduler); err != nil {
		return nil, err
	}
	owned, err := operatorapply.ExtractKubeSchedulerStatus(&scheduler, fieldManager)
	if err != nil || owned.Status == nil {
		return nil, err
	}
	return &owned.Status.OperatorStatusApplyConfiguration, nil
}
