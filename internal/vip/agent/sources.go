package agent

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"strconv"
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

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	filePeriod = 500 * time.Millisecond
	// retryPause stays short however long the API is away. An informer would back off for half a minute.
	retryPause     = time.Second
	dialTimeout    = time.Second
	requestTimeout = 5 * time.Second
	// farewellTimeout bounds the last report.
	farewellTimeout = time.Second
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

func followFile(ctx context.Context, path string, updates latest[update]) {
	wait.UntilWithContext(ctx, func(context.Context) { updates.set(readFile(path)) }, filePeriod)
}

// api is the agent's optional link to its controller.
type api struct {
	options
	configMaps coreclient.ConfigMapInterface
	reports    latest[protocol.Report]
}

func connect(o options) (*api, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	// The Service may still list an API server that has lost power.
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &api{options: o, configMaps: client.ConfigMaps(o.namespace), reports: newLatest[protocol.Report]()}, nil
}

// follow watches the ConfigMap, because the kubelet takes a minute to update its volume. A deletion changes nothing.
func (a *api) follow(ctx context.Context, updates latest[update]) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		// With no resource version, a watch opens with the current state.
		changes, err := a.configMaps.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, a.configMap).String()})
		if err != nil {
			klog.V(1).InfoS("Cannot watch the config", "error", err)
			return
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(*corev1.ConfigMap); ok && change.Type != watch.Deleted {
				rollCall, _ := strconv.Atoi(object.Data[protocol.RollCallKey]) // None is zero.
				updates.set(update{config: object.Data[protocol.ConfigKey], rollCall: rollCall})
			}
		}
	}, retryPause, 0.5, true)
}

// startReporting sends each new report until the returned function is called, which sends the last.
func (a *api) startReporting() (finish func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		var report protocol.Report
		var retry <-chan time.Time
		for ctx.Err() == nil {
			select {
			case report = <-a.reports:
			case <-retry:
			case <-ctx.Done():
				continue
			}
			err := a.send(ctx, report, requestTimeout)
			if err != nil && retry == nil && ctx.Err() == nil {
				klog.ErrorS(err, "Cannot report, and will keep trying; failover does not need it")
			}
			if retry = nil; err != nil {
				retry = time.After(wait.Jitter(retryPause, 0.5))
			}
		}
		select {
		case report = <-a.reports:
		default:
		}
		_ = a.send(context.Background(), report, farewellTimeout) // The controller does not depend on it.
	}()
	return func() {
		cancel()
		<-done
	}
}

func (a *api) send(ctx context.Context, report protocol.Report, timeout time.Duration) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]map[string]string{"data": {a.nodeName: string(text)}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err = a.configMaps.Patch(ctx, a.reportsMap, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
