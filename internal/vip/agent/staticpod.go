package agent

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// maintenanceLease is how long a static pod keeps out of the way after it was last asked to. It outlasts a restart of
// whoever asks, and ends by itself if that is gone for good.
const maintenanceLease = 30 * time.Second

// staticPodRequest is what a reporter tells the static pod on its node. The answer is a protocol.Report.
type staticPodRequest struct {
	InMaintenance bool `json:"inMaintenance"`
}

// staticPodServer answers the reporter. A nil one, as in a pool's agent, is never in maintenance.
type staticPodServer struct {
	report           atomic.Pointer[protocol.Report]
	maintenanceUntil atomic.Pointer[time.Time]
	changed          mailbox[struct{}]
}

// startStaticPodServer returns nil if it cannot listen, since the addresses are served all the same.
func startStaticPodServer(ctx context.Context, name string) *staticPodServer {
	if name == "" {
		return nil
	}
	listener, err := net.ListenUnix("unix", abstractSocket(name))
	if err != nil {
		klog.ErrorS(err, "No pool can report on this static pod, or move its addresses")
		return nil
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	s := &staticPodServer{changed: make(mailbox[struct{}], 1)}
	go acceptOwnUser(listener, s.answer)
	return s
}

func (s *staticPodServer) answer(conn *net.UnixConn) {
	var request staticPodRequest
	if json.NewDecoder(io.LimitReader(conn, protocol.MaxBytes)).Decode(&request) != nil {
		return
	}
	var until time.Time
	if request.InMaintenance {
		until = time.Now().Add(maintenanceLease)
	}
	wasInMaintenance := s.inMaintenance()
	if s.maintenanceUntil.Store(&until); wasInMaintenance != request.InMaintenance {
		s.changed.put(struct{}{})
	}
	_ = json.NewEncoder(conn).Encode(s.report.Load())
}

// changes tells when maintenance begins or ends.
func (s *staticPodServer) changes() <-chan struct{} {
	if s == nil {
		return nil
	}
	return s.changed
}

func (s *staticPodServer) publish(report protocol.Report) {
	if s != nil {
		s.report.Store(&report)
	}
}

func (s *staticPodServer) inMaintenance() bool {
	if s == nil {
		return false
	}
	until := s.maintenanceUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// askStaticPod is the reporter's side.
func askStaticPod(name string, request staticPodRequest) (report protocol.Report, _ error) {
	conn, err := dialOwnUser(abstractSocket(name))
	if err != nil {
		return report, err
	}
	defer conn.Close() //nolint:errcheck // The answer has been read by then.
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return report, err
	}
	err = json.NewDecoder(io.LimitReader(conn, protocol.MaxBytes)).Decode(&report)
	return report, err
}
