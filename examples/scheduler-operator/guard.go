package main

import (
	"context"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/controller/manager"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// addGuard takes the place of the builder's guard, and returns its objects for the ClusterOperator.
func (l *leader) addGuard(
	ctx context.Context, controllers manager.ControllerManager,
) ([]configv1.ObjectReference, error) {
	config := guard.DropInWithPolicy(operand, operand, l.guardImage, operandPods, operandPort, "healthz",
		new(policyv1.AlwaysAllow))
	config.UserNamespace = l.userNamespace
	// A client of its own has a rate limit of its own, so that no other controller can delay a hold.
	client, err := kubernetes.NewForConfig(l.config)
	if err != nil {
		return nil, err
	}
	controller, err := guard.New(config, guard.Dependencies{
		Client: client, Operator: l.operator, Recorder: l.EventRecorder, Conditional: l.unlessSingleNode,
		OnStatus: l.metrics.AddGuard(ctx, config),
	}.WithInformers(l.informers.InformersFor(""), l.informers.InformersFor(operand)))
	if err != nil {
		return nil, err
	}
	controllers.WithController(controller, 1)
	return config.RelatedObjects(), nil
}
