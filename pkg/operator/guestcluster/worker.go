package guestcluster

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/guestclient"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

const (
	probeTimeout = 5 * time.Second
	// probesToLose lets one slow answer pass, since stopping cleanup starts every confirmation again.
	probesToLose = 2
	// restPeriods keeps a guest whose Nodes cannot be held from sending them again and again.
	restPeriods = 6
)

// sight is what a worker knows of its guest.
type sight struct {
	running           bool
	kubeconfig, reach finding
	// nodes mean something only while reach is good.
	nodes []nodelifecycle.NodeStatus
}

// worker does all the waiting on one guest: it follows the Secret, probes, and runs cleanup while the guest answers.
type worker struct {
	guest  *v1alpha1.GuestCluster
	deps   Dependencies
	period time.Duration
	stop   context.CancelFunc
	wake   func()

	// These belong to run. The connection is that of the last good kubeconfig.
	kubeconfig []byte
	connection *guestclient.Connection
	cleanup    *cleanup
	failures   int
	restUntil  time.Time

	mu    sync.Mutex
	sight sight
}

func (w *worker) see() sight {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sight
}

func (w *worker) note(change func(*sight)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.sight
	if change(&w.sight); before.kubeconfig != w.sight.kubeconfig || before.reach != w.sight.reach || !slices.Equal(before.nodes, w.sight.nodes) {
		w.wake()
	}
}

func (w *worker) run(ctx context.Context) {
	defer w.hangUp()
	for pause := w.period / 10; ; pause = min(2*pause, w.period) {
		w.followSecret(ctx)
		w.attend(ctx)
		// A new guest's Secret and API server are often only a moment away.
		if w.cleanup != nil {
			pause = w.period
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause*9/10, 0.1)):
		}
	}
}

// hangUp stops cleanup, and closes every socket.
func (w *worker) hangUp() {
	if w.cleanup != nil {
		w.cleanup.stop()
		w.cleanup = nil
	}
	if w.connection != nil {
		w.connection.Close()
	}
}

// followSecret polls, because the right to watch Secrets would be the right to read them all.
func (w *worker) followSecret(ctx context.Context) {
	ref := w.guest.Spec.KubeconfigSecretRef
	key := cmp.Or(ref.Key, "value")
	readCtx, cancel := context.WithTimeout(muted(ctx), requestTimeout)
	defer cancel()
	secret, err := w.deps.Client.CoreV1().Secrets(w.guest.Namespace).Get(readCtx, ref.Name, metav1.GetOptions{})

	f := found(conditions.AsExpected, "The kubeconfig of Secret %s is in use", ref.Name)
	switch {
	case ctx.Err() != nil:
		return
	case apierrors.IsNotFound(err):
		// Deleting the Secret is how a tenant takes the credentials back.
		w.hangUp()
		w.kubeconfig, w.connection, f = nil, nil, found("SecretNotFound", "Secret %s does not exist", ref.Name)
	case apierrors.IsForbidden(err):
		f = found("Forbidden", "The operator has no right to read Secret %s", ref.Name)
	case err != nil:
		return // The host's trouble says nothing of the guest.
	case len(secret.Data[key]) == 0:
		f = found("KeyNotFound", "Secret %s has nothing under the key %s", ref.Name, key)
	case !bytes.Equal(secret.Data[key], w.kubeconfig):
		if err := w.connect(secret.Data[key]); err != nil {
			f = found("InvalidKubeconfig", "The kubeconfig of Secret %s is refused: %v", ref.Name, err)
		} else {
			klog.FromContext(ctx).Info("Using a new kubeconfig", "guest", keyOf(w.guest))
		}
	}
	if !f.good() && w.connection != nil {
		f.message += "; the last good kubeconfig is still in use"
	}
	w.note(func(s *sight) {
		if s.kubeconfig = f; w.connection == nil {
			s.reach = found("NoKubeconfig", "There is no usable kubeconfig")
		}
	})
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
	w.hangUp()
	w.kubeconfig, w.connection, w.failures, w.restUntil = kubeconfig, connection, 0, time.Time{}
	return nil
}

// attend probes the guest, and starts or stops cleanup.
func (w *worker) attend(ctx context.Context) {
	if w.cleanup != nil && w.cleanup.ended() {
		w.hangUp()
		w.restUntil = time.Now().Add(restPeriods * w.period)
	}
	if w.connection == nil || time.Now().Before(w.restUntil) {
		return
	}
	probeCtx, cancel := context.WithTimeout(muted(ctx), probeTimeout)
	defer cancel()
	err := w.connection.Probe(probeCtx)
	if w.failures++; err == nil {
		w.failures = 0
	}
	switch {
	case ctx.Err() != nil:
	case err == nil && w.cleanup == nil:
		w.cleanup = startCleanup(ctx, w.guest, w.connection, w.deps.Provider, w.period, func(reach finding, nodes []nodelifecycle.NodeStatus) {
			w.note(func(s *sight) { s.reach, s.nodes = reach, nodes })
		})
	case err != nil && (w.cleanup == nil || w.failures >= probesToLose):
		w.hangUp()
		reason, clause := guestclient.Describe(err)
		w.note(func(s *sight) { s.reach = found(reason, "The kubeconfig's server cannot be used: %s", clause) })
	}
}
