// Command scheduler-operator is a small OpenShift component operator that vendors planeguard's controllers.
// It reports to KubeScheduler/cluster and ClusterOperator/kube-scheduler.
package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/cli"
	"k8s.io/utils/clock"
)

const name = "scheduler-operator"

func main() {
	var o options
	config := controllercmd.NewControllerCommandConfig(name, version.Info{}, o.run, clock.RealClock{})
	start := config.NewCommandWithContext(context.Background())
	start.Use, start.Short = "start", "Run the operator"
	flags := start.Flags()
	flags.StringVar(&o.guardImage, "guard-image", os.Getenv("OPERATOR_IMAGE"), "The guards' image, which needs bash.")
	flags.StringVar(&o.vipImage, "vip-image", "", "The planeguard image, for the agents of virtual IP pools.")
	flags.StringVar(&o.machineNamespace, "machine-namespace", "machines", "The namespace of the workers' pods.")

	root := &cobra.Command{Use: name}
	root.AddCommand(start, &cobra.Command{
		Use: "role", Short: "Print the ClusterRole that the operator needs",
		RunE: func(command *cobra.Command, _ []string) error {
			return json.NewEncoder(command.OutOrStdout()).Encode(role())
		},
	})
	os.Exit(cli.Run(root))
}
