package soak

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// at takes seconds.
func at(kind Kind, subject string, from, to float64) Event {
	return Event{Kind: kind, Subject: subject, From: time.Duration(from * float64(time.Second)), To: time.Duration(to * float64(time.Second))}
}

// story is some events, and what the checker must say of them. An empty text means nothing at all.
type story struct {
	events            []Event
	violation, notice string
}

func check(t *testing.T, stories map[string]story) {
	t.Helper()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			// Every story has a drain of m1 early on, and so makes progress.
			h := History{Events: append(story.events, at(Drained, "m1", 10, 20)), Length: 4 * time.Minute, Writes: 1}
			requireSays(t, story.violation, h.Violations())
			if story.violation == "" {
				requireSays(t, story.notice, h.Notices())
			}
		})
	}
}

func requireSays(t *testing.T, text string, lines []string) {
	t.Helper()
	if text == "" {
		require.Empty(t, lines)
	} else {
		require.Contains(t, strings.Join(lines, "\n"), text)
	}
}

const broken, inWindow = "promise:", "within a window:"

func TestTurnsExcludeEachOther(t *testing.T) {
	check(t, map[string]story{
		"a drain returns while another member is drained": {events: []Event{at(DrainReturned, "m2", 14, 15)}, violation: broken},
		"a lock returns while another member is drained":  {events: []Event{at(LockReturned, "m2", 14, 15)}, violation: broken},
		"a drain returns while another member is locked":  {events: []Event{at(Locked, "m1", 100, 200), at(DrainReturned, "m2", 150, 151)}, violation: broken},
		"two drains begin together and both return": {
			events:    []Event{at(DrainReturned, "m2", 100, 102), at(Drained, "m2", 102, 110), at(DrainReturned, "m3", 100, 102.1), at(Drained, "m3", 102.1, 110)},
			violation: broken,
		},
		"two locks begin together and both return": {
			events:    []Event{at(LockReturned, "m2", 100, 101), at(Locked, "m2", 101, 110), at(LockReturned, "m3", 100, 101), at(Locked, "m3", 101, 110)},
			violation: broken,
		},
		"two evictions overlap and both are granted": {
			events:    []Event{at(Granted, "m2", 100, 100.1), at(Unguarded, "m2", 100.1, 110), at(Granted, "m3", 100, 100.2), at(Unguarded, "m3", 100.2, 110)},
			violation: broken,
		},
		"a rollout evicts a guard while another member is drained":     {events: []Event{at(RolledOut, "m2", 15, 16)}, violation: broken},
		"the operator deletes a guard while another member is drained": {events: []Event{at(Deleted, "m2", 15, 16)}, violation: broken},
		"such a deletion does not excuse the drain that follows it": {
			events: []Event{at(Deleted, "m2", 8, 9), at(DrainReturned, "m2", 15, 16)}, violation: "promise: [15.0s-16.0s drain returned",
		},
		"a drain waits until the other is back": {events: []Event{at(Granted, "m2", 21, 21), at(DrainReturned, "m2", 12, 22)}},
		"a drained member is drained again":     {events: []Event{at(DrainReturned, "m1", 14, 15)}},
	})
}

