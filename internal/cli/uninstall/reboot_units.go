package uninstall

import (
	"context"
	"fmt"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// describeRebootUnits returns a line if some member has the systemd unit, which no API request can remove.
func describeRebootUnits(ctx context.Context, c *connection.Connection) (string, error) {
	planeGuard, err := kube.Get(ctx, c.PlaneGuard.PlaneGuards().Get, v1alpha1.PlaneGuardName)
	if err != nil && !c.IsMissingCRD(ctx, err, "planeguards") {
		return "", fmt.Errorf("reading the PlaneGuard: %w", err)
	} else if planeGuard == nil {
		return "", nil
	}
	var nodes []string
	for _, guard := range planeGuard.Status.Guards {
		for _, m := range guard.Members {
			if m.RebootUnit != nil && *m.RebootUnit {
				nodes = append(nodes, m.Node)
			}
		}
	}
	if len(nodes) == 0 {
		return "", nil
	}
	return fmt.Sprintf("Reboots of %s would now wait for a turn that nothing grants. On each, run: "+
		"systemctl disable --now %s\n", message.List(nodes), protocol.RebootUnitName), nil
}
