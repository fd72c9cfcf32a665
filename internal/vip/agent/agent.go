package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/layer2"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	// apiHeadStart keeps a restarted agent from claiming an address that has left the pool meanwhile.
	apiHeadStart = time.Second
	// kernelTimeout ends an agent that cannot read the kernel, which would otherwise look Ready and do nothing.
	kernelTimeout = 30 * time.Second
)

// mailbox passes values from one sender that never waits. Its capacity is 1, and a new value replaces an unread one.
type mailbox[T any] chan T

func (m mailbox[T]) put(value T) {
	select {
	case <-m:
	default:
	}
	m <- value
}

type agent struct {
	options
	api

	addresses  *addressManager
	keepalived keepalived
	segments   segments
	trackers   trackers
	health     healthChecker
	listeners  listenerCheck
	kubeProxy  kubeProxyChecker
	conflicts  *conflictDetector
	handover   *handover
	// staticPod is nil in a pool's agent.
	staticPod *staticPodServer

	// config is the last good one, and digest is empty until there is one. applied is the last that keepalived got.
	config          protocol.Config
	services        protocol.Services
	digest, applied string
	// offered is the newest update, and refusal is why it is not in force, if it is not.
	offered update
	refusal string
	// unsaved is the update in force until it has been written to the run folder.
	unsaved  *update
	rollCall int

	network network
	// layout is what config and network call for, and fault is why it is not running, if it is not.
	layout layout
	fault  string
	// Each instance's address is either admitted, or waiting for its check for duplicates.
	admitted map[netip.Addr]bool
	waiting  []netip.Addr
	// copies says since when something else has had an address on this node.
	copies map[protocol.Duplicate]time.Time

	// stopReporting is nil unless reports are being sent.
	stopReporting  func()
	reported       protocol.Report
	reportedStates sets.Set[*layer2.State]
	started        bool
}

func newAgent(o options, addresses *addressManager) *agent {
	return &agent{
		options: o, api: newAPI(o), addresses: addresses, handover: newHandover(o),
		keepalived: keepalived{
			program: o.program, dir: o.dir, addresses: addresses, removals: &removals{at: map[string]time.Time{}},
		},
		segments: segments{open: map[segment]*layer2.Segment{}, changed: make(mailbox[struct{}], 1)},
		trackers: trackers{}, health: healthChecker{health: notCheckedYet},
		conflicts: &conflictDetector{
			sockets: map[segment]net.PacketConn{}, seen: map[protocol.Foreign]span{}, advertised: map[netip.Addr]bool{},
		},
	}
}

func (a *agent) run(ctx context.Context) (err error) {
	select {
	case a.network = <-a.addresses.networks:
	case <-time.After(kernelTimeout):
		return errors.New("cannot list the node's addresses: see the errors earlier in this log")
	}
	if a.configMap != "" {
		if a.health.authenticated, err = a.connect(); err != nil {
			return err
		}
		go a.followConfig(ctx)
	}
	a.takeChargeIfFree()
	defer func() {
		if a.stopReporting != nil {
			a.stopReporting()
			a.sendLast(protocol.Report{RollCall: a.rollCall, Subnets: a.reported.Subnets, Problem: errorText(err)})
		}
	}()
	// An earlier agent may have left addresses behind, which its saved config names.
	if saved := readFiles(a.dir.file(lastGoodFile)); saved.err == nil && a.handover.isInCharge() {
		a.offer(saved)
		a.addresses.manage(a.layout.instances)
		a.addresses.releaseAll()
	}
	if a.configMap != "" {
		select {
		case first := <-a.updates:
			a.offer(first)
		case <-time.After(apiHeadStart):
		}
	} else {
		a.offer(readFiles(a.configFile))
		if a.digest == "" {
			return fmt.Errorf("--config %s: %s", a.configFile, a.refusal)
		}
		go wait.Until(func() { a.updates.put(readFiles(a.configFile)) }, filePeriod, ctx.Done())
		a.staticPod = startStaticPodServer(ctx, a.name)
	}
	defer a.conflicts.stop()
	defer func() { a.stopServing(a.handover.isInCharge()) }()
	return a.loop(ctx)
}

func (a *agent) loop(ctx context.Context) error {
	for {
		a.takeChargeIfFree()
		if err := a.apply(ctx); err != nil {
			return err
		}
		if a.handover.isInCharge() {
			a.publish(a.report())
		}
		select {
		case <-ctx.Done():
			return nil
		case next := <-a.updates:
			a.offer(next)
		case a.health.health = <-a.health.changes:
		case a.kubeProxy.state = <-a.kubeProxy.changes:
		case <-a.handover.requests:
			a.handOver()
		case <-a.keepalived.exited:
		case <-a.segments.changed:
		case <-a.staticPod.changes():
		case next := <-a.addresses.networks: // This comes at least twice a second.
			isSame := next.sameLayout(a.network)
			a.network = next
			if !isSame {
				a.replan()
			}
		}
	}
}

func (a *agent) takeChargeIfFree() {
	if a.handover.takeChargeIfFree() && a.configMap != "" {
		a.stopReporting, a.reported, a.reportedStates = a.startReporting(), protocol.Report{}, nil
	}
}

// handOver stops everything. The successor already serves the Services, so the other nodes are told nothing of those.
func (a *agent) handOver() {
	klog.InfoS("Handing this node over to a new agent. If that one ends, this one carries on")
	if a.stopReporting != nil {
		a.stopReporting()
	}
	a.stopServing(false)
	a.addresses.manage(nil)
	a.stopReporting, a.admitted, a.waiting = nil, nil, nil
	a.handover.release()
}