func TestAFaultForbidsGrants(t *testing.T) {
	after := func(events ...Event) []Event { return append(events, at(Down, "m3", 100, 200)) }
	check(t, map[string]story{
		"an eviction is asked for just before it":                {events: after(at(Granted, "m2", 99.9, 100.1)), notice: inWindow},
		"an eviction is asked for just after it":                 {events: after(at(Granted, "m2", 100.1, 100.2)), violation: broken},
		"the same with no leader":                                {events: after(at(Leaderless, "", 90, 120), at(Granted, "m2", 101, 101)), violation: broken},
		"the operator deletes a guard just after":                {events: after(at(Deleted, "m2", 100.1, 100.2)), notice: inWindow},
		"it does so later":                                       {events: after(at(Deleted, "m2", 101.1, 101.2)), violation: broken},
		"it evicts one just after":                               {events: after(at(RolledOut, "m2", 100.1, 100.2)), violation: broken},
		"the fault stalls the API, and so a lock's answer":       {events: after(at(WriteGap, "", 100, 104), at(LockReturned, "m2", 99.9, 106)), notice: inWindow},
		"a stall does not excuse a lock that is asked for later": {events: after(at(WriteGap, "", 100, 104), at(LockReturned, "m2", 101, 106)), violation: broken},
		"a lock is asked for again just after":                   {events: after(at(Locked, "m2", 90, 150), at(LockReturned, "m2", 100.1, 100.5)), violation: broken},
		"a lock that was granted before returns":                 {events: after(at(LockReturned, "m2", 99.9, 100.5)), notice: inWindow},
		"it returns long after":                                  {events: after(at(LockReturned, "m2", 99.9, 106)), violation: broken},
		"the guard went before, and the drain ends":              {events: after(at(Granted, "m2", 99, 99), at(DrainReturned, "m2", 90, 102)), notice: inWindow},
		"the guard went first, and the drain goes on for long": {
			events: after(at(Granted, "m2", 90, 90), at(DrainReturned, "m2", 90, 106)), violation: broken,
		},
		"a change of leader does not lengthen that window": {
			events: after(at(Leaderless, "", 100, 115), at(Granted, "m2", 99, 99), at(DrainReturned, "m2", 90, 106)), violation: broken,
		},
		"a dead scheduler counts too":     {events: []Event{at(Ailing, "m3", 100, 200), at(Granted, "m2", 101, 101)}, violation: broken},
		"the broken member itself may go": {events: after(at(Granted, "m3", 150, 150), at(DrainReturned, "m3", 149, 155))},
	})
}

func TestARepeatedDrain(t *testing.T) {
	after := func(events ...Event) []Event {
		return append(events, at(Drained, "m2", 90, 190), at(Down, "m3", 100, 200))
	}
	check(t, map[string]story{
		"returns before a guard can be put back": {events: after(at(DrainReturned, "m2", 103, 104)), notice: inWindow},
		"returns later":                          {events: after(at(DrainReturned, "m2", 105, 106)), violation: broken},
		"returns later, while the fault has taken the leader": {
			events: after(at(Leaderless, "", 99.5, 112), at(DrainReturned, "m2", 105, 106)), violation: broken,
		},
		"evicts the guard that was put back":               {events: after(at(Granted, "m2", 103, 103), at(DrainReturned, "m2", 102, 104)), violation: broken},
		"follows the operator's taking back of that guard": {events: after(at(Deleted, "m2", 101, 101), at(DrainReturned, "m2", 100.5, 104)), notice: inWindow},
		"the operator takes it back when it should know":   {events: after(at(Deleted, "m2", 110, 110)), violation: broken},
		"returns just after the dead member was let go":    {events: after(at(Drained, "m3", 103, 150), at(DrainReturned, "m2", 103, 104)), notice: inWindow},
	})
}

func TestAReplacedGuard(t *testing.T) {
	after := func(events ...Event) []Event {
		return append(events, at(LockEnding, "m2", 90, 150), at(Ailing, "m3", 100, 200))
	}
	check(t, map[string]story{
		"ends a lock while another member is broken": {events: after(at(Replaced, "m2", 120, 120))},
		"does so with no placeholder":                {events: after(at(Deleted, "m2", 120, 120)), violation: broken},
		"is a rollout once the lock is freed":        {events: after(at(Replaced, "m2", 160, 160)), violation: broken},
		"is a rollout on any other member":           {events: after(at(Replaced, "m1", 120, 120)), violation: broken},
	})
}

func TestRepair(t *testing.T) {
	check(t, map[string]story{
		"a member with no vote goes while another is drained": {events: []Event{at(Down, "m2", 5, 30), at(Deleted, "m2", 14, 14), at(DrainReturned, "m2", 12, 15)}},
		"and while another has lost its scheduler":            {events: []Event{at(Ailing, "m1", 100, 200), at(Down, "m2", 110, 200), at(LockReturned, "m2", 150, 150)}},
		"a member that still votes does not":                  {events: []Event{at(Down, "m1", 100, 200), at(Ailing, "m2", 110, 200), at(LockReturned, "m2", 150, 150)}, violation: broken},
		"nor if the other votes too":                          {events: []Event{at(Ailing, "m1", 100, 200), at(Ailing, "m2", 110, 200), at(LockReturned, "m2", 150, 150)}, violation: broken},
		"its drain is repeated as it recovers":                {events: []Event{at(Locked, "m1", 100, 200), at(Down, "m2", 110, 150), at(DrainReturned, "m2", 153, 154)}, notice: inWindow},
		"its drain is repeated long after":                    {events: []Event{at(Locked, "m1", 100, 200), at(Down, "m2", 110, 150), at(DrainReturned, "m2", 160, 161)}, violation: broken},
	})
}

