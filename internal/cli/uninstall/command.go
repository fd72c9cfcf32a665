// Package uninstall is the planeguard uninstall command. It does all the work itself, so it needs no operator, and can
// be run again after a failure.
//
// command.go checks that no address is in use. steps.go lists what is deleted, in order, and delete.go or keep.go
// carries out one step. static.go and reboot_units.go tell of what stays on the nodes.
package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// NewCommand returns the command.
func NewCommand() *cobra.Command { return NewCommandOn(&connection.Connection{Role: "cluster-admin"}) }

// NewCommandOn returns the command, which adds its flags to the connection and then opens that.
func NewCommandOn(cluster *connection.Connection) *cobra.Command {
	var withdrawAddresses bool
	var keep kept
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the operator, and all that it has made",
		Long: "Remove the operator, its guards, budgets, webhooks, pools, CRDs and namespace. Guests' infrastructure " +
			"and static pods stay.\nIt works whether or not the operator is running, " +
			"and can be run again after a failure.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return fmt.Errorf("--timeout %s: must be more than zero", timeout)
			}
			if keep.crds && !keep.namespace {
				return errors.New("--keep-crds needs --keep-namespace, since pools would go with the namespace")
			}
			defer connection.RelayStderr()()
			if err := cluster.Connect(); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			if !withdrawAddresses {
				if err := requireNoAddresses(ctx, cluster); err != nil {
					return err
				}
			}
			// They are looked for first, so that nothing can fail once the last step is done.
			staticPods, err := describeStaticPods(ctx, cluster)
			rebootUnits, unitsErr := describeRebootUnits(ctx, cluster)
			if err = cmp.Or(err, unitsErr); err != nil {
				return errors.New("nothing was changed: " + cluster.Explain(err))
			}
			d := deleter{cluster: cluster, out: command.OutOrStdout()}
			for _, s := range steps(keep) {
				if err := d.run(ctx, s); err != nil {
					return fmt.Errorf("%s\nThe uninstall is not finished; run it again", cluster.Explain(err))
				}
			}
			_, err = fmt.Fprint(d.out, "planeguard is uninstalled.\n", staticPods, rebootUnits)
			return err
		},
	}
	command.Flags().BoolVar(&withdrawAddresses, "withdraw-addresses", false,
		"Go ahead although pools serve addresses, which then stop answering.")
	command.Flags().BoolVar(&keep.crds, "keep-crds", false,
		"Keep the CRDs and their resources, with their status cleared, so that a new install carries on with them.")
	command.Flags().BoolVar(&keep.namespace, "keep-namespace", false,
		"Keep namespace "+manifests.Namespace+", and whatever else is in it.")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "How long to wait for everything to be gone.")
	cluster.AddFlags(command, "")
	return command
}

func requireNoAddresses(ctx context.Context, c *connection.Connection) error {
	pools, err := c.PlaneGuard.VirtualIPPools("").List(ctx, metav1.ListOptions{})
	if err != nil && !c.IsMissingCRD(ctx, err, "virtualippools") {
		return errors.New("cannot tell whether addresses are served, so nothing was changed: " + c.Explain(err))
	}
	var serving []string
	for _, pool := range pools.Items {
		if count := servedAddresses(pool.Status); count > 0 {
			serving = append(serving, fmt.Sprintf("%s/%s has %d", pool.Namespace, pool.Name, count))
		}
	}
	if len(serving) > 0 {
		return fmt.Errorf("nothing was changed, because pools' addresses would stop answering (%s); "+
			"move them first, or give --withdraw-addresses", message.List(serving))
	}
	return nil
}

// servedAddresses leaves out a static pod's, which need no pool.
func servedAddresses(status v1alpha1.VirtualIPPoolStatus) (count int) {
	if status.Serving == nil || status.Serving.StaticPod == "" {
		count = len(status.Addresses)
	}
	if status.Services != nil {
		count += int(status.Services.Assigned)
	}
	return count
}
