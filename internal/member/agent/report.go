package agent

import (
	"context"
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
)

const (
	// The first attempts are short, because etcd drops writes while it elects a leader.
	minSendTimeout = 600 * time.Millisecond
	maxSendTimeout = 5 * time.Second
	// minSendPause bounds how often the agent writes, whatever happens to its report.
	minSendPause = 50 * time.Millisecond
)

// wakeUp tells one goroutine that there is work, however often that happens before it looks.
type wakeUp chan struct{}

func newWakeUp() wakeUp { return make(wakeUp, 1) }

func (w wakeUp) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// await returns false if the context ends first.
func (w wakeUp) await(ctx context.Context) bool {
	select {
	case <-w:
		return true
	case <-ctx.Done():
		return false
	}
}

// reporter keeps one key of the reports ConfigMap equal to the latest text.
type reporter struct {
	servers        *apiServers
	configMap, key string
	// log gets each text as a line. While etcd has a NOSPACE alarm, nothing can be written anywhere else.
	log    io.Writer
	unsent wakeUp

	mu sync.Mutex
	// latest is "" while there is nothing to report.
	latest string
}

func newReporter(servers *apiServers, configMap, key string, log io.Writer) *reporter {
	return &reporter{servers: servers, configMap: configMap, key: key, log: log, unsent: newWakeUp()}
}

// set replaces the text. With "", the reporter stops writing.
func (r *reporter) set(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text != r.latest {
		r.latest = text
		fmt.Fprintln(r.log, text)
		r.unsent.send()
	}
}

func (r *reporter) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// resendUnless sends the text again unless it is what the ConfigMap is known to have. That mends one that was deleted,
// or overwritten by a late request.
func (r *reporter) resendUnless(stored string) {
	if stored != r.text() {
		r.unsent.send()
	}
}

// run reports until the context ends.
func (r *reporter) run(ctx context.Context) {
	var failingSince time.Time
	for pause := time.Duration(0); controller.Sleep(ctx, pause) && r.unsent.await(ctx); {
		text := r.text()
		if text == "" {
			continue
		}
		var failingFor time.Duration
		if !failingSince.IsZero() {
			failingFor = time.Since(failingSince)
		}
		err := r.send(ctx, text, min(max(minSendTimeout, failingFor/2), maxSendTimeout))
		pause = min(max(minSendPause, failingFor/10), retryPause)
		if err == nil || ctx.Err() != nil {
			failingSince = time.Time{}
			continue
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
			klog.ErrorS(err, "Cannot report, and will keep trying; /healthz does not need it", "key", r.key)
		}
		r.unsent.send()
	}
}

func (r *reporter) send(ctx context.Context, text string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	patch := []byte(kube.JSON(map[string]map[string]string{"data": {r.key: text}}))
	_, err := onAnyServer(ctx, r.servers, func(ctx context.Context, client apiClient) (*corev1.ConfigMap, error) {
		return client.configMaps.Patch(ctx, r.configMap, types.MergePatchType, patch, metav1.PatchOptions{})
	})
	return err
}