func TestOutages(t *testing.T) {
	noQuorum := []Event{at(Down, "m2", 100, 130), at(Down, "m3", 102, 125)}
	upgrade := []Event{at(ImageChanged, "operator", 90, 92), at(Down, "m2", 100, 130)}
	and := func(events []Event, more Event) []Event { return append(slices.Clone(events), more) }
	check(t, map[string]story{
		"an address fails over":                      {events: []Event{at(Unsettled, "ip", 100, 101)}},
		"an address is down for 9.9 s":               {events: []Event{at(Unsettled, "ip", 100, 109.9)}, violation: "address:"},
		"an address is down for some seconds":        {events: []Event{at(Unsettled, "ip", 100, 103)}, violation: "address:"},
		"an upgrade interrupts a Local Service":      {events: and(upgrade, at(Unsettled, "local", 110, 116)), violation: "address:"},
		"writes pause for an election":               {events: []Event{at(WriteGap, "", 100, 107)}},
		"no write is acknowledged for three minutes": {events: []Event{at(Down, "m2", 100, 130), at(WriteGap, "", 100, 280)}, violation: "writes:"},
		"writes stop while two members are off":      {events: and(noQuorum, at(WriteGap, "", 102, 135)), notice: "quorum lost m2 and m3"},
		"and do not start again":                     {events: and(noQuorum, at(WriteGap, "", 102, 280)), violation: "writes:"},
		"a write is lost":                            {events: []Event{at(WriteLost, "m2", 0, 0)}, violation: "write lost"},
	})
}

func TestProgress(t *testing.T) {
	const needless = "no other member out"
	check(t, map[string]story{
		"drains stall":               {events: []Event{at(Drained, "m2", 400, 410)}, violation: "progress"},
		"a lock waits for no reason": {events: []Event{at(LockAwaited, "m2", 30, 130)}, violation: needless},
		"a lock waits for other members": {
			events: []Event{at(LockAwaited, "m2", 30, 430), at(Down, "m1", 90, 200), at(Ailing, "m3", 100, 110), at(Locked, "m3", 250, 400)},
		},
		"a lock misses its turn between them": {
			events: []Event{at(LockAwaited, "m2", 30, 630), at(Down, "m1", 30, 400), at(Locked, "m3", 500, 630)}, violation: needless,
		},
		"a lock waits for its own member": {events: []Event{at(LockAwaited, "m2", 30, 130), at(Down, "m2", 30, 130)}, violation: needless},
		"a lock takes a drain's turn":     {events: []Event{at(Locked, "m2", 200, 210), at(Drained, "m2", 400, 410)}},
		"locks take every turn": {
			events: []Event{at(Locked, "m2", 200, 210), at(Locked, "m2", 450, 460), at(Drained, "m2", 700, 710)}, violation: "no drain completed",
		},
	})
}

func TestServicesAndNodes(t *testing.T) {
	check(t, map[string]story{
		"an address is given again":   {events: []Event{at(Assigned, "ip", 0, 10), at(Assigned, "ip", 11, 20)}},
		"an address is given twice":   {events: []Event{at(Assigned, "ip", 0, 10), at(Assigned, "ip", 9, 20)}, violation: "given twice"},
		"a Service's address changes": {events: []Event{at(AddressChanged, "ip", 0, 10)}, violation: "address changed"},
		"a dead Node goes":            {events: []Event{at(MachineKilled, "n", 5, 6), at(NodeRemoved, "n", 20, 20)}},
		"a dead Node stays":           {events: []Event{at(MachineKilled, "n", 5, 6)}, violation: "dead Node"},
		"a live Node goes":            {events: []Event{at(NodeRemoved, "n", 20, 20)}, violation: "live Node"},
	})
}
