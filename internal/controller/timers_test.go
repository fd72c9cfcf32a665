package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
