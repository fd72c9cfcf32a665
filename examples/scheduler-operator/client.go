package main

import (
	operatorv1 "github.com/openshift/api/operator/v1"
	operatorapply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/genericoperatorclient"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

// newOperatorClient passes no function to extract a spec, because nothing here writes one.
func newOperatorClient(
	config *rest.Config,
) (v1helpers.StaticPodOperatorClient, dynamicinformer.DynamicSharedInformerFactory, error) {
	version := operatorv1.GroupVersion
	return genericoperatorclient.NewStaticPodOperatorClient(clock.RealClock{}, config,
		version.WithResource("kubeschedulers"), version.WithKind("KubeScheduler"), nil, extractStatus)
}

func extractStatus(
	from *unstructured.Unstructured, manager string,
) (*operatorapply.StaticPodOperatorStatusApplyConfiguration, error) {
	resource := &operatorv1.KubeScheduler{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, resource); err != nil {
		return nil, err
	}
	extracted, err := operatorapply.ExtractKubeSchedulerStatus(resource, manager)
	if err != nil || extracted.Status == nil {
		return nil, err
	}
	return &extracted.Status.StaticPodOperatorStatusApplyConfiguration, nil
}
