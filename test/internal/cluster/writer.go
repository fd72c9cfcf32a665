package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	writePeriod  = 200 * time.Millisecond
	writeTimeout = 2 * time.Second
)

// Writer creates ConfigMaps, moving to the next API server whenever one fails.
type Writer struct {
	t            testing.TB
	run          string
	stop         context.CancelFunc
	done         chan struct{}
	acknowledged []string
	longestGap   time.Duration
}

// StartWriter starts one that runs until Stop, or until the test ends.
func StartWriter(t testing.TB, servers ...*Cluster) *Writer {
	running, stop := context.WithCancel(t.Context())
	w := &Writer{t: t, run: strings.ToLower(rand.Text()[:8]), stop: stop, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		server, last := 0, time.Now()
		for i := 0; running.Err() == nil; i++ {
			ctx, cancel := context.WithTimeout(running, writeTimeout)
			entry := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("e2e-%s-%d", w.run, i), Labels: map[string]string{"e2e-writer": w.run}}}
			_, err := servers[server].Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, entry, metav1.CreateOptions{})
			cancel()
			w.longestGap = max(w.longestGap, time.Since(last))
			if err == nil {
				w.acknowledged, last = append(w.acknowledged, entry.Name), time.Now()
			} else {
				server = (server + 1) % len(servers)
			}
			time.Sleep(writePeriod)
		}
	}()
	return w
}

// Stop returns the longest time for which no write was acknowledged.
func (w *Writer) Stop() (longestGap time.Duration) {
	w.stop()
	<-w.done
	return w.longestGap
}

// RequireNoneLost stops, looks for every acknowledged write on each of the servers, and then deletes them. It also
// works in a test's clean-up.
func (w *Writer) RequireNoneLost(servers ...*Cluster) {
	t, longestGap := w.t, w.Stop()
	ctx, written := context.Background(), metav1.ListOptions{LabelSelector: "e2e-writer=" + w.run}
	for _, server := range servers {
		var stored []string
		require.NoError(t, Poll(ctx, Patience, func() error {
			list, err := server.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).List(ctx, written)
			if err != nil {
				return err
			}
			for _, entry := range list.Items {
				stored = append(stored, entry.Name)
			}
			return nil
		}))
		require.Subset(t, stored, w.acknowledged, "an acknowledged write is lost")
	}
	require.NotEmpty(t, w.acknowledged)
	t.Logf("%d acknowledged writes, none lost; longest gap %s", len(w.acknowledged), longestGap.Round(100*time.Millisecond))
	require.NoError(t, servers[0].Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).DeleteCollection(ctx, metav1.DeleteOptions{}, written))
}
