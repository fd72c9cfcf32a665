package agent

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// reporter is the agent of a pool with spec.staticPod. It serves nothing, and needs no capability.
type reporter struct {
	options
	api
	kernel kernel
	config protocol.Config
	// digest is empty until there is a good config.
	digest   string
	rollCall int
}

func runReporter(ctx context.Context, o options) (err error) {
	r := &reporter{options: o, api: newAPI(o)}
	if r.kernel.handle, err = newNetlinkHandle(); err != nil {
		return err
	} else if _, err := r.connect(); err != nil {
		return err
	}
	go r.followConfig(ctx)
	// The static pod goes on serving, so the last report stays as it is.
	defer r.startReporting()()
	var reported protocol.Report
	for ticks := time.Tick(filePeriod); ; {
		select {
		case <-ctx.Done():
			return nil
		case next := <-r.updates:
			r.offer(next)
		case <-ticks:
			if r.digest == "" {
				r.offer(readFiles(r.configFile))
			}
		}
		if report := r.report(); r.digest != "" && !reflect.DeepEqual(report, reported) {
			reported = report
			r.reports.put(report)
			if err := r.dir.replace(startedFile, ""); err != nil {
				return err
			}
		}
	}
}

func (r *reporter) offer(next update) {
	r.rollCall = max(r.rollCall, next.rollCall)
	if config, err := protocol.Decode(next.config); err == nil {
		r.config, r.digest = config, kube.Digest(next.config)
	}
}

// report reads the addresses from the kernel, which works for a static pod of any release.
func (r *reporter) report() protocol.Report {
	if r.digest == "" {
		return protocol.Report{}
	}
	request := staticPodRequest{InMaintenance: r.config.Node(r.nodeName).Role == v1alpha1.RoleLastResort}
	answer, askErr := askStaticPod(r.reportsFor, request)
	report := protocol.Report{
		RollCall: r.rollCall, Digest: r.digest, StaticPodAnswers: askErr == nil, Unhealthy: answer.Unhealthy,
		Problem: answer.Problem, Warning: answer.Warning, Foreign: answer.Foreign, Duplicates: answer.Duplicates,
	}
	present, err := r.kernel.addresses()
	if err != nil {
		report.Problem = sentences(report.Problem, "cannot list the node's addresses: "+err.Error())
	}
	for _, ip := range r.config.Reported {
		isServed := func(a kernelAddress) bool { return a.prefix.Addr() == ip && a.expires }
		if slices.ContainsFunc(present, isServed) {
			report.Held = append(report.Held, ip)
		}
	}
	return report
}
