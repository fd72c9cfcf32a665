package reboot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

var errNoAgent = errors.New("planeguard's member agent does not answer on this machine")

// agentClient talks to the member agent of this machine.
type agentClient struct{ http *http.Client }

func newAgentClient(socket string) agentClient {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", socket)
	}
	return agentClient{&http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// post returns the body of an answer that is a success.
func (a agentClient) post(ctx context.Context, path, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := a.http.Do(request)
	if err != nil {
		return nil, errNoAgent
	} else if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("the member agent answers %s", response.Status), response.Body.Close())
	}
	return response.Body, nil
}

// call is for a request that has no body, and gets none.
func (a agentClient) call(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, checkPeriod)
	defer cancel()
	answer, err := a.post(ctx, path, "")
	if err != nil {
		return err
	}
	return answer.Close()
}

// report stays connected until stop is called, also across restarts of the agent.
func (a agentClient) report(ctx context.Context, unit protocol.RebootUnit) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for isWanted := true; isWanted; isWanted = controller.Sleep(ctx, retryPause) {
			if answer, err := a.post(ctx, protocol.UnitPath, kube.JSON(unit)); err == nil {
				_ = answer.Close() // An agent answers only when it stops.
			}
		}
	}()
	return stop
}

// begin returns nil once the turn has been granted.
func (a agentClient) begin(ctx context.Context, progress func(waitingFor string)) error {
	answer, err := a.post(ctx, protocol.BeginPath, "")
	if err != nil {
		return err
	}
	defer answer.Close()
	for steps, last := json.NewDecoder(answer), errNoAgent; ; {
		var step protocol.RebootProgress
		if steps.Decode(&step) != nil {
			return last
		} else if step.Granted {
			return nil
		}
		progress(step.WaitingFor)
		last = errors.New(step.WaitingFor)
	}
}
