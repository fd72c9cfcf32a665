// Package soak runs every controller together under seeded faults, and checks the outcome from outside the product:
// by the answers to drains and locks, the audit log, the nodes' kernels and what the API servers have stored.
package soak

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const (
	guardNamespace, guardName = "kube-system", "control-plane"
	guardPrefix               = guardName + "-guard-"
	operatorUser              = "system:serviceaccount:" + cluster.OperatorNamespace + ":planeguard"
	requestTimeout            = 3 * time.Second
)

// Options describe one run. The seed fixes every actor's choices; the machine's timing decides how they interleave.
type Options struct {
	Length time.Duration
	Seed   uint64
	// GuardOff runs with no guard, to show that the checker notices.
	GuardOff bool
	// Planeguard is the binary, whose install must be in place.
	Planeguard string
}

type soak struct {
	Options
	recorder
	lab     *kubeadm.Lab
	members []*member
	// outages counts the members that are broken, or rebooting, or about to. Faults wait until there is none, so the soak
	// never takes quorum itself. Reboots do not wait: they rely on the product.
	outages atomic.Int32
	// actors are all that act on the cluster.
	actors sync.WaitGroup
	// lifetime outlasts the actors' time, so that each can finish what it has begun.
	lifetime context.Context
	settings settings
}

// Run returns once the time is up and the cluster has healed.
func Run(t *testing.T, lab *kubeadm.Lab, options Options) History {
	s := &soak{Options: options, lab: lab, lifetime: t.Context()}
	for _, node := range lab.Nodes {
		s.members = append(s.members, &member{Node: node})
	}
	require.NoError(t, lab.ViaEndpoint.Apply(t.Context(), s.manifest()))
	guard := lab.Nodes[0].Guard(t, guardNamespace, guardName)
	if s.GuardOff {
		guard.AwaitGone()
	}
	cluster.Eventually(t, func() error { _, err := lab.NodeServing(poolAddress); return err })
	guest := s.startGuest(t)
	services := s.startServices(t)

	s.began, s.log = time.Now(), t.Log
	acting, stopActors := context.WithTimeout(t.Context(), s.Length)
	defer stopActors()
	watching, stopWatchers := context.WithCancel(t.Context())
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stopWatchers()
	watches := []func(context.Context){
		s.keepWriting, s.watchLeader, s.watchAddress(kubeadm.Endpoint, s.boundOnOneNode), s.watchAddress(poolAddress, s.boundOnOneNode), guest.watchNodes,
	}
	for _, lasting := range services.lasting {
		watches = append(watches, s.watchAddress(lasting.address, func(address string) error { return answeredBy(address, 1) }))
	}
	for _, watch := range watches {
		watchers.Go(func() { watch(watching) })
	}
	for i, act := range []func(context.Context, *rand.Rand){
		s.drainAndReboot, s.drainAndReboot, s.breakMember, s.administer, guest.replaceMachines, s.lockAndReboot, s.lockAndReboot, s.breakSecondMember,
		services.replaceServices,
	} {
		s.actors.Go(func() {
			for random := rand.New(rand.NewPCG(s.Seed, uint64(i))); acting.Err() == nil; {
				act(acting, random)
			}
		})
	}
	s.actors.Wait()

	s.keepTrying(s.lifetime, "remove the dead Nodes", guest.deadAreGone)
	if !s.GuardOff {
		s.keepTrying(s.lifetime, "see every guard Ready", func() error { return guard.BudgetIs(2, 3) })
	}
	stopWatchers()
	watchers.Wait()
	services.removeAll()
	removals, err := lab.Removals()
	require.NoError(t, err)
	s.recordRemovals(removals)
	s.history.Length = s.Length
	return s.history
}

func (s *soak) recordRemovals(removals []kubeadm.Removal) {
	for _, removal := range removals {
		node := strings.TrimPrefix(removal.Pod, guardPrefix)
		isGuard := slices.ContainsFunc(s.members, func(m *member) bool { return m.Name == node })
		if !isGuard || removal.Asked.Before(s.began) {
			continue
		}
		switch {
		case removal.User != operatorUser:
			s.record(Granted, node, removal.Asked, removal.Answered, "to "+removal.User)
		case removal.Evicted:
			s.record(RolledOut, node, removal.Asked, removal.Answered, "")
		case removal.StoodIn:
			s.record(Replaced, node, removal.Asked, removal.Answered, "")
		default:
			s.record(Deleted, node, removal.Asked, removal.Answered, "")
		}
		s.record(Unguarded, node, removal.Answered, cmp.Or(removal.Replaced, time.Now()), "")
	}
}

// namespace contains the writes and the guest's machines, apart from those of any other seed.
func (s *soak) namespace() string { return fmt.Sprint("soak-", s.Seed) }

// keepTrying tries until it succeeds, which it reports. Running out of patience is a violation; the end of ctx is not.
func (s *soak) keepTrying(ctx context.Context, what string, try func() error) bool {
	began := time.Now()
	err := cluster.Poll(ctx, patience, try)
	if err != nil && ctx.Err() == nil {
		s.record(Stuck, "", began, time.Now(), fmt.Sprintf("cannot %s: %v", what, err))
	}
	return err == nil
}

// client goes through the virtual IP, and dials again after a failure, since the address may have moved.
func (s *soak) client() *cluster.Cluster {
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: time.Second}).DialContext)
	config := rest.CopyConfig(s.lab.ViaEndpoint.Config)
	config.Dial, config.Timeout = dialer.DialContext, requestTimeout
	config.WrapTransport = transport.WrapperFunc(func(next http.RoundTripper) http.RoundTripper { return redialer{next, dialer} })
	client := *s.lab.ViaEndpoint
	client.Kube = kubernetes.NewForConfigOrDie(config)
	return &client
}

type redialer struct {
	next   http.RoundTripper
	dialer *connrotation.Dialer
}

func (r redialer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err != nil {
		r.dialer.CloseAll()
	}
	return response, err
}

// seconds returns a random time of whole seconds.
func seconds(random *rand.Rand, least, most int) time.Duration {
	return time.Duration(least+random.IntN(most-least+1)) * time.Second
}

// pause waits that long, and reports whether ctx outlasted it.
func pause(ctx context.Context, random *rand.Rand, least, most int) bool {
	return sleep(ctx, seconds(random, least, most))
}

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
