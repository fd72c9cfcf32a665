package e2e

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

	"github.com/planeguard/planeguard/test/internal/cluster"
)

const (
	writePeriod  = 200 * time.Millisecond
	writeTimeout = 2 * time.Second
	// longestOutage is far more than an etcd election, and far less than the faults last that would take quorum.
	longestOutage = 30 * time.Second
)

// keepWriting creates ConfigMaps until the test ends, moving to the next API server whenever one fails. It then
// requires that every acknowledged one exists, and that writes never stopped for long.
func keepWriting(t *testing.T) {
	run := strings.ToLower(rand.Text()[:8])
	var acknowledged []string
	var longest time.Duration
	done := make(chan struct{})
	go func() {
		defer close(done)
		server, last := 0, time.Now()
		for i := 0; t.Context().Err() == nil; i++ {
			ctx, cancel := context.WithTimeout(t.Context(), writeTimeout)
			entry := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("e2e-%s-%d", run, i), Labels: map[string]string{"e2e-writer": run}}}
			_, err := servers[server].Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, entry, metav1.CreateOptions{})
			cancel()
			longest = max(longest, time.Since(last))
			if err == nil {
				acknowledged, last = append(acknowledged, entry.Name), time.Now()
			} else {
				server = (server + 1) % len(servers)
			}
			time.Sleep(writePeriod)
		}
	}()

	t.Cleanup(func() {
		<-done
		repairCluster(t)
		ctx, written := context.Background(), metav1.ListOptions{LabelSelector: "e2e-writer=" + run}
		for _, server := range servers {
			var stored []string
			require.NoError(t, cluster.Poll(ctx, cluster.Patience, func() error {
				list, err := server.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).List(ctx, written)
				if err != nil {
					return err
				}
				for _, entry := range list.Items {
					stored = append(stored, entry.Name)
				}
				return nil
			}))
			require.Subset(t, stored, acknowledged, "an acknowledged write is lost")
		}
		require.NotEmpty(t, acknowledged)
		require.Less(t, longest, longestOutage, "the cluster stopped taking writes")
		t.Logf("%d acknowledged writes, none lost; longest gap %s", len(acknowledged), longest.Round(100*time.Millisecond))
		require.NoError(t, servers[0].Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).DeleteCollection(ctx, metav1.DeleteOptions{}, written))
	})
}
