package operator

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	apply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/genericoperatorclient"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// longestPause keeps a write that has timed out from delaying the next one for as long again.
const longestPause = 250 * time.Millisecond

func newOperatorClient(c *rest.Config) (v1helpers.OperatorClient, dynamicinformer.DynamicSharedInformerFactory, error) {
	ownsNoSpec := func(*unstructured.Unstructured, string) (*apply.OperatorSpecApplyConfiguration, error) {
		return apply.OperatorSpec(), nil
	}
	api := v1alpha1.SchemeGroupVersion
	client, informers, err := genericoperatorclient.NewClusterScopedOperatorClient(clock.RealClock{}, c,
		api.WithResource("planeguards"), api.WithKind("PlaneGuard"), ownsNoSpec, ownedConditions)
	return serialClient{OperatorClient: client, busy: make(chan struct{}, 1)}, informers, err
}

// serialClient applies one status at a time. The API server starts a patch again whenever another has changed the
// object first, so many guards that report at once would keep it busy, and keep an administrator's edit from winning.
type serialClient struct {
	v1helpers.OperatorClient
	busy chan struct{}
}

func (c serialClient) ApplyOperatorStatus(
	ctx context.Context, fieldManager string, status *apply.OperatorStatusApplyConfiguration,
) error {
	select {
	case c.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	began := time.Now()
	// A pause as long as the write leaves room for other writers.
	defer func() { time.AfterFunc(min(time.Since(began), longestPause), func() { <-c.busy }) }()
	return c.OperatorClient.ApplyOperatorStatus(ctx, fieldManager, status)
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
	var all apply.OperatorStatusApplyConfiguration
	err := json.Unmarshal([]byte(kube.JSON(u.Object["status"])), &all)
	isOwned := func(c apply.OperatorConditionApplyConfiguration) bool {
		return owned.Has(fieldpath.MakePathOrDie("status", "conditions", fieldpath.KeyByFields("type", *c.Type)))
	}
	return &apply.OperatorStatusApplyConfiguration{Conditions: kube.Filter(all.Conditions, isOwned)}, err
}