// stopServing takes the argument of [layer2.Segment.Close]. The trackers stop last, since they have yet to hear that
// another node has the addresses.
func (a *agent) stopServing(isLeaving bool) {
	a.trackers.releaseAll(isLeaving)
	a.segments.stop(isLeaving)
	a.keepalived.stop()
	a.trackers.stop()
}

func (a *agent) replan() {
	a.layout = plan(a.config, a.services, a.nodeName, a.nodeIP, a.network)
	if a.layout.needsRoutes {
		a.addresses.kernel.wantsRoutes.Store(true)
	}
}

// offer puts an update in force unless it is bad.
func (a *agent) offer(next update) {
	a.rollCall = max(a.rollCall, next.rollCall)
	isSameConfig := next.config == a.offered.config && a.digest != ""
	if next.err == nil && isSameConfig && next.services == a.offered.services {
		return
	}
	config, configErr := a.config, error(nil)
	if !isSameConfig || a.refusal != "" {
		config, configErr = protocol.Decode(next.config)
	}
	services, servicesErr := protocol.DecodeServices(next.services)
	a.offered = next
	a.refusal = errorText(cmp.Or(next.err, configErr, servicesErr))
	if a.refusal == "" {
		a.config, a.services, a.digest, a.unsaved = config, services, kube.Digest(next.config), &next
		a.replan()
	}
}

// apply tries again whatever failed in the last pass. An error ends the agent.
func (a *agent) apply(ctx context.Context) error {
	if a.handover.hasHandedOver() {
		return nil
	}
	// The mounted file may be a minute behind the ConfigMap, so it is used only for want of any other config.
	if a.digest == "" {
		a.offer(readFiles(a.configFile))
	}
	// The config is saved before any of its addresses can be taken, so that a crash leaves none unknown.
	if a.unsaved != nil {
		err := errors.Join(a.dir.replace(protocol.ServicesKey, a.unsaved.services),
			a.dir.replace(lastGoodFile, a.unsaved.config))
		if err != nil {
			klog.ErrorS(err, "Cannot save the config in --run-dir, and will keep trying")
		} else {
			a.unsaved = nil
		}
	}
	a.health.ensure(ctx, a.config.Healthcheck, a.layout.nodeIP)
	a.listeners.update(a.config.Healthcheck, a.health.health, a.layout.instances, a.network.served)
	a.kubeProxy.ensure(ctx, len(a.layout.services) > 0, a.layout.nodeIP)
	if !a.handover.isInCharge() {
		return a.prepareToTakeCharge()
	}
	listenErr := a.listen()
	admitted := kube.Filter(a.layout.instances, func(i instance) bool { return a.admitted[i.IP] })
	startable := a.conflicts.startable(admitted, a.keepalived.running, time.Now())
	penalty := a.overallHealth().penalty(a.configMap == "" && len(a.config.Nodes) == 0, a.staticPod.inMaintenance())
	upToDate, err := a.keepalived.ensure(startable, priorityFiles(startable, penalty, a.network))
	if time.Since(a.keepalived.crashedAt) < crashMemory {
		err = errors.Join(err, errors.New("keepalived has ended unexpectedly; see the agent's log"))
	}
	// An agent that has handed over then takes the node back. With none, the Services must go on being served.
	hasFallback := a.handover.isSuccessor && !a.started
	if err != nil && !a.addresses.everAnnounced.Load() && (hasFallback || len(a.layout.services) == 0) {
		return fmt.Errorf("keepalived cannot start: %w", err)
	}
	a.fault = errorText(errors.Join(err, listenErr))
	// With Unicast, a new node starts once the others report this digest, so it must not be reported early.
	isDue := func(i instance) bool { return a.admitted[i.IP] || !a.isBlocked(i) }
	if upToDate && a.applied != a.digest &&
		slices.EqualFunc(startable, kube.Filter(a.layout.instances, isDue), instance.equal) {
		a.applied = a.digest
	}
	return nil
}

// listen serves the Services, and finds out what stands in the way of keepalived's addresses.
func (a *agent) listen() error {
	a.waiting = a.admitUnused()
	var notRunning []netip.Addr
	for _, i := range a.layout.instances {
		if !i.isAmong(a.keepalived.running) {
			notRunning = append(notRunning, i.IP)
		}
	}
	return errors.Join(a.conflicts.ensure(a.layout.instances, notRunning), a.segments.ensure(a.segmentConfigs()),
		a.trackers.ensure(a.trackerConfigs()))
}

// prepareToTakeCharge serves the Services beside the old agent, so that none of them moves, and then asks that one to
// hand over. Any fault ends this agent first.
func (a *agent) prepareToTakeCharge() error {
	if a.digest == "" || a.health.health == notCheckedYet {
		return nil
	}
	if err := a.keepalived.check(a.layout.instances); err != nil {
		return fmt.Errorf("keepalived cannot start: %w", err)
	}
	if err := a.listen(); err != nil || !a.hasJoinedElections() {
		return err
	}
	return a.handover.ask()
}

// publish tells the controller, the kubelet and the log what has changed.
func (a *agent) publish(report protocol.Report) {
	if !reflect.DeepEqual(report, a.reported) {
		serving := len(report.Held)
		for state := range a.reportedStates {
			serving += len(state.Held)
		}
		klog.InfoS("State", "serving", serving, "unhealthy", report.Unhealthy, "problem", report.Problem,
			"foreign", report.Foreign, "duplicates", report.Duplicates, "warning", report.Warning)
		a.reported = report
		a.reports.put(report)
		a.staticPod.publish(report)
	}
	if !a.started && a.couldTakeOver() && a.handover.isProven() {
		a.started = a.dir.replace(startedFile, "") == nil
	}
}
