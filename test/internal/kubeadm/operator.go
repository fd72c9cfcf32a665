package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

var usingAPIServer = regexp.MustCompile(`"Using API server" address="([^:]+):`)

// Operator returns the node of the operator's leader, and the node whose API server it is connected to.
func (l *Lab) Operator(ctx context.Context) (leader, server *Node, err error) {
	pod, err := l.Nodes[0].Leader(ctx)
	if err != nil {
		return nil, nil, err
	}
	leader = l.Node(pod.Spec.NodeName)
	log, err := os.ReadFile(filepath.Join(leader.disk("/var/log/pods"),
		fmt.Sprintf("%s_%s_%s/operator/%d.log", pod.Namespace, pod.Name, pod.UID, pod.Status.ContainerStatuses[0].RestartCount)))
	if err != nil {
		return nil, nil, err
	}
	server, err = l.ServerInLog(string(log))
	return leader, server, err
}

// ServerInLog returns the node whose API server a program with API failover is connected to, by its log.
func (l *Lab) ServerInLog(log string) (*Node, error) {
	moves := usingAPIServer.FindAllStringSubmatch(log, -1)
	index := slices.IndexFunc(l.Nodes, func(n *Node) bool { return len(moves) > 0 && n.IP == moves[len(moves)-1][1] })
	if index < 0 {
		return nil, errors.New("it has not picked an API server")
	}
	return l.Nodes[index], nil
}

// Leader returns the node of the operator's leader.
func (l *Lab) Leader(ctx context.Context) (leader *Node, err error) {
	err = cluster.Poll(ctx, cluster.Patience, func() error {
		leader, _, err = l.Operator(ctx)
		return err
	})
	return leader, err
}

// ServerInUse returns the node whose API server the operator's leader is connected to. If that is the leader's
// own node, it first stalls that server until the leader moves.
func (l *Lab) ServerInUse(ctx context.Context) (server *Node, err error) {
	err = cluster.Poll(ctx, cluster.Patience, func() error {
		var leader *Node
		if leader, server, err = l.Operator(ctx); err != nil || leader != server {
			return err
		}
		stalled := server.Signal("kube-apiserver", syscall.SIGSTOP)
		time.Sleep(1600 * time.Millisecond)
		return errors.Join(stalled, server.Signal("kube-apiserver", syscall.SIGCONT), errors.New("the leader uses its own node's API server"))
	})
	return server, err
}
