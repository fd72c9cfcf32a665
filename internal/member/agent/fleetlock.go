package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/turn"
)

// The kinds of FleetLock's errors. A client counts them, so there are few.
const (
	kindBadRequest = "bad_request"
	kindRefused    = "lock_refused"
	kindUnknown    = "lock_unknown"
)

var fleetLockGroup = regexp.MustCompile(`^[a-zA-Z0-9.-]+$`)

// fleetLock serves the FleetLock protocol, version 1. It listens on loopback, so every caller speaks for this node.
type fleetLock struct {
	node  string
	locks turn.Client
}

func (f fleetLock) run(ctx context.Context, address string) error {
	listener := awaitPort(ctx, address)
	if listener == nil {
		return nil
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/pre-reboot", f.handler(func(ctx context.Context, request turn.Request) error {
		request.ID = turn.NewID()
		return f.locks.Begin(ctx, request, 0)
	}))
	// A client sends this at every start, whether or not it has the lock, and asks again until it succeeds. In the boot
	// of the grant it means that the reboot is off.
	mux.Handle("POST /v1/steady-state", f.handler(func(ctx context.Context, request turn.Request) error {
		return endIfLocked(ctx, f.locks, request)
	}))
	return serve(ctx, listener, mux)
}

func (f fleetLock) handler(act func(context.Context, turn.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fail := func(code int, kind string, err error) {
			writeJSON(w, code, map[string]string{"kind": kind, "value": message.Clip(err.Error())})
		}
		request, err := readFleetLockRequest(r, f.node)
		if err != nil {
			fail(http.StatusBadRequest, kindBadRequest, err)
			return
		}
		err = act(r.Context(), request)
		if turn.IsRefused(err) {
			fail(http.StatusLocked, kindRefused, err)
		} else if err != nil {
			fail(http.StatusServiceUnavailable, kindUnknown, err)
		}
	}
}

func readFleetLockRequest(r *http.Request, node string) (request turn.Request, _ error) {
	var body struct {
		Params struct{ ID, Group string } `json:"client_params"`
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	switch {
	case r.Header.Get("fleet-lock-protocol") != "true":
		return request, errors.New("the header fleet-lock-protocol must be true")
	case err != nil:
		return request, fmt.Errorf("the body must be JSON with client_params: %w", err)
	case body.Params.ID == "":
		return request, errors.New("client_params.id is missing or empty")
	case !fleetLockGroup.MatchString(body.Params.Group):
		return request, errors.New("client_params.group must match " + fleetLockGroup.String())
	}
	request = turn.Request{Node: node, Owner: "fleetlock/" + body.Params.ID, Reason: "group " + body.Params.Group}
	if err := request.Validate(); err != nil {
		return request, fmt.Errorf("client_params cannot be recorded, because the lock's %w", err)
	}
	return request, nil
}
