// Package cli defines the planeguard command line.
package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"

	"github.com/planeguard/planeguard/internal/cli/check"
	"github.com/planeguard/planeguard/internal/cli/etcd"
	"github.com/planeguard/planeguard/internal/cli/helmhook"
	"github.com/planeguard/planeguard/internal/cli/maintenance"
	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/internal/cli/uninstall"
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
	root.AddCommand(operator.NewCommand(), status.NewCommand(manifests.Namespace, &exitCode), manifests.NewCommand())
	root.AddCommand(manifests.NewStaticVIPCommand(), check.NewCommand(&exitCode))
	root.AddCommand(&cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, RunE: printVersion})
	root.AddCommand(maintenance.NewCommand(manifests.Namespace, &exitCode))
	root.AddCommand(uninstall.NewCommand(), helmhook.NewCommand())
	root.AddCommand(append(nodeCommands(), etcd.NewCommand())...)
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

func printVersion(command *cobra.Command, _ []string) error {
	_, err := fmt.Fprintln(command.OutOrStdout(), "planeguard", version.String())
	return err
}
