// Package traffic is a service on the lab's nodes, and a client that reaches it through virtual IPs.
package traffic

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// Port has an echo on UDP, and a health endpoint on HTTP.
const Port = 7070

// Service answers each datagram with its own text and the node's name.
type Service struct {
	node   *kubeadm.Node
	echo   net.PacketConn
	health *http.Server
}

// Services are by node.
type Services map[*kubeadm.Node]*Service

// Serve starts a service on each node.
func Serve(nodes []*kubeadm.Node) (Services, error) {
	services := Services{}
	var errs []error
	for _, node := range nodes {
		services[node] = &Service{node: node}
		errs = append(errs, services[node].Start())
	}
	return services, errors.Join(errs...)
}

// Kill ends them all.
func (s Services) Kill() {
	for _, service := range s {
		service.Kill()
	}
}

// Start starts the service afresh, as is needed after its node has lost power.
func (s *Service) Start() error {
	s.Kill()
	return s.node.InNetwork(func() error {
		echo, err := net.ListenPacket("udp", fmt.Sprint(":", Port))
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", fmt.Sprint(":", Port))
		if err != nil {
			return errors.Join(err, echo.Close())
		}
		s.echo, s.health = echo, &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: time.Minute}
		go s.health.Serve(listener) //nolint:errcheck // It ends with Kill.
		go Echo(echo, func(net.Addr) string { return s.node.Name })
		return nil
	})
}

// Echo answers each datagram with its own text and a name, until the socket is closed.
func Echo(socket net.PacketConn, name func(client net.Addr) string) {
	for packet := make([]byte, 64); ; {
		length, from, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		_, _ = socket.WriteTo(append(packet[:length:length], name(from)...), from) // The client counts a loss.
	}
}

// Kill closes every socket at once, as the death of a process does.
func (s *Service) Kill() {
	if s.echo != nil {
		_ = errors.Join(s.echo.Close(), s.health.Close()) // They are closed in any case.
	}
	s.echo = nil
}
