package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// headStart is how long one API server has before the report is also sent to the next.
	headStart = 150 * time.Millisecond
	// The first attempts are short, because etcd drops writes while it elects a leader.
	minSendTimeout = 600 * time.Millisecond
	maxSendTimeout = 5 * time.Second
	// minSendPause bounds how often the agent writes, whatever happens to its report.
	minSendPause = 50 * time.Millisecond
)

// reporter keeps the node's key of the reports ConfigMap equal to the latest report.
type reporter struct {
	servers         *apiServers
	configMap, node string
	// log gets each report as a line of JSON. While etcd has a NOSPACE alarm, nothing can be written anywhere else.
	log  io.Writer
	wake chan struct{}

	mu sync.Mutex
	// latest is "" while there is nothing to report.
	latest string
	// unsent is whether the ConfigMap may differ from latest.
	unsent bool
}

func newReporter(servers *apiServers, configMap, node string, log io.Writer) *reporter {
	return &reporter{servers: servers, configMap: configMap, node: node, log: log, wake: make(chan struct{}, 1)}
}

// set replaces the report. With nil, the agent stops reporting.
func (r *reporter) set(report *protocol.Report) {
	var text string
	if report != nil {
		text = kube.JSON(report)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if text != r.latest {
		r.latest = text
		fmt.Fprintln(r.log, text)
		r.markUnsent()
	}
}

// markUnsent needs the lock.
func (r *reporter) markUnsent() {
	r.unsent = true
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// take returns the report if it has to be sent, and otherwise "".
func (r *reporter) take() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.unsent {
		return ""
	}
	r.unsent = false
	return r.latest
}

// resendUnless sends the report again unless it is what the ConfigMap is known to have.
func (r *reporter) resendUnless(stored string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stored != r.latest {
		r.markUnsent()
	}
}

// run reports until the context ends. It also mends a report that was deleted, or overwritten by a late request.
func (r *reporter) run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() {
		r.servers.follow(ctx, r.configMap, func(c *corev1.ConfigMap) { r.resendUnless(c.Data[r.node]) })
	})
	var failingSince time.Time
	for pause := time.Duration(0); controller.Sleep(ctx, pause); {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		report := r.take()
		if report == "" {
			continue
		}
		var failingFor time.Duration
		if !failingSince.IsZero() {
			failingFor = time.Since(failingSince)
		}
		err := r.send(ctx, report, min(max(minSendTimeout, failingFor/2), maxSendTimeout))
		pause = min(max(minSendPause, failingFor/10), retryPause)
		if err == nil || ctx.Err() != nil {
			failingSince = time.Time{}
			continue
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
			klog.ErrorS(err, "Cannot report, and will keep trying; /healthz does not need it")
		}
		r.resendUnless("")
	}
}

// send returns as soon as any API server has stored the report.
func (r *reporter) send(ctx context.Context, report string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	patch := []byte(kube.JSON(map[string]map[string]string{"data": {r.node: report}}))
	clients, _ := r.servers.list()
	outcomes := make(chan error, len(clients))
	var errs []error
	for started := 0; len(errs) < len(clients); {
		var next <-chan time.Time
		if started < len(clients) {
			client := clients[started]
			go func() {
				_, err := client.Patch(ctx, r.configMap, types.MergePatchType, patch, metav1.PatchOptions{})
				outcomes <- err
			}()
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case err := <-outcomes:
			if err == nil {
				return nil
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
