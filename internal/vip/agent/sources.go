package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	filePeriod = 500 * time.Millisecond
	// retryPause stays short however long the API is away.
	retryPause        = time.Second
	dialTimeout       = time.Second
	requestTimeout    = 5 * time.Second
	lastReportTimeout = time.Second
)

// update is a config as a source gave it.
type update struct {
	config, services string
	rollCall         int
	err              error
}

// readFiles reads a config, and the Services from the file beside it, if there is one.
func readFiles(path string) (u update) {
	u.config, u.err = readFile(path)
	services, err := readFile(filepath.Join(filepath.Dir(path), protocol.ServicesKey))
	if !errors.Is(err, fs.ErrNotExist) {
		u.services, u.err = services, cmp.Or(u.err, err)
	}
	return u
}

func readFile(path string) (string, error) {
	file, err := os.Open(path) //nolint:gosec // The path is a flag.
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, protocol.MaxBytes+1))
	return string(text), err
}

// api is an agent's connection to its controller. It never changes once its goroutines run.
type api struct {
	flags      options
	configMaps coreclient.ConfigMapInterface
	updates    mailbox[update]
	reports    mailbox[protocol.Report]
}

func newAPI(o options) api {
	return api{flags: o, updates: make(mailbox[update], 1), reports: make(mailbox[protocol.Report], 1)}
}

// connect also returns a transport that gives the pod's token to this cluster's API servers, at any address.
func (a *api) connect() (http.RoundTripper, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("--config-map needs a pod with a service account token: %w", err)
	}
	// The Service may still list an API server that has lost power.
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	a.configMaps = client.ConfigMaps(a.flags.namespace)
	local := rest.CopyConfig(config)
	local.ServerName = client.RESTClient().Get().URL().Hostname()
	local.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return rest.TransportFor(local)
}

// followConfig watches the ConfigMap, since the kubelet takes a minute to update its volume.
func (a *api) followConfig(ctx context.Context) {
	servers := func() ([]coreclient.ConfigMapInterface, <-chan struct{}) {
		return []coreclient.ConfigMapInterface{a.configMaps}, nil
	}
	kube.FollowConfigMap(ctx, servers, a.flags.configMap, func(object *corev1.ConfigMap) {
		rollCall, _ := strconv.Atoi(object.Data[protocol.RollCallKey]) // None is zero.
		config, services := object.Data[protocol.ConfigKey], object.Data[protocol.ServicesKey]
		a.updates.put(update{config: config, services: services, rollCall: rollCall})
	})
}

// startReporting sends each new report until the returned function is called.
func (a *api) startReporting() (stop func()) {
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
	return func() {
		cancel()
		running.Wait()
	}
}

func (a *api) sendLast(report protocol.Report) {
	_ = a.send(context.Background(), report, lastReportTimeout) // The controller does not depend on it.
}

func (a *api) send(ctx context.Context, report protocol.Report, timeout time.Duration) error {
	patch := []byte(kube.JSON(map[string]map[string]string{"data": {a.flags.nodeName: kube.JSON(report)}}))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := a.configMaps.Patch(ctx, a.flags.reportsMap, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
