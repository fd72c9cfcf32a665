package main

import (
	"context"
	"strconv"

	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/operator/failover"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/consumer"
)

// runDropIn needs a namespace of its own, since the two guards' pods have the same label. So it cannot see the
// operand's pods, and probes the node's address, which is the same.
func (o *options) runDropIn(ctx context.Context, cc *controllercmd.ControllerContext) error {
	port, err := strconv.ParseInt(o.port, 10, 32)
	if err != nil {
		return err
	}
	config, restConfig := guard.DropInWithPolicy(o.dropIn, "peer", o.image, nil, int32(port), "readyz", nil), cc.ProtoKubeConfig
	config.Operands[0].Probe.Host, config.UserNamespace = guard.NodeIP, false
	if o.hasFailover {
		restConfig, err = failover.Connect(ctx, restConfig, types.NamespacedName{Namespace: o.dropIn, Name: "none"})
		if err != nil {
			return err
		}
	}
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	operator, err := consumer.NewOperatorClient(ctx, cc.KubeConfig, o.dropIn)
	if err != nil {
		return err
	}
	namespaced := informers.NewSharedInformerFactoryWithOptions(client, resync, informers.WithNamespace(o.dropIn))
	clusterWide := informers.NewSharedInformerFactory(client, resync)
	controller, err := guard.New(config, guard.Dependencies{Client: client, Operator: operator, Recorder: cc.EventRecorder}.WithInformers(clusterWide, namespaced))
	if err != nil {
		return err
	}
	namespaced.Start(ctx.Done())
	clusterWide.Start(ctx.Done())
	controller.Run(ctx, 1)
	return nil
}
