package agent

import (
	"context"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	filePeriod = 500 * time.Millisecond
	// retryPause stays short however long the API is away. An informer would back off for half a minute.
	retryPause        = time.Second
	dialTimeout       = time.Second
	requestTimeout    = 5 * time.Second
	lastReportTimeout = time.Second
)

// update is a config as a source gave it.
type update struct {
	config   string
	rollCall int
	err      error
}

func readFile(path string) update {
	file, err := os.Open(path) //nolint:gosec // The path is a flag.
	if err != nil {
		return update{err: err}
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, protocol.MaxBytes+1))
	return update{config: string(text), err: err}
}

func connect() (*coreclient.CoreV1Client, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	// The Service may still list an API server that has lost power.
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	return coreclient.NewForConfig(config)
}

// followConfig watches the ConfigMap, since the kubelet takes a minute to update its volume. A deletion is ignored.
func (a *agent) followConfig(ctx context.Context) {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, a.configMap).String()
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		// With no resource version, a watch opens with the current state.
		changes, err := a.configMaps.Watch(ctx, metav1.ListOptions{FieldSelector: byName})
		if err != nil {
			klog.V(1).InfoS("Cannot watch the config, and will keep trying", "configMap", a.configMap, "error", err)
			return
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(*corev1.ConfigMap); ok && change.Type != watch.Deleted {
				rollCall, _ := strconv.Atoi(object.Data[protocol.RollCallKey]) // None is zero.
				a.updates.put(update{config: object.Data[protocol.ConfigKey], rollCall: rollCall})
			}
		}
	}, retryPause, 0.5, true)
}

// startReporting sends each new report until the returned function is called with the last.
func (a *agent) startReporting() (finish func(protocol.Report)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		var report protocol.Report
		var retry <-chan time.Time
		for {
			select {
			case report = <-a.reports:
			case <-retry:
			case <-ctx.Done():
				return
			}
			err := a.send(ctx, report, requestTimeout)
			if err == nil || ctx.Err() != nil {
				retry = nil
				continue
			}
			if retry == nil {
				klog.ErrorS(err, "Cannot report, and will keep trying; failover does not need it")
			}
			retry = time.After(wait.Jitter(retryPause, 0.5))
		}
	})
	return func(last protocol.Report) {
		cancel()
		running.Wait()
		_ = a.send(context.Background(), last, lastReportTimeout) // The controller does not depend on it.
	}
}

func (a *agent) send(ctx context.Context, report protocol.Report, timeout time.Duration) error {
	patch := []byte(kube.JSON(map[string]map[string]string{"data": {a.nodeName: kube.JSON(report)}}))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := a.configMaps.Patch(ctx, a.reportsMap, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
