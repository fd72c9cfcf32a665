package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// fleetLockClient follows docs/development/fleetlock/protocol.md of coreos/zincati, and knows nothing of ours.
type fleetLockClient struct{ baseURL, id, group string }

type fleetLockError struct{ Kind, Value string }

func (e fleetLockError) Error() string { return e.Kind + ": " + e.Value }

func (c fleetLockClient) recursiveLock() error { return c.post("/v1/pre-reboot", "true") }
func (c fleetLockClient) unlockIfHeld() error  { return c.post("/v1/steady-state", "true") }

func (c fleetLockClient) post(path, header string) error {
	body := fmt.Sprintf(`{"client_params": {"id": %q, "group": %q}}`, c.id, c.group)
	request, err := http.NewRequest(http.MethodPost, c.baseURL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("fleet-lock-protocol", header)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	var refusal fleetLockError
	if json.NewDecoder(response.Body).Decode(&refusal) != nil || refusal.Kind == "" || refusal.Value == "" || response.StatusCode < http.StatusBadRequest {
		return fmt.Errorf("%s breaks the protocol", response.Status)
	}
	return refusal
}

func TestFleetLock(t *testing.T) {
	l := newLayout(t, controlPlanes(3)...)
	l.set("fleetLockPort: 23333,")
	l.start(oldImage)
	l.AwaitPods(3, isReadyByAgent)
	clientOn := func(i int, id string) fleetLockClient {
		return fleetLockClient{baseURL: "http://" + l.nodes[i].IP + ":23333", id: id, group: "default"}
	}
	first, second := clientOn(0, "c988d2509fdf4cdcbed39037c56406fb"), clientOn(1, "second")
	cluster.Eventually(t, first.unlockIfHeld) // It is sent at every start.
	cluster.Eventually(t, first.recursiveLock)
	require.NoError(t, first.recursiveLock())
	require.ErrorContains(t, second.recursiveLock(), "lock_refused: ")
	require.ErrorContains(t, clientOn(0, "other").recursiveLock(), "fleetlock/"+first.id)
	require.NoError(t, second.unlockIfHeld())
	require.NoError(t, clientOn(0, "other").unlockIfHeld())
	require.Equal(t, "Granted", l.lockOf(l.names[0]).Phase, "someone else has unlocked")
	l.RequireDrainRefused(l.names[1])

	// The node has booted, and its operands are not up yet.
	l.nodes[0].Operand("kube-scheduler").SetHealthy(false)
	require.NoError(t, first.unlockIfHeld())
	require.NoError(t, first.unlockIfHeld())
	require.ErrorContains(t, second.recursiveLock(), "lock_refused: ")
	l.nodes[0].Operand("kube-scheduler").SetHealthy(true)
	cluster.Eventually(t, second.recursiveLock)

	require.ErrorContains(t, second.post("/v1/pre-reboot", "false"), "bad_request: the header")
	require.ErrorContains(t, clientOn(1, "").recursiveLock(), "bad_request: client_params.id")
	second.group = "a group"
	require.ErrorContains(t, second.recursiveLock(), "bad_request: client_params.group")
}
