// Command scheduler-operator is a small static pod operator, made with library-go's builder, that vendors planeguard's
// controllers. It reports to KubeScheduler/cluster and ClusterOperator/kube-scheduler.
//
// staticpod.go is what any such operator has. guard.go is the swap of library-go's guard, and extras.go adds virtual
// IPs and node cleanup.
package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"github.com/openshift/library-go/pkg/operator/staticpod/installerpod"
	"github.com/openshift/library-go/pkg/operator/staticpod/prune"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/cli"
	"k8s.io/utils/clock"
)

const name = "scheduler-operator"

type options struct {
	operandImage, guardImage, vipImage, machineNamespace string
	userNamespace                                        bool
}

func main() {
	var o options
	config := controllercmd.NewControllerCommandConfig(name, version.Info{}, o.run, clock.RealClock{})
	config.DisableLeaderElection = true // run has an election of its own.
	start := config.NewCommandWithContext(context.Background())
	start.Use, start.Short = "start", "Run the operator"
	flags := start.Flags()
	flags.StringVar(&o.operandImage, "operand-image", os.Getenv("IMAGE"), "The image of kube-scheduler.")
	flags.StringVar(&o.guardImage, "guard-image", os.Getenv("OPERATOR_IMAGE"), "The guards' image, which needs bash.")
	flags.BoolVar(&o.userNamespace, "user-namespace", true, "Give the guards hostUsers: false, as library-go does.")
	flags.StringVar(&o.vipImage, "vip-image", "", "The planeguard image, for the agents of virtual IP pools.")
	flags.StringVar(&o.machineNamespace, "machine-namespace", "machines", "The namespace of the workers' pods.")

	root := &cobra.Command{Use: name}
	root.AddCommand(start, installerpod.NewInstaller(context.Background()), prune.NewPrune(), &cobra.Command{
		Use: "role", Short: "Print the ClusterRole that the operator needs",
		RunE: func(command *cobra.Command, _ []string) error {
			return json.NewEncoder(command.OutOrStdout()).Encode(role())
		},
	})
	os.Exit(cli.Run(root))
}
