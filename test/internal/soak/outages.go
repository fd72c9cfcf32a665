package soak

import "time"

const (
	// addressOutage is the longest that no node, or two, may serve an address. The slowest failover that these faults
	// call for, after a failed health check, is documented to take 0.6 s, and sampling adds up to 0.5 s. The rest is
	// for a busy machine.
	addressOutage = 2 * time.Second
	// writeOutage is the longest time with no acknowledged write. One write can time out on the server that has died,
	// and the next during etcd's election, and then the client must dial again.
	writeOutage = 2*requestTimeout + 4*time.Second
	// quorumRecovery is how long after etcd has its quorum again the pods of rebooted nodes may take to start.
	quorumRecovery = time.Minute
)

// outages returns the gaps in service that are too long.
func (h History) outages() (tooLong []string) {
	for _, gap := range h.of(WriteGap) {
		if h.longestWithQuorum(gap) > writeOutage {
			tooLong = append(tooLong, "writes: "+gap.String())
		}
	}
	for _, gap := range h.of(Unsettled) {
		if h.longestWithQuorum(gap) > addressOutage {
			tooLong = append(tooLong, "address: "+gap.String())
		}
	}
	return tooLong
}

// quorumLosses returns the times when two members had no vote. Only a reboot that was granted can be the second, so each
// follows a grant that broke the promise or fell within a window.
func (h History) quorumLosses() (losses []Event) {
	downs := h.of(Down)
	for i, second := range downs {
		for _, first := range downs[:i] {
			if first.Subject != second.Subject && first.covers(second.From) {
				losses = append(losses, Event{Kind: QuorumLost, Subject: first.Subject + " and " + second.Subject, From: second.From, To: min(first.To, second.To)})
			}
		}
	}
	return losses
}

// longestWithQuorum returns the longest stretch of the gap that no loss of quorum explains.
func (h History) longestWithQuorum(gap Event) time.Duration {
	losses := h.quorumLosses()
	for i := range losses {
		losses[i].To += quorumRecovery
	}
	return gap.longestOutside(losses)
}
