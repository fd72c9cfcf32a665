package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// flakyConfigMaps refuses the first patches, and records the others.
type flakyConfigMaps struct {
	coreclient.ConfigMapInterface
	mu       sync.Mutex
	refusals int
	patches  []string
}

func (f *flakyConfigMaps) Patch(
	ctx context.Context, _ string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string,
) (*corev1.ConfigMap, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusals--
	if f.refusals >= 0 || ctx.Err() != nil {
		return nil, errors.New("refused")
	}
	f.patches = append(f.patches, string(patch))
	return &corev1.ConfigMap{}, nil
}

func TestTheNewestReportIsSentUntilItArrivesAndTheLastOnExit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &flakyConfigMaps{refusals: 5}
		a := newAgent(options{nodeName: "m1"}, nil)
		a.configMaps = server
		stop := a.startReporting()
		for rollCall := 1; rollCall <= 2; rollCall++ {
			a.reports.put(protocol.Report{RollCall: rollCall})
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		stop()
		a.sendLast(protocol.Report{RollCall: 3})
		require.Equal(t, []string{`{"data":{"m1":"{\"rollCall\":2}"}}`, `{"data":{"m1":"{\"rollCall\":3}"}}`}, server.patches)
	})
}

// agentOf returns an agent whose real client talks to the handler.
func agentOf(t *testing.T, handler http.HandlerFunc) *agent {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	a := newAgent(options{nodeName: "m1", configMap: "pool-vip", reportsMap: "pool-vip-reports"}, nil)
	a.configMaps = coreclient.NewForConfigOrDie(&rest.Config{Host: server.URL}).ConfigMaps("tenant")
	return a
}

func TestTheConfigIsWatchedAgainAfterAnErrorAndADeletionIsIgnored(t *testing.T) {
	const event = `{"type": %q, "object": {"apiVersion": "v1", "kind": "ConfigMap", "data": {"config.json": %q, "roll-call": %q}}}`
	const expired = `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "code": 410}}`
	requests, answers := make(chan string, 10), make(chan string)
	a := agentOf(t, func(w http.ResponseWriter, r *http.Request) {
		requests <- r.URL.RequestURI()
		select {
		case answer := <-answers:
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, answer)
		case <-r.Context().Done():
		}
	})
	go a.followConfig(t.Context())

	const watchURI = "/api/v1/namespaces/tenant/configmaps?fieldSelector=metadata.name%3Dpool-vip&watch=true"
	require.Equal(t, watchURI, <-requests)
	answers <- fmt.Sprintf(event, "ADDED", "first", "") + fmt.Sprintf(event, "DELETED", "gone", "1") + expired
	require.Equal(t, watchURI, <-requests)
	require.Equal(t, update{config: "first"}, <-a.updates)
	answers <- fmt.Sprintf(event, "MODIFIED", "second", "010")
	require.Equal(t, update{config: "second", rollCall: 10}, <-a.updates)
}

func TestAReportPatchesOnlyItsNodesKey(t *testing.T) {
	requests := make(chan []string, 1)
	a := agentOf(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- []string{r.Method, r.URL.Path, r.Header.Get("Content-Type"), string(body)}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{}")
	})
	require.NoError(t, a.send(t.Context(), protocol.Report{RollCall: 2}, time.Minute))
	require.Equal(t, []string{
		http.MethodPatch, "/api/v1/namespaces/tenant/configmaps/pool-vip-reports", "application/merge-patch+json",
		`{"data":{"m1":"{\"rollCall\":2}"}}`,
	}, <-requests)
}
