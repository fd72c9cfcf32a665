package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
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
	// These four never change once the agent runs, and are all that the goroutines of sources.go may use.
	options
	configMaps coreclient.ConfigMapInterface
	updates    mailbox[update]
	reports    mailbox[protocol.Report]

	addresses  *addressManager
	keepalived keepalived
	health     healthChecker
	conflicts  *conflictDetector

	// config is the last good one, and digest is empty until there is one. applied is the last that keepalived got.
	config          protocol.Config
	digest, applied string
	// offered is the newest config text, and refusal is why it is not in force, if it is not.
	offered, refusal string
	// unsaved is the text of config until it has been written to lastGoodFile.
	unsaved  string
	rollCall int

	network network
	// layout is what config and network call for, and fault is why it is not running, if it is not.
	layout   layout
	fault    string
	reported protocol.Report
}

func newAgent(o options, addresses *addressManager) *agent {
	return &agent{
		options: o, updates: make(mailbox[update], 1), reports: make(mailbox[protocol.Report], 1),
		addresses: addresses, keepalived: keepalived{program: o.program, dir: o.dir, addresses: addresses},
		health:    healthChecker{failure: "the health check has not run yet"},
		conflicts: &conflictDetector{sockets: map[segment]net.PacketConn{}, seen: map[protocol.Foreign]span{}},
	}
}

func (a *agent) run(ctx context.Context) (err error) {
	select {
	case a.network = <-a.addresses.networks:
	case <-time.After(kernelTimeout):
		return errors.New("cannot list the node's addresses: see the errors earlier in this log")
	}
	if a.configMap != "" {
		client, connectErr := connect()
		if connectErr != nil {
			return fmt.Errorf("--config-map needs a pod with a service account token: %w", connectErr)
		}
		a.configMaps = client.ConfigMaps(a.namespace)
		go a.followConfig(ctx)
		finish := a.startReporting()
		defer func() {
			finish(protocol.Report{RollCall: a.rollCall, Subnets: a.reported.Subnets, Problem: errorText(err)})
		}()
	}
	// An earlier agent may have left addresses behind, which its saved config names.
	if saved := readFile(a.dir.file(lastGoodFile)); saved.err == nil {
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
		a.offer(readFile(a.configFile))
		if a.digest == "" {
			return fmt.Errorf("--config %s: %s", a.configFile, a.refusal)
		}
		go wait.Until(func() { a.updates.put(readFile(a.configFile)) }, filePeriod, ctx.Done())
	}
	defer a.conflicts.stop()
	defer a.keepalived.stop()
	return a.loop(ctx)
}

func (a *agent) loop(ctx context.Context) error {
	for {
		if err := a.apply(ctx); err != nil {
			return err
		}
		if report := a.report(); !reflect.DeepEqual(report, a.reported) {
			klog.InfoS("State", "serving", len(report.Held), "unhealthy", report.Unhealthy,
				"problem", report.Problem, "foreign", report.Foreign)
			a.reported = report
			a.reports.put(report)
		}
		select {
		case <-ctx.Done():
			return nil
		case next := <-a.updates:
			a.offer(next)
		case a.health.failure = <-a.health.changes:
		case <-a.keepalived.exited:
		case next := <-a.addresses.networks: // This comes at least twice a second.
			if !maps.Equal(next.links, a.network.links) || !slices.Equal(next.addresses, a.network.addresses) {
				a.layout = plan(a.config, a.nodeName, a.nodeIP, next)
			}
			a.network = next
		}
	}
}

// offer puts a config in force unless it is bad.
func (a *agent) offer(next update) {
	a.rollCall = max(a.rollCall, next.rollCall)
	if next.err == nil && next.config == a.offered && a.digest != "" {
		return
	}
	config, err := protocol.Decode(next.config)
	a.offered = next.config
	a.refusal = errorText(cmp.Or(next.err, err))
	if a.refusal == "" {
		a.config = config
		a.digest = kube.Digest(next.config)
		a.unsaved = next.config
		a.layout = plan(config, a.nodeName, a.nodeIP, a.network)
	}
}

// apply tries again whatever failed in the last pass. It returns an error only if keepalived has never run.
func (a *agent) apply(ctx context.Context) error {
	// The mounted file may be a minute behind the ConfigMap, so it is used only for want of any other config.
	if a.digest == "" {
		a.offer(readFile(a.configFile))
	}
	// The config is saved before any of its addresses can be taken, so that a crash leaves none unknown.
	if a.unsaved != "" {
		if err := a.dir.replace(lastGoodFile, a.unsaved); err != nil {
			klog.ErrorS(err, "Cannot save the config in --run-dir, and will keep trying")
		} else {
			a.unsaved = ""
		}
	}
	a.health.ensure(ctx, a.config.Healthcheck, a.nodeIP)
	listenErr := a.conflicts.ensure(a.layout.instances)
	startable := a.conflicts.startable(a.layout.instances, a.keepalived.running, time.Now())
	upToDate, err := a.keepalived.ensure(startable, a.health.failure == "")
	if time.Since(a.keepalived.crashedAt) < crashMemory {
		err = errors.Join(err, errors.New("keepalived has ended unexpectedly; see the agent's log"))
	}
	// Ending the agent stops a rollout of a broken image at its first node.
	if err != nil && !a.addresses.everAnnounced.Load() {
		return fmt.Errorf("keepalived cannot start: %w", err)
	}
	a.fault = errorText(errors.Join(err, listenErr))
	// With Unicast, a new node starts once the others report this digest, so it must not be reported early.
	if upToDate && reflect.DeepEqual(startable, a.layout.instances) {
		a.applied = a.digest
	}
	return nil
}

func (a *agent) report() protocol.Report {
	problems := append([]string{a.fault}, a.layout.problems...)
	if a.refusal != "" {
		problems = append(problems, "the new config is refused: "+a.refusal)
	}
	for _, link := range a.addresses.linksIn(stateFault) {
		problems = append(problems, "interface "+link+" is down, or has no address to send from: check its link")
	}
	problems = slices.DeleteFunc(problems, func(problem string) bool { return problem == "" })
	return protocol.Report{
		RollCall:  a.rollCall,
		Digest:    a.applied,
		Held:      a.network.served,
		Subnets:   a.layout.subnets,
		Unhealthy: a.health.failure,
		Problem:   message.Clip(strings.Join(problems, "; ")),
		Foreign:   a.conflicts.foreignRouters(time.Now()),
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return message.Clip(err.Error())
}
