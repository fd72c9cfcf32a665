// Command planeguard-cloud-controller-manager initialises and cleans up the Nodes of a cluster whose kubelets
// run with --cloud-provider=external.
package main

import (
	"context"
	"errors"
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
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator/version"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
)

func main() {
	cloudprovider.RegisterCloudProvider(hostpod.ProviderName, hostpod.FromCloudConfig)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	command, err := newCommand(ctx.Done())
	if err == nil {
		err = cli.RunNoErrOutput(command)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func newCommand(stop <-chan struct{}) (*cobra.Command, error) {
	o, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, err
	}
	o.KubeCloudShared.CloudProvider.Name = hostpod.ProviderName
	o.KubeCloudShared.UseServiceAccountCredentials = true
	// At upstream's 20 requests a second, the Leases of 200 dead Nodes would leave none for anything else.
	o.Generic.ClientConnection.QPS, o.Generic.ClientConnection.Burst = 200, 400

	var flags cliflag.NamedFlagSets
	cleanup := newCleanupLoop(flags.FlagSet("node cleanup"))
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
	command := app.NewCloudControllerManagerCommand(o, func(completed *config.CompletedConfig) cloudprovider.Interface {
		_ = completed.SharedInformers.Core().V1().Nodes().Informer().SetTransform(kube.DropUnusedFields) // It fails only once the informer runs.
		return cloud
	}, loops, names.CCMControllerAliases(), flags, stop)
	command.Use = "planeguard-cloud-controller-manager"
	command.Long = "Initialises the Nodes of a cluster whose machines are pods of a host cluster, and deletes those whose machine is gone."

	// Bad input is refused before any port is opened or any Lease is taken.
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flag("version").Changed {
			_, err := fmt.Fprintln(command.OutOrStdout(), command.Use, version.String())
			return err
		}
		if err := cleanup.validate(); err != nil {
			return err
		}
		if cloud, err = openCloud(o.KubeCloudShared.CloudProvider.Name, o.KubeCloudShared.CloudProvider.CloudConfigFile); err != nil {
			return err
		}
		return run(command, args)
	}
	return command, nil
}

func openCloud(name, configPath string) (cloudprovider.Interface, error) {
	if !cloudprovider.IsCloudProvider(name) {
		return nil, fmt.Errorf("--cloud-provider %q: this build has only %s", name, hostpod.ProviderName)
	}
	if configPath == "" {
		return nil, errors.New("--cloud-config is required")
	}
	file, err := os.Open(configPath) //nolint:gosec // The path is a flag.
	if err != nil {
		return nil, fmt.Errorf("--cloud-config: %w", err)
	}
	defer file.Close()
	cloud, err := cloudprovider.GetCloudProvider(name, file)
	if err != nil {
		return nil, fmt.Errorf("--cloud-config %s: %w", configPath, err)
	}
	return cloud, nil
}
