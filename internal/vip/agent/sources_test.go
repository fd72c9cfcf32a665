package agent

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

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
		api := apiClient{options: options{nodeName: "m1"}, configMaps: server}
		reports := make(mailbox[protocol.Report], 1)
		finish := api.startReporting(reports)
		for rollCall := 1; rollCall <= 2; rollCall++ {
			reports.put(protocol.Report{RollCall: rollCall})
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		finish(protocol.Report{RollCall: 3})
		require.Equal(t, []string{`{"data":{"m1":"{\"rollCall\":2}"}}`, `{"data":{"m1":"{\"rollCall\":3}"}}`}, server.patches)
	})
}
