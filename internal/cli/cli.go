// Package cli defines the planeguard command line.
package cli

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"

	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/internal/operator/version"
)

// Run runs the command line, which begins with the program's name, and returns the exit code.
func Run(args []string) int {
	var exitCode int
	root := &cobra.Command{
		Use:   "planeguard",
		Short: "Keeps a self-hosted Kubernetes control plane up through maintenance and failure",
	}
	root.AddCommand(operator.NewCommand(), status.NewCommand(manifests.Namespace, &exitCode), manifestsCommand())
	root.AddCommand(vipManifestCommand(), printCommand("version", "Print the version", printVersion))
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
		return cmp.Or(exitCode, 1)
	}
	return exitCode
}

// printCommand returns a command that takes no arguments and only prints.
func printCommand(name, description string, write func(io.Writer) error) *cobra.Command {
	run := func(command *cobra.Command, _ []string) error { return write(command.OutOrStdout()) }
	return &cobra.Command{Use: name, Short: description, Args: cobra.NoArgs, RunE: run}
}

func printVersion(out io.Writer) error {
	_, err := fmt.Fprintln(out, "planeguard", version.String())
	return err
}

func manifestsCommand() *cobra.Command {
	var options manifests.Options
	command := printCommand("manifests", "Print the objects that install the operator",
		func(out io.Writer) error { return manifests.Write(out, options) })
	command.Example = "  planeguard manifests --image example.com/planeguard:v1 | kubectl apply --server-side -f -"
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) > 0 && len(options.GuardNamespaces)+len(options.PoolNamespaces)+len(options.GuestNamespaces) > 0 {
			return fmt.Errorf("unexpected argument %q: separate namespaces with commas, and no spaces", args[0])
		}
		return cobra.NoArgs(command, args)
	}
	flags := command.Flags()
	flags.StringVar(&options.Image, "image", "", "The planeguard image. Required unless --crds is given.")
	// These are not StringSlice flags, which drop an empty value and every line after the first.
	flags.StringArrayVar(&options.GuardNamespaces, "guard-namespaces", nil,
		"Grant the right to run guards only in the namespaces `A,B`, which must exist. The default is all.")
	flags.StringArrayVar(&options.PoolNamespaces, "pool-namespaces", nil,
		"Grant the right to run virtual IP pools only in the operator's namespace and in `A,B`, which must exist. "+
			"The default is all, or only the operator's with --guard-namespaces.")
	flags.StringArrayVar(&options.GuestNamespaces, "guest-namespaces", nil,
		"Grant the right to manage guests, and so to read Secrets by name, only in the namespaces `A,B`, which must "+
			"exist. The default is all, or none with --guard-namespaces or --pool-namespaces.")
	flags.BoolVar(&options.OnlyCRDs, "crds", false, "Print only the CRDs.")

	var asResource bool
	alerts := printCommand("alerts", "Print the alerts, as a Prometheus rule file",
		func(out io.Writer) error { return manifests.WriteAlerts(out, asResource) })
	alerts.Flags().BoolVar(&asResource, "prometheus-rule", false, "Print a PrometheusRule for the Prometheus Operator.")
	guestAccount := printCommand("guest-account",
		"Print the account that a GuestCluster's kubeconfig needs, for the guest cluster", manifests.WriteGuestAccount)
	command.AddCommand(alerts, guestAccount, cloudControllerManagerManifestsCommand(), cloudHostManifestsCommand())
	return command
}
