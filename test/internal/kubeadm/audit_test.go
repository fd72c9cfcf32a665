package kubeadm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func second(n int) time.Time { return time.Unix(int64(n), 0).UTC() }

// logLine is a request for the pod named guard.
func logLine(asked, answered int, user, verb, subresource string, code int, more string) string {
	return fmt.Sprintf(`{"verb": %q, "user": {"username": %q}, "objectRef": {"resource": "pods", "name": "guard", "subresource": %q}, `+
		`"responseStatus": {"code": %d}, "requestReceivedTimestamp": %q, "stageTimestamp": %q%s}`,
		verb, user, subresource, code, second(asked).Format(time.RFC3339), second(answered).Format(time.RFC3339), more)
}

func TestOnlyAPodsFirstRemovalCounts(t *testing.T) {
	log := strings.Join([]string{
		logLine(9, 9, "operator", "delete", "", 200, ""), // From another API server's log.
		logLine(1, 1, "admin", "create", "eviction", 429, ""),
		logLine(2, 2, "admin", "create", "eviction", 201, `, "requestObject": {"deleteOptions": {"dryRun": ["All"]}}`),
		logLine(3, 3, "admin", "create", "eviction", 201, ""),
		logLine(4, 4, "admin", "delete", "", 200, ""),
		logLine(5, 5, "system:node:m1", "delete", "", 200, ""),
		logLine(6, 6, "operator", "create", "", 403, ""),
		logLine(7, 7, "operator", "create", "", 201, ""),
		`{"verb": "del`,
	}, "\n")
	require.Equal(t, []Removal{
		{Pod: "guard", User: "admin", Evicted: true, Asked: second(3), Answered: second(3), Replaced: second(7)},
		{Pod: "guard", User: "operator", Asked: second(9), Answered: second(9)},
	}, removalsIn([]byte(log)))
}

func TestADeletionThatBecomesAnEvictionIsAskedForWhenItArrives(t *testing.T) {
	log := logLine(1, 4, "admin", "delete", "", 200, "") + "\n" + logLine(2, 3, "agent", "create", "eviction", 201, "")
	require.Equal(t, []Removal{{Pod: "guard", User: "agent", Evicted: true, Asked: second(1), Answered: second(3)}}, removalsIn([]byte(log)))
}

func TestOnlyAPodThatIsOnTheSameNodeStandsIn(t *testing.T) {
	create := func(at int, pod, node string) string {
		line := logLine(at, at, "operator", "create", "", 201, `, "requestObject": {"spec": {"nodeName": "`+node+`"}}`)
		return strings.Replace(line, `"guard"`, `"`+pod+`"`, 1)
	}
	remove := func(at int, pod string) string {
		return strings.Replace(logLine(at, at, "operator", "delete", "", 200, ""), `"guard"`, `"`+pod+`"`, 1)
	}
	bind := strings.Replace(logLine(3, 3, "operator", "create", "binding", 201, `, "requestObject": {"target": {"name": "m1"}}`), `"guard"`, `"placeholder"`, 1)
	log := strings.Join([]string{
		create(1, "guard", "m1"), create(2, "other", "m2"), create(2, "placeholder", ""), bind, remove(4, "guard"),
		create(5, "guard", "m1"), remove(6, "placeholder"), create(6, "placeholder", ""), remove(7, "guard"),
	}, "\n")
	removals := removalsIn([]byte(log))
	require.Len(t, removals, 3)
	require.True(t, removals[0].StoodIn)
	require.False(t, removals[2].StoodIn)
}
