package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	managerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/controller-manager/pkg/healthz"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

const (
	flagPrefix = "node-cleanup-"
	// stalledAfter is several of the controller's resyncs.
	stalledAfter = 5 * time.Minute
)

// cleanupLoop takes the place of upstream's node lifecycle controller.
type cleanupLoop struct {
	flags                  *pflag.FlagSet
	config                 nodelifecycle.Config
	selector, maxDeletions string
	lastSummary            atomic.Pointer[time.Time]
}

func newCleanupLoop(flags *pflag.FlagSet) *cleanupLoop {
	l := &cleanupLoop{flags: flags, config: nodelifecycle.Config{}.WithDefaults()}
	c := &l.config
	flags.StringVar(&l.selector, flagPrefix+"selector", "", "A label selector for the Nodes to look after. The default is all.")
	flags.BoolVar(&c.ControlPlane, flagPrefix+"control-plane", false, "Also delete control-plane Nodes, one in each budget period.")
	flags.BoolVar(&c.DryRun, flagPrefix+"dry-run", false, "Report what would be done, and change no Node.")
	flags.DurationVar(&c.ConfirmFor, flagPrefix+"confirm-for", c.ConfirmFor, "How long a machine must be gone.")
	flags.DurationVar(&c.MinimumNodeAge, flagPrefix+"minimum-node-age", c.MinimumNodeAge, "How old a Node must be.")
	flags.StringVar(&l.maxDeletions, flagPrefix+"max-deletions", c.MaxDeletions.String(), "How many Nodes may be deleted in a budget period: a number or a percentage.")
	flags.DurationVar(&c.BudgetPeriod, flagPrefix+"budget-period", c.BudgetPeriod, "The period of the budget.")
	flags.DurationVar(&c.RecheckPeriod, flagPrefix+"recheck-period", c.RecheckPeriod, "How often to ask about a Node that stays not Ready. It replaces --node-monitor-period.")
	flags.DurationVar(&c.Timeout, flagPrefix+"timeout", c.Timeout, "The limit of each call to the provider or the API server.")
	flags.IntVar(&c.Concurrency, flagPrefix+"concurrency", c.Concurrency, "How many Nodes to look at together.")
	return l
}

var capital = regexp.MustCompile(`[A-Z]`)

func (l *cleanupLoop) validate() error {
	var errs []error
	l.flags.VisitAll(func(flag *pflag.Flag) {
		// To the library, zero means the default, which is not what whoever typed it wants.
		if value := strings.TrimSpace(flag.Value.String()); flag.Name != flagPrefix+"selector" && strings.Trim(value, "+-0s") == "" {
			errs = append(errs, fmt.Errorf("--%s: must not be zero; to delete nothing, use --%sdry-run", flag.Name, flagPrefix))
		}
	})
	var err error
	if l.config.Selector, err = labels.Parse(l.selector); err != nil {
		errs = append(errs, fmt.Errorf("--%sselector: %w", flagPrefix, err))
	}
	l.config.MaxDeletions = intstr.Parse(strings.TrimSpace(l.maxDeletions))
	for _, fault := range l.config.Validate(nil) {
		errs = append(errs, fmt.Errorf("--%s%s: %s", flagPrefix, strings.ToLower(capital.ReplaceAllString(fault.Field, "-$0")), fault.ErrorBody()))
	}
	return errors.Join(errs...)
}

func (l *cleanupLoop) constructor(identity app.ControllerInitContext, completed *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
	return func(ctx context.Context, _ managerapp.ControllerContext) (controller.Interface, bool, error) {
		provider, direct := cloud.(nodelifecycle.Provider)
		if !direct {
			instances, supported := cloud.InstancesV2()
			if !supported {
				return nil, false, nil
			}
			provider = nodelifecycle.FromInstancesV2(instances, nodelifecycle.ByProviderID)
		}
		client, err := completed.ClientBuilder.Client(identity.ClientName)
		if err != nil {
			return nil, false, err
		}
		metrics := registerMetrics()
		cleanup, err := nodelifecycle.New(l.config, nodelifecycle.Dependencies{
			Client:   client,
			Provider: metrics.timed(provider),
			Nodes:    completed.SharedInformers.Core().V1().Nodes(),
			OnSummary: func(summary nodelifecycle.Summary) {
				l.lastSummary.Store(new(time.Now()))
				metrics.show(summary)
			},
		})
		if err != nil {
			return nil, false, err
		}
		l.lastSummary.Store(new(time.Now()))
		go cleanup.Run(ctx, 1)
		return l, true, nil
	}
}

// Name is that of the slot, so that --controllers works as upstream documents it.
func (*cleanupLoop) Name() string { return names.CloudNodeLifecycleController }

// HealthChecker returns the loop itself.
func (l *cleanupLoop) HealthChecker() healthz.UnnamedHealthChecker { return l }

// Check minds only a stalled loop. A restart would not mend a failing provider, and would reset every confirmation.
func (l *cleanupLoop) Check(*http.Request) error {
	if silent := time.Since(*l.lastSummary.Load()); silent > stalledAfter {
		return fmt.Errorf("node cleanup has not reported for %s", silent.Round(time.Second))
	}
	return nil
}
