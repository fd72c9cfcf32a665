package turn

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func joining(r *Request) { r.JoinsOtherLocks = true }

func TestALockThatJoinsAnotherLeavesItAsItIs(t *testing.T) {
	w := newWorld()
	w.has("alice", rebooting)
	w.has("unit", joining)
	require.Equal(t, "m1 alice Granted, m1 unit Granted", w.record.text())

	s := &server{record: w.record}
	require.NoError(t, s.client().End(t.Context(), Request{Node: "m1", Owner: "unit"}))
	require.Equal(t, "m1 alice Granted, m1 unit Ended", s.record.text())
	require.True(t, IsRefused(s.client().End(t.Context(), Request{Node: "m1", Owner: "bob"})))
}

func TestALockThatJoinsAnotherStillMeetsTheRule(t *testing.T) {
	w := newWorld()
	w.has("alice")
	w.m2.Healthy = false
	w.has("unit", joining)
	require.Equal(t, "m1 alice Granted, m1 unit Waiting(Rule)", w.record.text())
}

func TestARebootDoesNotCutOffACommandThatWillNotReboot(t *testing.T) {
	w := newWorld()
	w.has("upgrade", renewing)
	w.has("unit", joining)
	require.Equal(t, "m1 upgrade Granted, m1 unit Waiting(OtherLock)", w.record.text())

	w = newWorld()
	w.has("roll", renewing, rebooting)
	w.has("unit", joining)
	require.Equal(t, "m1 roll Granted, m1 unit Granted", w.record.text())
}

func TestAnAbandonedLockOnlyFearsTheRebootThatItAnnounced(t *testing.T) {
	w := newWorld()
	w.has("roll", rebooting)
	w.has("unit", joining)
	s := &server{record: w.record}
	require.NoError(t, s.client().Abandon(t.Context(), Request{Node: "m1", Owner: "roll", SettleSeconds: 90}))
	require.Equal(t, "m1 roll Ended, m1 unit Granted", s.record.text())
	require.False(t, s.record[0].AwaitsReboot("first"))
	require.EqualValues(t, 90, s.record[0].SettleSeconds)
}
