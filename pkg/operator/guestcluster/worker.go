package guestcluster

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/guestclient"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

const (
	probeTimeout = 5 * time.Second
	// failureThreshold lets one slow answer pass, since stopping cleanup starts every confirmation again.
	failureThreshold = 2
	// backoffPeriods keeps a guest whose Nodes cannot be cached from sending them again and again.
	backoffPeriods = 6
	// These limit what one guest may cost the host.
	concurrentNodes        = 4
	providerCallsPerSecond = 20
)

// workerState is what a worker knows of its guest. A finding is empty until the worker has one.
type workerState struct {
	// guest is the GuestCluster as it was when the worker started. It is nil if no worker is running.
	guest                 *v1alpha1.GuestCluster
	kubeconfig, reachable conditions.Finding
	// nodes mean something only while the guest is reachable.
	nodes []nodelifecycle.NodeStatus
}

// worker does all the waiting for one guest: it reads the Secret, probes, and runs cleanup while the guest answers.
type worker struct {
	guest   *v1alpha1.GuestCluster
	deps    Dependencies
	period  time.Duration
	stop    func()
	changed func()

	// Only run uses these. The connection is that of the last good kubeconfig.
	kubeconfig []byte
	connection *guestclient.Connection
	failures   int
	// stopCleanup is nil unless cleanup is running. It returns when no request is under way.
	stopCleanup func()
	// backoffUntil belongs to cleanup while that is running.
	backoffUntil time.Time

	mu    sync.Mutex
	state workerState
}

// startWorker does not wait for the guest. The worker asks for a sync whenever it has a result, and when it ends.
func (c *reconciler) startWorker(guest *v1alpha1.GuestCluster) *worker {
	w := &worker{
		guest: guest, deps: c.deps, period: c.config.PollPeriod, state: workerState{guest: guest},
		changed: func() { c.EnqueueAfter(keyOf(guest), batchDelay) },
	}
	w.stop = c.Go(func(ctx context.Context) {
		w.run(ctx)
		w.update(func(s *workerState) { *s = workerState{} })
	})
	return w
}

func (w *worker) currentState() workerState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
}

func (w *worker) update(change func(*workerState)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.state)
	w.changed()
}

func (w *worker) setReachable(f conditions.Finding, nodes []nodelifecycle.NodeStatus) {
	w.update(func(s *workerState) { s.reachable, s.nodes = f, nodes })
}

func (w *worker) run(ctx context.Context) {
	defer w.disconnect()
	// The first tries come sooner, because a new guest's Secret and API server are often only a moment away.
	for pause := w.period / 10; ctx.Err() == nil; pause = min(2*pause, w.period) {
		w.readSecret(ctx)
		if w.connection != nil {
			w.probe(ctx)
		}
		if w.stopCleanup != nil {
			pause = w.period
		}
		controller.Sleep(ctx, wait.Jitter(pause*9/10, 0.1))
	}
}

func (w *worker) disconnect() {
	if w.stopCleanup != nil {
		w.stopCleanup()
		w.stopCleanup = nil
	}
	if w.connection != nil {
		w.connection.Close()
	}
}

// muted keeps client-go from logging a Secret, or a guest's answers, which could quote its credentials.
func muted(ctx context.Context) context.Context { return klog.NewContext(ctx, logr.Discard()) }

// readSecret polls, because the right to watch Secrets would be the right to read them all.
func (w *worker) readSecret(ctx context.Context) {
	name, key := w.guest.Spec.KubeconfigSecretRef.Name, cmp.Or(w.guest.Spec.KubeconfigSecretRef.Key, "value")
	readCtx, cancel := context.WithTimeout(muted(ctx), requestTimeout)
	defer cancel()
	secret, err := kube.Get(readCtx, w.deps.Client.CoreV1().Secrets(w.guest.Namespace).Get, name)

	f := asExpected("The kubeconfig of Secret " + name + " is in use")
	switch {
	case ctx.Err() != nil:
		return
	case apierrors.IsForbidden(err):
		f = conditions.Found("Forbidden", "Grant the operator the right to get Secret %s", name)
	case err != nil: // The host's trouble says nothing of the guest, so the status stays.
		klog.FromContext(ctx).Error(err, "Cannot read the Secret from the host, and will try again",
			"guest", keyOf(w.guest), "secret", name)
		return
	case secret == nil:
		// Deleting the Secret is how a tenant takes the credentials back.
		w.disconnect()
		w.kubeconfig, w.connection = nil, nil
		f = conditions.Found("SecretNotFound", "Secret %s does not exist; create it in this namespace", name)
	case len(secret.Data[key]) == 0:
		f = conditions.Found("KeyNotFound", "Secret %s has nothing under the key %s; put a kubeconfig there", name, key)
	case !bytes.Equal(secret.Data[key], w.kubeconfig):
		if err := w.connect(secret.Data[key]); err != nil {
			f = conditions.Found("InvalidKubeconfig", "The kubeconfig of Secret %s is refused: %v", name, err)
		} else {
			klog.FromContext(ctx).Info("Using a new kubeconfig", "guest", keyOf(w.guest))
		}
	}
	if w.connection == nil {
		w.setReachable(conditions.Found("NoKubeconfig", "There is no usable kubeconfig; see KubeconfigValid"), nil)
	} else if f.Reason != conditions.AsExpected {
		f.Message += "; the last good kubeconfig is still in use"
	}
	w.update(func(s *workerState) { s.kubeconfig = f })
}

func (w *worker) connect(kubeconfig []byte) error {
	config, err := guestclient.Parse(kubeconfig)
	if err != nil {
		return err
	}
	connection, err := guestclient.Connect(config)
	if err != nil {
		return err
	}
	w.disconnect()
	w.kubeconfig, w.connection = kubeconfig, connection
	w.backoffUntil = time.Time{}
	return nil
}

// probe starts cleanup if the guest answers, and stops it if the guest no longer does.
func (w *worker) probe(ctx context.Context) {
	probeCtx, cancel := context.WithTimeout(muted(ctx), probeTimeout)
	defer cancel()
	switch err := w.connection.Probe(probeCtx); {
	case ctx.Err() != nil:
	case err == nil:
		w.failures = 0
		if w.stopCleanup == nil {
			w.startCleanup(ctx, w.connection)
		}
	default:
		w.failures++
		if w.stopCleanup == nil || w.failures >= failureThreshold {
			w.disconnect()
			reason, clause := guestclient.Describe(err)
			w.setReachable(conditions.Found(reason, "The kubeconfig's server cannot be used: %s", clause), nil)
		}
	}
}
