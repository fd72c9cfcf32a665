package connections

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// As a rule the kernel resets a client that has answered the first attempt to wake it. One that answers a later attempt
// too either has a connection that works, or the node's own firewall has dropped its answer, as one does that lets a
// connection begin only with a SYN. The exchange then sends the reset in the kernel's place.

// answerWait is how long after an attempt its answer is listened for.
const answerWait = 500 * time.Millisecond

// segment is a TCP packet from a client.
type segment struct {
	connection
	// acknowledged is the sequence number that the client expects next, and so the only one that it takes a reset with.
	acknowledged uint32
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

// hearAnswer resets a connection only if it is sure to be dead.
func (e *exchange) hearAnswer(answer segment) {
	c := answer.connection
	if !e.awaited.Has(c) || !e.held.Has(c.server.Addr()) {
		return
	}
	e.awaited.Delete(c)
	// A proxy such as Cilium's keeps its connections out of the kernel's tables, and one of those may outlive a move.
	// One that a peer has listed was in that node's tables, and so would have to be in this node's.
	if found := e.node.lookUp(c); found == onlyServer || found == notFound && e.listed.has(c) {
		e.node.reset(answer)
	}
}
