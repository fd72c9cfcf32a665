package kubeadm

import (
	"context"
	"errors"
	"os"
)

// Replace puts a machine with an empty disk in the node's place, under the same name and address, and joins it.
func (l *Lab) Replace(ctx context.Context, n *Node) error {
	if err := errors.Join(n.PowerOff(ctx), os.RemoveAll(n.disk())); err != nil {
		return err
	}
	if err := n.provision(ctx); err != nil {
		return err
	}
	return l.addMember(ctx, n)
}

// CopyFrom copies one of the other node's own files to the same path on this one.
func (n *Node) CopyFrom(ctx context.Context, other *Node, path string) error {
	_, err := n.Run(ctx, "cp", other.disk(path), path)
	return err
}
