package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// apiHeadStart keeps a restarted agent from claiming an address that has left the pool meanwhile.
const apiHeadStart = time.Second

type agent struct {
	options
	nodeIP netip.Addr
	dir    runDir

	// config is the last good one, and digest is empty until there is one. applied is the last that keepalived got.
	config          protocol.Config
	digest, applied string
	// offered is the newest config text, and refusal is why it is not in force, if it is not.
	offered, refusal string
	rollCall         int

	network network
	// layout is what config and network call for.
	layout layout
	daemon *daemon
	// daemonFault is why keepalived is not running that layout, if it is not.
	daemonFault string

	keeper  *keeper
	checker checker
	// unhealthy is why the health check fails.
	unhealthy string
	sentry    sentry
	reported  protocol.Report
}

func run(ctx context.Context, o options, nodeIP netip.Addr) error {
	a := &agent{options: o, nodeIP: nodeIP, dir: runDir(o.runDir), checker: checker{verdicts: newLatest[string]()}}
	if err := errors.Join(requireCapabilities(), os.MkdirAll(o.runDir, 0o700)); err != nil {
		return err
	}
	var err error
	if a.keeper, err = startKeeper(a.dir.states()); err != nil {
		return err
	}
	defer a.keeper.stop()
	a.daemon = &daemon{program: o.keepalived, dir: a.dir, keeper: a.keeper}
	a.network = <-a.keeper.networks

	updates, publish := newLatest[update](), func(protocol.Report) {}
	if o.configMap != "" {
		api, err := connect(o)
		if err != nil {
			return err
		}
		go api.follow(ctx, updates)
		publish = api.reports.set
		defer api.startReporting()()
	}
	if err := a.resume(updates); err != nil {
		return err
	}
	if o.configMap == "" {
		go followFile(ctx, o.configFile, updates)
	}

	err = a.serve(ctx, updates, publish)
	a.daemon.stop()
	a.checker.stop()
	a.sentry.stop()
	publish(protocol.Report{RollCall: a.rollCall, Subnets: a.reported.Subnets, Problem: errorText(err)})
	return err
}

// resume clears what an earlier agent has left, and picks the first config.
func (a *agent) resume(updates latest[update]) error {
	if text, err := os.ReadFile(a.dir.lastGood()); err == nil {
		a.offer(update{config: string(text)})
		a.keeper.manage(a.layout.instances)
		a.keeper.releaseAll()
	}
	if a.configMap != "" {
		select {
		case first := <-updates:
			a.offer(first)
		case <-time.After(apiHeadStart):
		}
		// The mounted file may be a minute behind.
		if a.digest != "" {
			return nil
		}
	}
	if a.offer(readFile(a.configFile)); a.digest == "" && a.configMap == "" {
		return fmt.Errorf("--config %s: %s", a.configFile, a.refusal)
	}
	return nil
}

func (a *agent) serve(ctx context.Context, updates latest[update], publish func(protocol.Report)) error {
	for {
		if err := a.converge(); err != nil {
			return err
		}
		if report := a.report(); !reflect.DeepEqual(report, a.reported) {
			klog.InfoS("State", "held", len(report.Held), "unhealthy", report.Unhealthy, "problem", report.Problem, "foreign", report.Foreign)
			a.reported = report
			publish(report)
		}
		select {
		case <-ctx.Done():
			return nil
		case next := <-updates:
			a.offer(next)
		case a.unhealthy = <-a.checker.verdicts:
		case <-a.daemon.exited:
		case next := <-a.keeper.networks: // At least twice a second.
			if !next.sameSubnets(a.network) {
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
	a.offered = next.config
	config, err := protocol.Decode(next.config)
	if err = cmp.Or(next.err, err); err != nil {
		a.refusal = errorText(err)
		return
	}
	// It is recorded before any of its addresses can be taken, so that a crash leaves none unknown.
	if err := replace(a.dir.lastGood(), next.config); err != nil {
		klog.ErrorS(err, "Recording the config")
	}
	a.config, a.digest, a.refusal = config, protocol.Digest(next.config), ""
	a.layout = plan(config, a.nodeName, a.nodeIP, a.network)
}

// converge returns an error only if keepalived has never run.
func (a *agent) converge() error {
	if verdict, isNew := a.checker.ensure(a.config.Healthcheck, a.nodeIP); isNew {
		a.unhealthy = verdict
	}
	deaf := a.sentry.ensure(a.layout.instances)
	cleared := a.sentry.cleared(a.layout.instances, a.daemon.running, time.Now())
	err := a.daemon.ensure(cleared, a.unhealthy == "")
	if errors.Is(err, errNeverRan) {
		return err
	}
	a.daemonFault = errorText(errors.Join(err, a.daemon.crash(), deaf))
	// With Unicast, a newcomer starts on the strength of this.
	if a.daemon.current && reflect.DeepEqual(cleared, a.layout.instances) {
		a.applied = a.digest
	}
	return nil
}

func (a *agent) report() protocol.Report {
	problems := append([]string{a.daemonFault}, a.layout.problems...)
	if a.refusal != "" {
		problems = append(problems, "the new config is refused: "+a.refusal)
	}
	for _, link := range a.keeper.faultyLinks() {
		problems = append(problems, "interface "+link+" is down, or has no address to send from")
	}
	return protocol.Report{
		RollCall:  a.rollCall,
		Digest:    a.applied,
		Held:      a.network.held,
		Subnets:   a.layout.subnets,
		Unhealthy: a.unhealthy,
		Problem:   message.Clip(strings.Join(slices.DeleteFunc(problems, func(problem string) bool { return problem == "" }), "; ")),
		Foreign:   a.sentry.sightings(time.Now()),
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return message.Clip(err.Error())
}
