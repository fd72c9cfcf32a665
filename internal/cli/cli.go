// Package cli defines the planeguard command line.
package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/manifests"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/internal/version"
	"github.com/planeguard/planeguard/internal/vipagent"
)

// NewCommand returns the root command.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "planeguard",
		Short: "Keeps a self-hosted Kubernetes control plane up through maintenance and failure",
	}
	root.AddCommand(operator.NewCommand(), manifestsCommand(), vipagent.NewCommand(), vipManifestCommand(), versionCommand())
	return root
}

func manifestsCommand() *cobra.Command {
	var options manifests.Options
	var onlyCRDs bool
	command := &cobra.Command{
		Use:     "manifests",
		Short:   "Print the install",
		Example: "  planeguard manifests --image example.com/planeguard:v1 | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if onlyCRDs {
				return manifests.WriteCRDs(command.OutOrStdout())
			}
			return manifests.Write(command.OutOrStdout(), options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Image, "image", "", "The planeguard image. Required unless --crds is given.")
	flags.StringSliceVar(&options.GuardNamespaces, "guard-namespaces", nil, "Grant the right to keep guards only in these namespaces, which must exist. The default is all.")
	flags.StringSliceVar(&options.PoolNamespaces, "pool-namespaces", nil,
		"Grant the right to run virtual IP pools only in the operator's namespace and these, which must exist. The default is all, or none with --guard-namespaces.")
	flags.StringSliceVar(&options.GuestNamespaces, "guest-namespaces", nil,
		"Grant the right to look after guests, and so to read Secrets by name, only in these namespaces, which must exist. The default is all, or none with either of the other two flags.")
	flags.BoolVar(&onlyCRDs, "crds", false, "Print only the CRDs.")
	command.AddCommand(cloudControllerManagerManifestsCommand(), cloudHostManifestsCommand(), guestAccountCommand())
	return command
}

func guestAccountCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "guest-account",
		Short: "Print the account that a GuestCluster's kubeconfig needs, for the guest cluster",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return manifests.WriteGuestAccount(command.OutOrStdout())
		},
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), "planeguard", version.String())
			return err
		},
	}
}
