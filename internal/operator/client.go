package operator

import (
	"bytes"
	"encoding/json"

	apply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/genericoperatorclient"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func newOperatorClient(c *rest.Config) (v1helpers.OperatorClient, dynamicinformer.DynamicSharedInformerFactory, error) {
	ownsNoSpec := func(*unstructured.Unstructured, string) (*apply.OperatorSpecApplyConfiguration, error) {
		return apply.OperatorSpec(), nil
	}
	api := v1alpha1.SchemeGroupVersion
	return genericoperatorclient.NewClusterScopedOperatorClient(clock.RealClock{}, c,
		api.WithResource("planeguards"), api.WithKind("PlaneGuard"), ownsNoSpec, ownedConditions)
}

// ownedConditions returns the conditions that the field manager last applied. The client needs them to keep
// transition times, and to skip a write that would change nothing.
func ownedConditions(u *unstructured.Unstructured, manager string) (*apply.OperatorStatusApplyConfiguration, error) {
	var owned fieldpath.Set
	for _, entry := range u.GetManagedFields() {
		appliedStatus := entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "status"
		if entry.Manager == manager && appliedStatus && entry.FieldsV1 != nil {
			if err := owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
				return nil, err
			}
		}
	}
	data, err := json.Marshal(u.Object["status"])
	if err != nil {
		return nil, err
	}
	var all apply.OperatorStatusApplyConfiguration
	if err := json.Unmarshal(data, &all); err != nil {
		return nil, err
	}
	status := apply.OperatorStatus()
	for _, condition := range all.Conditions {
		if owned.Has(fieldpath.MakePathOrDie("status", "conditions", fieldpath.KeyByFields("type", *condition.Type))) {
			status.Conditions = append(status.Conditions, condition)
		}
	}
	return status, nil
}
