// Package cloudflags defines the cloud controller manager's flags, for the manager and for the command that prints
// its install. It must not import k8s.io/cloud-provider/app, since the planeguard binary runs on every node.
package cloudflags

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"
	metricsfeatures "k8s.io/component-base/metrics/features"

	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

const prefix = "node-cleanup-"

// Options receive the values of the flags.
type Options struct {
	Upstream *options.CloudControllerManagerOptions
	// CleanupFlags are the flags that upstream does not have. Cleanup is complete once Validate has passed.
	CleanupFlags *pflag.FlagSet
	Cleanup      nodelifecycle.Config

	selector, maxDeletions, concurrency string
}

// New returns the defaults.
func New() (*Options, error) {
	upstream, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, err
	}
	upstream.KubeCloudShared.CloudProvider.Name = hostpod.ProviderName
	upstream.KubeCloudShared.UseServiceAccountCredentials = true
	// At upstream's 20 requests a second, the Leases of 200 dead Nodes would leave none for anything else.
	upstream.Generic.ClientConnection.QPS, upstream.Generic.ClientConnection.Burst = 200, 400

	f := pflag.NewFlagSet("node cleanup", pflag.ContinueOnError)
	o := &Options{Upstream: upstream, CleanupFlags: f, Cleanup: nodelifecycle.Config{}.WithDefaults()}
	c := &o.Cleanup
	f.StringVar(&o.selector, prefix+"selector", "", "A label selector for the Nodes to look after. The default is all.")
	f.BoolVar(&c.ControlPlane, prefix+"control-plane", false, "Also delete control-plane Nodes, one per budget period.")
	f.BoolVar(&c.DryRun, prefix+"dry-run", false, "Report what would be done, and change no Node.")
	f.DurationVar(&c.ConfirmFor, prefix+"confirm-for", c.ConfirmFor, "How long a machine must be gone.")
	f.DurationVar(&c.MinimumNodeAge, prefix+"minimum-node-age", c.MinimumNodeAge, "How old a Node must be.")
	f.StringVar(&o.maxDeletions, prefix+"max-deletions", c.MaxDeletions.String(),
		"How many Nodes may be deleted in a budget period: a number or a percentage.")
	f.DurationVar(&c.BudgetPeriod, prefix+"budget-period", c.BudgetPeriod, "The period of the budget.")
	f.DurationVar(&c.RecheckPeriod, prefix+"recheck-period", c.RecheckPeriod,
		"How often to ask about a Node that stays not Ready. It replaces --node-monitor-period.")
	f.DurationVar(&c.Timeout, prefix+"timeout", c.Timeout, "The limit of each call to the provider or the API server.")
	// An int flag would read 010 as octal.
	f.StringVar(&o.concurrency, prefix+"concurrency", strconv.Itoa(c.Concurrency), "The `number` of parallel syncs.")
	return o, nil
}

// Validate names every bad value. It opens no file, so that it can run outside the manager's pod.
func (o *Options) Validate() error {
	if err := o.completeCleanup(); err != nil {
		return err
	}
	u := o.Upstream
	if name := u.KubeCloudShared.CloudProvider.Name; name != hostpod.ProviderName {
		return fmt.Errorf("--cloud-provider %q: this build has only %s", name, hostpod.ProviderName)
	}
	if u.KubeCloudShared.CloudProvider.CloudConfigFile == "" {
		return errors.New("--cloud-config is required")
	}
	// Upstream finds a mistake in these, and in the TLS flags, only once it has begun to start.
	e := u.Generic.LeaderElection
	retry := time.Duration(leaderelection.JitterFactor * float64(e.RetryPeriod.Duration))
	renew := e.RenewDeadline.Duration
	if e.LeaderElect && (retry <= 0 || renew <= retry || e.LeaseDuration.Duration <= renew) {
		return errors.New("--leader-elect-renew-deadline must be less than --leader-elect-lease-duration, " +
			"and more than 1.2 times --leader-elect-retry-period, which must be above zero")
	}
	_, versionErr := cliflag.TLSVersion(u.SecureServing.MinTLSVersion)
	_, cipherErr := cliflag.TLSCipherSuites(u.SecureServing.CipherSuites)
	upstreamErr := u.Validate(controllers(), nil, names.CCMControllerAliases(), nil, nil)
	return errors.Join(inFlag("tls-min-version", versionErr), inFlag("tls-cipher-suites", cipherErr), upstreamErr)
}

var capital = regexp.MustCompile(`[A-Z]`)

func (o *Options) completeCleanup() error {
	var errs []error
	// To the library, empty and zero mean the default, which is not what whoever typed them wants.
	o.CleanupFlags.VisitAll(func(flag *pflag.Flag) {
		value := strings.TrimSpace(flag.Value.String())
		isSelector := flag.Name == prefix+"selector"
		if isSelector && flag.Changed && value == "" {
			errs = append(errs, fmt.Errorf("--%s is empty; leave it out to look after every Node", flag.Name))
		} else if !isSelector && strings.Trim(value, "+-0s") == "" {
			const format = "--%s: must not be zero or empty; to delete nothing, use --%sdry-run"
			errs = append(errs, fmt.Errorf(format, flag.Name, prefix))
		}
	})
	var selectorErr, concurrencyErr error
	o.Cleanup.Selector, selectorErr = labels.Parse(o.selector)
	o.Cleanup.Concurrency, concurrencyErr = strconv.Atoi(o.concurrency)
	o.Cleanup.MaxDeletions = intstr.Parse(strings.TrimSpace(o.maxDeletions))
	errs = append(errs, inFlag(prefix+"selector", selectorErr), inFlag(prefix+"concurrency", concurrencyErr))
	for _, fault := range o.Cleanup.Validate(nil) {
		name := strings.ToLower(capital.ReplaceAllString(fault.Field, "-$0"))
		errs = append(errs, fmt.Errorf("--%s%s: %s", prefix, name, fault.ErrorBody()))
	}
	return errors.Join(errs...)
}

func inFlag(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--%s: %w", name, err)
}

func controllers() []string { return slices.Collect(maps.Values(names.CCMControllerAliases())) }

// Check returns an error if the manager would not start and keep running with these arguments.
func Check(args []string) error {
	o, err := New()
	gates := feature.DefaultMutableFeatureGate.DeepCopyAndReset()
	if err := errors.Join(err, metricsfeatures.AddFeatureGates(gates), logsapi.AddFeatureGates(gates)); err != nil {
		return err
	}
	// This puts the flags together as upstream's command does, and a test of the manager compares the two. It leaves
	// out --help and --version, with which the pod would print something and exit.
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	gates.AddFlag(flags) // It comes first, in place of upstream's, which would set this process's own gates.
	flags.AddFlagSet(o.CleanupFlags)
	for _, set := range o.Upstream.Flags(controllers(), nil, names.CCMControllerAliases(), nil, nil).FlagSets {
		flags.AddFlagSet(set)
	}
	logging := logsapi.NewLoggingConfiguration()
	logsapi.AddFlags(logging, flags)

	err = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if flag.Value.Type() == "ip" && value == "" { // pflag would keep the default, which is every address.
			return fmt.Errorf("--%s is empty; leave it out to listen on every address", flag.Name)
		}
		return flags.Set(flag.Name, value)
	})
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return errors.New("--help would end the pod; to list the flags, run planeguard-cloud-controller-manager --help")
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("%q is not a flag; write each as --name or --name=value", flags.Arg(0))
	}
	return errors.Join(o.Validate(), logsapi.Validate(logging, gates, nil).ToAggregate())
}
