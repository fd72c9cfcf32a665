package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/cli/manifests"
)

func cloudControllerManagerManifestsCommand() *cobra.Command {
	var image string
	command := &cobra.Command{
		Use:     "cloud-controller-manager --image REF [-- FLAG...]",
		Short:   "Print the cloud controller manager's install, for a guest cluster",
		Long:    "Print the cloud controller manager's install for a guest. Flags after -- are checked and passed on.",
		Example: "  planeguard manifests cloud-controller-manager --image REF -- --node-cleanup-dry-run",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return errors.New("only flags for the cloud controller manager may follow, after --")
			}
			return manifests.WriteCloudControllerManager(command.OutOrStdout(), image, args)
		},
	}
	command.Flags().StringVar(&image, "image", "", "The planeguard image. Required.")
	return command
}

func cloudHostManifestsCommand() *cobra.Command {
	var namespace string
	command := &cobra.Command{
		Use:   "cloud-host --namespace NAMESPACE",
		Short: "Print a read-only account for the cloud controller manager, for the host cluster",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return manifests.WriteCloudHost(command.OutOrStdout(), namespace)
		},
	}
	command.Flags().StringVar(&namespace, "namespace", "", "The existing namespace of the guest's machines. Required.")
	return command
}
