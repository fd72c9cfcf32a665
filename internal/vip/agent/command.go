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
	configFile, program, nodeName string
	dir                           runDir
	nodeIP                        netip.Addr
	// These are empty in a static pod.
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
			if err := o.validate(); err != nil {
				return err
			}
			command.SilenceUsage = true
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if err := errors.Join(requireCapabilities(), os.MkdirAll(string(o.dir), 0o700)); err != nil {
				return err
			}
			addresses, err := startAddressManager(o.dir.file(statesFile))
			if err != nil {
				return err
			}
			return newAgent(o, addresses).run(ctx)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.configFile, "config", "", "The config. Without --config-map, an edit applies within a second.")
	flags.StringVar((*string)(&o.dir), "run-dir", "/run/planeguard",
		"A folder for this agent alone, in memory. It keeps the last good config.")
	flags.StringVar(&o.program, "keepalived", "/usr/sbin/keepalived", "The keepalived program, version 2.2.7 or later.")
	flags.StringVar(&o.nodeName, "node-name", "", "This Node's name.")
	flags.TextVar(&o.nodeIP, "node-ip", netip.Addr{}, "This Node's `address`.")
	flags.StringVar(&o.namespace, "namespace", "", "The namespace of the ConfigMaps.")
	flags.StringVar(&o.configMap, "config-map", "",
		"The ConfigMap to follow, through the in-cluster API. --config then serves only until it answers.")
	flags.StringVar(&o.reportsMap, "reports-map", "", "The ConfigMap to report to.")
	return command
}

// plainPath is what keepalived reads as one word. The run folder is named in its config.
var plainPath = regexp.MustCompile(`^/[-a-zA-Z0-9_./]*$`)

func (o options) validate() error {
	var errs []error
	require := func(ok bool, message string) {
		if !ok {
			errs = append(errs, errors.New(message))
		}
	}
	require(o.configFile != "", "--config is required")
	require(o.nodeName != "", "--node-name is required")
	require(o.nodeIP.IsValid(), "--node-ip is required")
	require(plainPath.MatchString(string(o.dir)),
		fmt.Sprintf("--run-dir %q must be an absolute path of letters, digits, dashes, underscores and dots", o.dir))
	usesAPI := o.configMap != "" && o.namespace != "" && o.reportsMap != ""
	require(usesAPI || o.configMap+o.namespace+o.reportsMap == "",
		"give all of --namespace, --config-map and --reports-map, or none")
	return errors.Join(errs...)
}
