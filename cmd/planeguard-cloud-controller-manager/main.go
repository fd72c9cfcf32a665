// Command planeguard-cloud-controller-manager initialises and cleans up the Nodes of a cluster whose kubelets
// run with --cloud-provider=external.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"

	"github.com/planeguard/planeguard/internal/cli/cloudflags"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator/version"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	command, err := newCommand(ctx.Done())
	if err == nil {
		err = cli.RunNoErrOutput(command)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func newCommand(stop <-chan struct{}) (*cobra.Command, error) {
	o, err := cloudflags.New()
	if err != nil {
		return nil, err
	}
	var flags cliflag.NamedFlagSets
	flags.FlagSet("node cleanup").AddFlagSet(o.CleanupFlags)
	cleanup := &cleanupLoop{config: &o.Cleanup}
	loops := maps.Clone(app.DefaultInitFuncConstructors)
	loops[names.CloudNodeLifecycleController] = app.ControllerInitFuncConstructor{Constructor: cleanup.constructor}
	for name, account := range map[string]string{
		names.CloudNodeController: kube.CloudNodeAccount, names.CloudNodeLifecycleController: kube.NodeCleanupAccount,
		names.ServiceLBController: kube.CloudServiceAccount, names.NodeRouteController: kube.CloudRouteAccount,
	} {
		loop := loops[name]
		loop.InitContext.ClientName = account
		loops[name] = loop
	}

	var cloud cloudprovider.Interface
	initCloud := func(completed *config.CompletedConfig) cloudprovider.Interface {
		// This fails only once the informer runs.
		_ = completed.SharedInformers.Core().V1().Nodes().Informer().SetTransform(kube.DropUnusedFields)
		return cloud
	}
	aliases := names.CCMControllerAliases()
	command := app.NewCloudControllerManagerCommand(o.Upstream, initCloud, loops, aliases, flags, stop)
	command.Use = "planeguard-cloud-controller-manager"
	command.Long = "Initialises the Nodes whose machines are pods of a host, and deletes those whose machine is gone."

	// Bad input is refused before any port is opened or any Lease is taken.
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flag("version").Changed {
			_, err := fmt.Fprintln(command.OutOrStdout(), command.Use, version.String())
			return err
		}
		if err := o.Validate(); err != nil {
			return err
		}
		cloud, err = openCloud(o.Upstream.KubeCloudShared.CloudProvider.CloudConfigFile)
		if err != nil {
			return err
		}
		return run(command, args)
	}
	return command, nil
}

func openCloud(configPath string) (cloudprovider.Interface, error) {
	file, err := os.Open(configPath) //nolint:gosec // The path is a flag.
	if err != nil {
		return nil, fmt.Errorf("--cloud-config: %w", err)
	}
	defer file.Close()
	cloud, err := hostpod.FromCloudConfig(file)
	if err != nil {
		return nil, fmt.Errorf("--cloud-config %s: %w", configPath, err)
	}
	return cloud, nil
}
