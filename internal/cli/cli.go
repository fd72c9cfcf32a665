// Package cli defines the planeguard command line.
package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"

	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/internal/operator/version"
)

// Run runs the command line, which begins with the program's name, and returns the exit code.
func Run(args []string) int {
	var answer int
	root := &cobra.Command{
		Use:   "planeguard",
		Short: "Keeps a self-hosted Kubernetes control plane up through maintenance and failure",
	}
	root.AddCommand(operator.NewCommand(), manifestsCommand(), statusCommand(&answer), vipManifestCommand(), versionCommand())
	root.AddCommand(nodeCommands()...)
	root.SetArgs(args[1:])
	// kubectl finds a plugin, and its completion, by these names.
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case "kubectl-planeguard":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl planeguard"}
	case "kubectl_complete-planeguard":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	if err := cli.RunNoErrOutput(root); err != nil {
		root.PrintErrln("Error:", err)
		return cmp.Or(answer, 1)
	}
	return answer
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
	command.AddCommand(cloudControllerManagerManifestsCommand(), cloudHostManifestsCommand(), guestAccountCommand(), alertsCommand())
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

func alertsCommand() *cobra.Command {
	var asResource bool
	command := &cobra.Command{
		Use:   "alerts",
		Short: "Print the alerts, as a Prometheus rule file",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return manifests.WriteAlerts(command.OutOrStdout(), asResource)
		},
	}
	command.Flags().BoolVar(&asResource, "prometheus-rule", false, "Print a PrometheusRule, for the Prometheus Operator.")
	return command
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
