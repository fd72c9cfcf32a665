package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/controller/conditions"
)

func TestTimers(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	both := Waits{"short": 10 * time.Second, "long": time.Minute}

	started := Timers{}.Advance(at(0), both)
	require.False(t, started.Expired("short"))
	require.Equal(t, 10*time.Second, started.NextExpiry())

	later := started.Advance(at(10), both)
	require.True(t, later.Expired("short"))
	require.False(t, later.Expired("unknown"))
	require.Equal(t, 50*time.Second, later.NextExpiry())
	require.False(t, started.Expired("short"), "advancing changed the earlier value")

	interrupted := later.Advance(at(11), nil).Advance(at(12), both)
	require.False(t, interrupted.Expired("short"), "a timer outlived a sync in which its key was absent")

	inherited := Timers{}.Advance(at(0), Waits{"long": 0}).Advance(at(1), both)
	require.True(t, inherited.Expired("long"), "a timer that started expired ran again")
}

func TestAReportedFaultIsNotTimedAgain(t *testing.T) {
	now := time.Unix(0, 0)
	faults := []Fault{{Finding: conditions.Found("Failing", "It fails"), Key: "failing", After: time.Minute}}

	lasting, timers := Timers{}.Lasting(now, faults, "Other")
	require.Empty(t, lasting)
	lasting, _ = timers.Lasting(now.Add(time.Second), faults, "Failing")
	require.Empty(t, lasting, "only the first sync may inherit")
	lasting, _ = timers.Lasting(now.Add(time.Minute), faults, "")
	require.Len(t, lasting, 1)

	lasting, _ = Timers{}.Lasting(now, faults, "Failing")
	require.Len(t, lasting, 1)
}
