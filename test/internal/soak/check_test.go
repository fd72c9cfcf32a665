package soak

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func at(kind Kind, subject string, from, to time.Duration) Event {
	return Event{Kind: kind, Subject: subject, From: from * time.Second, To: to * time.Second} //nolint:durationcheck // The arguments are bare numbers.
}

func TestTheChecker(t *testing.T) {
	for name, test := range map[string]struct {
		events []Event
		want   string
	}{
		"a grant while another is drained":    {[]Event{at(Granted, "m2", 15, 16)}, "promise"},
		"a rollout while another is drained":  {[]Event{at(RolledOut, "m2", 15, 16)}, "promise"},
		"a drain with no guard and no excuse": {[]Event{at(Unguarded, "m2", 15, 16)}, "promise"},
		"one that follows a replacement":      {[]Event{at(Replaced, "m2", 8, 9), at(Unguarded, "m2", 15, 16)}, ""},
		"a grant asked for before a fault":    {[]Event{at(Down, "m1", 100, 200), at(Granted, "m2", 99, 101)}, ""},
		"one asked for just after it":         {[]Event{at(Down, "m1", 100, 200), at(Granted, "m2", 101, 101)}, "promise"},
		"one with no operator":                {[]Event{at(Down, "m1", 100, 200), at(OperatorKilled, "m3", 90, 120), at(Granted, "m2", 101, 101)}, "promise"},
		"a lock while another is drained":     {[]Event{at(LockGranted, "m2", 15, 16)}, "promise"},
		"a grant while another is locked":     {[]Event{at(Locked, "m1", 100, 200), at(Granted, "m2", 150, 150)}, "promise"},
		"a lock while another has no vote":    {[]Event{at(Down, "m1", 100, 200), at(Down, "m2", 110, 200), at(LockGranted, "m2", 150, 150)}, "promise"},
		"the broken member itself may go":     {[]Event{at(Down, "m1", 100, 200), at(Granted, "m1", 150, 150)}, ""},
		"drains stall":                        {[]Event{at(Drained, "m2", 400, 410)}, "progress"},
		"a lock waits for no reason":          {[]Event{at(LockAwaited, "m2", 30, 130)}, "no other member out"},
		"a lock waits for other members":      {[]Event{at(LockAwaited, "m2", 30, 430), at(Down, "m1", 90, 200), at(Down, "m3", 100, 110), at(Locked, "m3", 250, 400)}, ""},
		"a lock misses its turn between them": {[]Event{at(LockAwaited, "m2", 30, 630), at(Down, "m1", 30, 400), at(Locked, "m3", 500, 630)}, "no other member out"},
		"a lock waits for its own member":     {[]Event{at(LockAwaited, "m2", 30, 130), at(Down, "m2", 30, 130)}, "no other member out"},
		"an address is given again":           {[]Event{at(Assigned, "ip", 0, 10), at(Assigned, "ip", 11, 20)}, ""},
		"an address is given twice":           {[]Event{at(Assigned, "ip", 0, 10), at(Assigned, "ip", 9, 20)}, "given twice"},
		"a Service's address changes":         {[]Event{at(AddressChanged, "ip", 0, 10)}, "address changed"},
		"a lock takes a drain's turn":         {[]Event{at(Locked, "m2", 200, 210), at(Drained, "m2", 400, 410)}, ""},
		"locks take every turn":               {[]Event{at(Locked, "m2", 200, 210), at(Locked, "m2", 450, 460), at(Drained, "m2", 700, 710)}, "no drain completed"},
		"a write is lost":                     {[]Event{at(WriteLost, "m2", 0, 0)}, "write lost"},
		"an address stays unsettled":          {[]Event{at(Unsettled, "ip", 0, 11)}, "address"},
		"a dead Node goes":                    {[]Event{at(MachineKilled, "n", 5, 6), at(NodeRemoved, "n", 20, 20)}, ""},
		"a dead Node stays":                   {[]Event{at(MachineKilled, "n", 5, 6)}, "dead Node"},
		"a live Node goes":                    {[]Event{at(NodeRemoved, "n", 20, 20)}, "live Node"},
	} {
		h := History{Events: append(test.events, at(Drained, "m1", 10, 20)), Length: 4 * time.Minute, Writes: 1}
		if found := strings.Join(h.Violations(), "\n"); test.want == "" {
			require.Empty(t, found, name)
		} else {
			require.Contains(t, found, test.want, name)
		}
	}
}
