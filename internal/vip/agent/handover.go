package agent

import (
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// successorHeadStart is how long an agent that has handed its node over leaves the socket to the one that asked.
	successorHeadStart = 2 * time.Second
	// provenAfter is how long a successor runs before it is Ready, and so before the agent that it can fall back on is
	// deleted. It does the work of minReadySeconds, with which the DaemonSet controller can forget to go on with a
	// surge.
	provenAfter = 5 * time.Second
)

// handover decides which of a pool's agents is in charge of the node, since in an upgrade the new one starts beside the
// old one. It is the one that listens on a socket, and a connection to that asks it to hand over.
type handover struct {
	// socket is nil for an agent that has no name, and so no successor.
	socket   *net.UnixAddr
	listener *net.UnixListener
	// requests is nil unless there is a listener.
	requests mailbox[struct{}]
	// inChargeSince and handedOverAt are zero while that is not so.
	inChargeSince, handedOverAt time.Time
	// isSuccessor is whether this agent has asked another to hand over.
	isSuccessor bool
}

func newHandover(o options) *handover {
	if o.configMap+o.name == "" {
		return &handover{}
	}
	return &handover{socket: abstractSocket("agent/" + kube.Digest(o.namespace+"/"+o.configMap+"/"+o.name))}
}

func (h *handover) isInCharge() bool { return !h.inChargeSince.IsZero() }

// hasHandedOver stays true for as long as the successor is in charge.
func (h *handover) hasHandedOver() bool { return !h.handedOverAt.IsZero() }

// isProven is false while a successor has only just taken charge.
func (h *handover) isProven() bool {
	return !h.isSuccessor || time.Since(h.inChargeSince) >= provenAfter
}

// takeChargeIfFree reports whether this call has put the agent in charge.
func (h *handover) takeChargeIfFree() bool {
	if h.isInCharge() || time.Since(h.handedOverAt) < successorHeadStart {
		return false
	}
	if h.socket != nil {
		listener, err := net.ListenUnix("unix", h.socket)
		if err != nil {
			return false
		}
		requests := make(mailbox[struct{}], 1)
		h.listener, h.requests = listener, requests
		go acceptOwnUser(listener, func(*net.UnixConn) { requests.put(struct{}{}) })
	}
	h.inChargeSince, h.handedOverAt = time.Now(), time.Time{}
	return true
}

// ask has the agent in charge hand over. It may be repeated.
func (h *handover) ask() error {
	conn, err := dialOwnUser(h.socket)
	switch {
	case errors.Is(err, errOtherUser): // That is no agent, and must not keep the addresses down.
		h.socket = nil
	case errors.Is(err, unix.ECONNREFUSED): // It has gone meanwhile.
	case err != nil:
		return fmt.Errorf("cannot ask the old agent on this node to hand over; delete that one's pod: %w", err)
	default:
		h.isSuccessor = true
		return conn.Close()
	}
	return nil
}

// release leaves the node to the agent that has asked for it.
func (h *handover) release() {
	_ = h.listener.Close() // Nothing is buffered.
	h.listener, h.requests, h.inChargeSince, h.handedOverAt = nil, nil, time.Time{}, time.Now()
}
