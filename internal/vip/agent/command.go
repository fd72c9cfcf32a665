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
	// nodeIP may be zero.
	nodeIP netip.Addr
	// name is that of a static pod, in that pod itself. reportsFor is the same, in the agent that reports on it.
	name, reportsFor string
	// These are empty in a static pod.
	namespace, configMap, reportsMap string
}

// NewCommand returns the vip-agent command.
func NewCommand() *cobra.Command {
	var o options
	var checkStarted bool
	command := &cobra.Command{
		Use:   "vip-agent",
		Short: "Serve virtual IPs on this node",
		Long:  "Serve virtual IPs on this node. It is what the pods of a VirtualIPPool and of vip-manifest run.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if checkStarted {
				command.SilenceUsage = true
				return o.dir.requireStarted()
			} else if err := o.validate(); err != nil {
				return err
			}
			command.SilenceUsage = true
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return o.run(ctx)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.configFile, "config", "", "The config. Without --config-map, an edit applies within a second.")
	flags.StringVar((*string)(&o.dir), "run-dir", "/run/planeguard",
		"A folder for this agent alone, in memory. It keeps the last good config.")
	flags.StringVar(&o.program, "keepalived", "/usr/sbin/keepalived", "The keepalived program, version 2.2.7 or later.")
	flags.StringVar(&o.nodeName, "node-name", "", "This Node's name.")
	flags.TextVar(&o.nodeIP, "node-ip", netip.Addr{},
		"This Node's `address`. The default is its own on the network of a virtual IP.")
	flags.StringVar(&o.name, "name", "", "The name of this static pod, by which a pool can report on it.")
	flags.StringVar(&o.reportsFor, "reports-for", "", "Serve nothing, and report on the static pod of this `name`.")
	flags.BoolVar(&checkStarted, "check-started", false,
		"Only check that the agent of --run-dir has been able to take an address.")
	flags.StringVar(&o.namespace, "namespace", "", "The namespace of the ConfigMaps.")
	flags.StringVar(&o.configMap, "config-map", "",
		"The ConfigMap to follow, through the in-cluster API. --config then serves only until it answers.")
	flags.StringVar(&o.reportsMap, "reports-map", "", "The ConfigMap to report to.")
	return command
}

func (o options) run(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(string(o.dir), 0o700), os.RemoveAll(o.dir.file(startedFile))); err != nil {
		return err
	} else if o.reportsFor != "" {
		return runReporter(ctx, o)
	} else if err := requireCapabilities(); err != nil {
		return err
	}
	addresses, err := startAddressManager(o.dir.file(statesFile))
	if err != nil {
		return err
	}
	return newAgent(o, addresses).run(ctx)
}

func (d runDir) requireStarted() error {
	if _, err := os.Stat(d.file(startedFile)); err != nil {
		return errors.New("the agent could not take an address yet; its log says why")
	}
	return nil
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
	require(plainPath.MatchString(string(o.dir)),
		fmt.Sprintf("--run-dir %q must be an absolute path of letters, digits, dashes, underscores and dots", o.dir))
	usesAPI := o.configMap != "" && o.namespace != "" && o.reportsMap != ""
	require(usesAPI || o.configMap+o.namespace+o.reportsMap == "",
		"give all of --namespace, --config-map and --reports-map, or none")
	require(usesAPI || o.reportsFor == "", "--reports-for needs --config-map")
	return errors.Join(errs...)
}
