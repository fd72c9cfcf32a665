package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	// maintenanceLease is how long a static pod keeps out of the way after it was last asked to. It outlasts a restart
	// of whoever asks, and ends by itself if that is gone for good.
	maintenanceLease = 30 * time.Second
	exchangeTimeout  = time.Second
)

// staticPodRequest is what a reporter tells the static pod on its node. The answer is a protocol.Report.
type staticPodRequest struct {
	InMaintenance bool `json:"inMaintenance"`
}

// staticPodSocket is abstract, so pods on the host's network share it with no volume, and no other machine has it.
func staticPodSocket(name string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: "@planeguard-vip/" + name}
}

// staticPodServer answers the reporter. A nil one, as in a pool's agent, is never in maintenance.
type staticPodServer struct {
	report           atomic.Pointer[protocol.Report]
	maintenanceUntil atomic.Pointer[time.Time]
}

// startStaticPodServer returns nil if it cannot listen, since the addresses are served all the same.
func startStaticPodServer(ctx context.Context, name string) *staticPodServer {
	if name == "" {
		return nil
	}
	listener, err := net.ListenUnix("unix", staticPodSocket(name))
	if err != nil {
		klog.ErrorS(err, "No pool can report on this static pod, or move its addresses")
		return nil
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	s := &staticPodServer{}
	go func() {
		for ctx.Err() == nil {
			if conn, err := listener.AcceptUnix(); err == nil {
				s.answer(conn)
			} else {
				time.Sleep(retryPause)
			}
		}
	}()
	return s
}

func (s *staticPodServer) answer(conn *net.UnixConn) {
	defer conn.Close() //nolint:errcheck // The reporter asks again.
	var request staticPodRequest
	if prepare(conn) != nil || json.NewDecoder(io.LimitReader(conn, protocol.MaxBytes)).Decode(&request) != nil {
		return
	}
	var until time.Time
	if request.InMaintenance {
		until = time.Now().Add(maintenanceLease)
	}
	s.maintenanceUntil.Store(&until)
	_ = json.NewEncoder(conn).Encode(s.report.Load())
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
	conn, err := net.DialUnix("unix", nil, staticPodSocket(name))
	if err != nil {
		return report, err
	}
	defer conn.Close() //nolint:errcheck // The answer has been read by then.
	if err := prepare(conn); err != nil {
		return report, err
	} else if err := json.NewEncoder(conn).Encode(request); err != nil {
		return report, err
	}
	err = json.NewDecoder(io.LimitReader(conn, protocol.MaxBytes)).Decode(&report)
	return report, err
}

// prepare sets a deadline, and refuses any other user's process, since an abstract socket has no permissions.
func prepare(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return err
	} else if int(peer.Uid) != unix.Geteuid() {
		return errors.New("the other end belongs to another user")
	}
	return conn.SetDeadline(time.Now().Add(exchangeTimeout))
}
