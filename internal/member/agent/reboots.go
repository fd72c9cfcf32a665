package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/member/protocol"
	"github.com/planeguard/planeguard/internal/unixsocket"
)

// rebootPatience outlasts the unit's own, so that a request keeps its place in the queue.
const rebootPatience = 24 * time.Hour

// reboots serves the systemd unit of this node, which so needs no credential.
type reboots struct {
	node  string
	locks turn.Client
	// report is given nil while no unit is connected.
	report func(*protocol.RebootUnit)

	mu sync.Mutex
	// connected has more than one for a moment, when the unit connects again.
	connected []*protocol.RebootUnit
}

// run serves only the user with this ID, since a lock blocks every drain.
func (r *reboots) run(ctx context.Context, socket string, uid int) error {
	address := &net.UnixAddr{Net: "unix", Name: socket}
	listener, err := net.ListenUnix("unix", address)
	for ; err != nil; listener, err = net.ListenUnix("unix", address) { // Another agent of this node has it.
		if !controller.Sleep(ctx, retryPause) {
			return nil
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+protocol.UnitPath, r.followUnit)
	mux.HandleFunc("POST "+protocol.BeginPath, r.begin)
	mux.HandleFunc("POST "+protocol.EndPath, answerWith(r.end))
	mux.HandleFunc("POST "+protocol.TurnsPath, answerWith(func(ctx context.Context) error {
		_, err := r.locks.List(ctx)
		return err
	}))
	// These requests last, and would otherwise hold up an agent that is stopping.
	return serve(ctx, oneUsersListener{listener, uid}, http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		serving, cancel := context.WithCancel(q.Context())
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		mux.ServeHTTP(w, q.WithContext(serving))
	}))
}

func (r *reboots) followUnit(w http.ResponseWriter, request *http.Request) {
	unit := &protocol.RebootUnit{}
	body, err := io.ReadAll(request.Body) // Until its end, the server does not notice a closed connection.
	if err = cmp.Or(err, json.Unmarshal(body, unit)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	unit.Problem = message.Clip(unit.Problem)
	r.setConnected(unit, true)
	<-request.Context().Done()
	r.setConnected(unit, false)
}

func (r *reboots) setConnected(unit *protocol.RebootUnit, isConnected bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connected = slices.DeleteFunc(r.connected, func(other *protocol.RebootUnit) bool { return other == unit })
	if isConnected {
		r.connected = append(r.connected, unit)
	}
	var latest *protocol.RebootUnit
	if len(r.connected) > 0 {
		latest = r.connected[len(r.connected)-1]
	}
	r.report(latest)
}

func (r *reboots) begin(w http.ResponseWriter, request *http.Request) {
	send := func(progress protocol.RebootProgress) {
		_ = json.NewEncoder(w).Encode(progress) // If the unit has gone, the context ends.
		_ = http.NewResponseController(w).Flush()
	}
	locks := r.locks
	locks.Progress = func(text string) { send(protocol.RebootProgress{WaitingFor: text}) }
	// It announces no reboot, since a soft one keeps the boot ID. The unit ends the lock when it next starts.
	lock := turn.Request{
		Node: r.node, Owner: protocol.RebootUnitName, Reason: "reboot", ID: turn.NewID(),
		EndsAtReboot: true, JoinsOtherLocks: true,
	}
	if err := locks.Begin(request.Context(), lock, rebootPatience); err != nil {
		locks.Progress(err.Error())
		return
	}
	send(protocol.RebootProgress{Granted: true})
}

func (r *reboots) end(ctx context.Context) error {
	return endIfLocked(ctx, r.locks, turn.Request{Node: r.node, Owner: protocol.RebootUnitName})
}

func answerWith(act func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if err := act(request.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

// oneUsersListener closes the connections of every other user.
type oneUsersListener struct {
	*net.UnixListener
	uid int
}

func (l oneUsersListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		} else if uid, err := unixsocket.PeerUID(conn); err == nil && uid == l.uid {
			return conn, nil
		}
		_ = conn.Close() // Nothing was written.
	}
}
