// Package agent is the node agent of a virtual IP pool. It supervises keepalived, checks its node's health,
// and tells the controller what the kernel holds. Nothing that it does for a failover needs the API server.
package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"
)

type options struct {
	configFile, runDir, keepalived string
	nodeName, nodeIP               string
	// The ConfigMaps are empty in a static pod.
	namespace, configMap, reportsMap string
}

// NewCommand returns the vip-agent command.
func NewCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "vip-agent",
		Short: "Serve virtual IPs on this node",
		Long:  "Serve virtual IPs on this node. It is what the pods of a VirtualIPPool and of vip-manifest run.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			nodeIP, err := o.validate()
			if err != nil {
				return err
			}
			command.SilenceUsage = true
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return run(ctx, o, nodeIP)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.configFile, "config", "", "The pool's config. Without --config-map, a change to it is applied within a second.")
	flags.StringVar(&o.runDir, "run-dir", "/run/planeguard", "A folder for this agent alone, in memory. It keeps the last good config.")
	flags.StringVar(&o.keepalived, "keepalived", "/usr/sbin/keepalived", "The keepalived program, version 2.2.7 or later.")
	flags.StringVar(&o.nodeName, "node-name", "", "This Node's name.")
	flags.StringVar(&o.nodeIP, "node-ip", "", "This Node's address.")
	flags.StringVar(&o.namespace, "namespace", "", "The namespace of the ConfigMaps.")
	flags.StringVar(&o.configMap, "config-map", "", "The ConfigMap to follow, through the in-cluster API. --config then serves only until it answers.")
	flags.StringVar(&o.reportsMap, "reports-map", "", "The ConfigMap to report to.")
	return command
}

// The folder is named in keepalived's config.
var plainPath = regexp.MustCompile(`^/[-a-zA-Z0-9_./]*$`)

func (o options) validate() (netip.Addr, error) {
	var errs []error
	if o.configFile == "" {
		errs = append(errs, errors.New("--config is required"))
	}
	if o.nodeName == "" {
		errs = append(errs, errors.New("--node-name is required"))
	}
	nodeIP, err := netip.ParseAddr(o.nodeIP)
	if err != nil {
		errs = append(errs, fmt.Errorf("--node-ip %q must be an address", o.nodeIP))
	}
	if !plainPath.MatchString(o.runDir) {
		errs = append(errs, fmt.Errorf("--run-dir %q must be an absolute path of letters, digits, dashes, underscores and dots", o.runDir))
	}
	if usesAPI := o.configMap != ""; usesAPI != (o.namespace != "") || usesAPI != (o.reportsMap != "") {
		errs = append(errs, errors.New("--namespace, --config-map and --reports-map go together"))
	}
	return nodeIP, errors.Join(errs...)
}
