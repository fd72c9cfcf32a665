package failover

import (
	"context"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	libraryelection "github.com/openshift/library-go/pkg/config/leaderelection"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
)

// Nobody watches for a dead member while there is no leader, so a standby takes over within 15 s where
// library-go's defaults allow 163 s.
const (
	leaseDuration  = 10 * time.Second
	renewDeadline  = 7 * time.Second
	retryPeriod    = time.Second
	requestTimeout = 3 * time.Second
)

// LeaseRules returns the rights that [WhileLeading] and [Connect] need in the namespace of the named Lease.
func LeaseRules(name string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(coordinationv1.GroupName, "leases", "create"),
		kube.NamedRule(coordinationv1.GroupName, "leases", name, "get", "update"),
	}
}

// WhileLeading runs lead whenever this process has the Lease, until the context ends or lead returns an error.
// lead must build its controllers and informers afresh, and return once its context has ended. They must bear a brief
// overlap with another leader, as planeguard's do. Turn controllercmd's own election off.
//
// Losing the Lease does not end the process: with so short a deadline, every outage of the API would leave
// the operator in a crash loop's back-off just when it is needed.
func WhileLeading(
	ctx context.Context, config *rest.Config, lease types.NamespacedName, lead func(context.Context) error,
) error {
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	election, err := libraryelection.ToLeaderElectionWithLease(config, configv1.LeaderElection{
		Namespace:     lease.Namespace,
		Name:          lease.Name,
		LeaseDuration: metav1.Duration{Duration: leaseDuration},
		RenewDeadline: metav1.Duration{Duration: renewDeadline},
		RetryPeriod:   metav1.Duration{Duration: retryPeriod},
	}, lease.Name, "")
	for err == nil && ctx.Err() == nil {
		err = leadOnce(ctx, election, lead)
	}
	return err
}

// leadOnce waits for the Lease, leads until it is lost, and returns when the controllers have stopped.
func leadOnce(ctx context.Context, config leaderelection.LeaderElectionConfig, lead func(context.Context) error) error {
	elected := make(chan context.Context, 1)
	config.Callbacks = leaderelection.LeaderCallbacks{
		OnStartedLeading: func(term context.Context) { elected <- term },
		OnStoppedLeading: func() { klog.FromContext(ctx).Info("Not leading") },
	}
	elector, err := leaderelection.NewLeaderElector(config)
	if err != nil {
		return err
	}
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	over := make(chan struct{})
	go func() {
		defer close(over)
		elector.Run(ctx)
	}()
	select {
	case <-over:
		return nil
	case term := <-elected:
		err := lead(term)
		if term.Err() != nil {
			err = nil
		}
		resign()
		<-over
		return err
	}
}
