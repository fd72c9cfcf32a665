package guard

import (
	"testing"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"
)

// A drop-in guard publishes no Progressing condition that it could read back.
func TestRolloutLastsUntilTheLastGuardIsReady(t *testing.T) {
	for name, config := range map[string]Config{
		"ours":    testConfig(),
		"drop-in": DropIn("ns", "server", "example.com/pause:1", labels.Set{"app": "server"}.AsSelector(), 8443, "healthz"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(config, 3)
			operator := v1helpers.NewFakeOperatorClient(&operatorv1.OperatorSpec{ManagementState: operatorv1.Managed}, &operatorv1.OperatorStatus{}, nil)
			newProcess := func() *reconciler {
				c := newController(s.config, nil, operator, events.NewInMemoryRecorder("test", clock.RealClock{}))
				c.probes = func() map[string]probeResult { return nil }
				return c
			}
			c := newProcess()
			upToDate := func() bool {
				decide, err := c.chooseDecider()
				require.NoError(t, err)
				p := decide(s.snapshot)
				require.NoError(t, c.report(t.Context(), p))
				return p.status.UpToDate
			}
			last := s.guard(2)
			last.Annotations[imageAnnotation] = "example.com/pause:0"
			require.False(t, upToDate(), "it is outdated")

			last.Annotations[imageAnnotation], last.Status.Conditions = s.config.Image, podConditions(false, metav1.Time{})
			require.False(t, upToDate(), "it is new, and not Ready")
			if !config.DropIn {
				c = newProcess()
				require.False(t, upToDate(), "a new leader goes on from the condition")
			}
			last.Status.Conditions = podConditions(true, metav1.Time{})
			require.True(t, upToDate())

			last.Status.Conditions = podConditions(false, metav1.Time{})
			require.True(t, upToDate(), "a later fault is no rollout")
		})
	}
}
