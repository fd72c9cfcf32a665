package failover_test

import (
	"context"

	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/pkg/operator/failover"
)

// runGuard makes the guard's clients and informers from the config, and runs it until the context ends.
var runGuard func(context.Context, *rest.Config) error

func Example() {
	start := func(ctx context.Context, cc *controllercmd.ControllerContext) error {
		lease := types.NamespacedName{Namespace: cc.OperatorNamespace, Name: "my-guard-lock"}
		config, err := failover.Connect(ctx, cc.ProtoKubeConfig, lease)
		if err != nil {
			return err
		}
		return failover.WhileLeading(ctx, config, lease, func(ctx context.Context) error { return runGuard(ctx, config) })
	}
	command := controllercmd.NewControllerCommandConfig("my-operator", version.Info{}, start, clock.RealClock{})
	command.DisableLeaderElection = true
}
