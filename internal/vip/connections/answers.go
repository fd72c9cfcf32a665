package connections

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// As a rule the kernel resets a client that has answered an attempt to wake it. But the node's own firewall may drop
// that answer, as one does that lets a connection begin only with a SYN. So the exchange sends a reset too.

const (
	// answerWait is how long after an attempt its answer is listened for.
	answerWait = 500 * time.Millisecond
	// lookupWait lets the kernel finish with an answer, which is seen before the kernel tracks it or passes it on.
	lookupWait = 20 * time.Millisecond
	// maxResetDelay is time enough for some thousands of first attempts. Later ones are mostly for ended connections.
	maxResetDelay = 200 * time.Millisecond
)

// segment is a TCP packet from a client.
type segment struct {
	connection
	// acknowledged is the sequence number that the client expects next, and so the only one that it takes a reset with.
	acknowledged uint32
}

// answer is a client's reply to an attempt, with the time at which to look its connection up.
type answer struct {
	segment
	lookUpAt time.Time
}

// lookup is what the node's kernel has for a connection.
type lookup int

const (
	// mayBeOwn means that it has a socket for it, passes it on, or could not be asked.
	mayBeOwn lookup = iota
	// onlyServer means that the server listens on the node itself, and has no such connection.
	onlyServer
	// notFound means that it has none of these.
	notFound
)

// awaitAnswer comes before the attempt is made.
func (e *exchange) awaitAnswer(c connection, now time.Time) {
	if e.awaited == nil {
		e.awaited = sets.New[connection]()
		e.node.listen(e.addresses.UnsortedList())
	}
	e.awaited.Insert(c)
	e.awaitUntil = now.Add(answerWait)
}

func (e *exchange) stopAwaiting() {
	e.awaited = nil
	e.node.listen(nil)
}

func (e *exchange) hearAnswer(heard segment, now time.Time) {
	if e.awaited.Has(heard.connection) {
		e.awaited.Delete(heard.connection)
		e.answers = append(e.answers, answer{heard, now.Add(lookupWait)})
	}
}

// resetSome deals with up to limit of the answers that are due, and returns how many those were.
func (e *exchange) resetSome(limit int, now time.Time) (done int) {
	for ; done < limit && len(e.answers) > 0 && !now.Before(e.answers[0].lookUpAt); done++ {
		if first := e.answers[0]; e.held.Has(first.server.Addr()) && e.isDead(first.connection) {
			e.node.reset(first.segment)
		}
		e.answers = e.answers[1:]
	}
	return done
}

// isDead is false if there is any doubt.
func (e *exchange) isDead(c connection) bool {
	// A proxy such as Cilium's keeps its connections out of the kernel's tables, and one of those may outlive a move.
	// One that a peer has listed was in that node's tables, and so would have to be in this node's.
	found := e.node.lookUp(c)
	return found == onlyServer || found == notFound && e.listed.has(c)
}
