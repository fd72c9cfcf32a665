//go:build full

// Package services tests LoadBalancer Services, and a pool that reports on the static pod, on a dual-stack kubeadm
// cluster. It needs root.
package services

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

const (
	// The image has this test's own program, which is an echo server in a pod that has the variable.
	echoImage    = kubeadm.Registry + "/echo:1"
	nodeVariable = "ECHO_NODE"

	anyTaint = "tolerations: [{operator: Exists}]"
	// slowAdverts is for tests that forbid any move, which a busy machine would cause by stalling for three adverts.
	slowAdverts = "advertIntervalMilliseconds: 500"
)

var (
	lab        *kubeadm.Lab
	planeguard string
)

func TestMain(m *testing.M) {
	self, err := os.Executable()
	if node := os.Getenv(nodeVariable); node != "" {
		err = echo(node)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	klog.SetLogger(logr.Discard())
	options := kubeadm.Options{DualStack: true, Images: map[string][]string{echoImage: {self + "=/usr/bin/echo-server"}}}
	kubeadm.Main(options, func(started *kubeadm.Lab) int {
		lab, planeguard = started, repo.Path("bin", "planeguard")
		return m.Run()
	})
}

// echo answers with the pod's node, and the address that the datagram seems to come from.
func echo(node string) error {
	socket, err := net.ListenPacket("udp", fmt.Sprint(":", traffic.Port))
	if err == nil {
		go keepConnectionsOpen()
		traffic.Echo(socket, func(client net.Addr) string { return node + " " + client.(*net.UDPAddr).IP.String() })
	}
	return err
}

// keepConnectionsOpen greets each client, and then says nothing, as a server with an idle watch does.
func keepConnectionsOpen() {
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", fmt.Sprint(":", traffic.Port))
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go io.Copy(conn, io.MultiReader(strings.NewReader("!"), conn)) //nolint:errcheck // It ends with the connection.
		}
	}
}

// install talks to the API server of the given node, which the test must leave up.
func install(t *testing.T, via *kubeadm.Node) cluster.Guard {
	g := via.Guard(t, "kube-system", "control-plane")
	require.NoError(t, g.Install(t.Context(), planeguard, "--image", kubeadm.Image))
	require.NoError(t, g.Apply(t.Context(), cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm}`)))
	g.DumpOnFailure(t, cluster.OperatorNamespace)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(lab.Logs(12))
		}
	})
	g.AwaitCalm(3)
	return g
}
