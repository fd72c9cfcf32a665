package uninstall

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// describeRebootUnits returns a line if some member has the systemd unit, which no API request can remove.
func describeRebootUnits(ctx context.Context, c *connection.Connection) (string, error) {
	list, err := c.PlaneGuard.PlaneGuards().List(ctx, metav1.ListOptions{}) // The chart's hook may not get one.
	if err != nil && !c.IsMissingCRD(ctx, err, "planeguards") {
		return "", fmt.Errorf("reading the PlaneGuard: %w", err)
	}
	var nodes []string
	for _, planeGuard := range list.Items {
		for _, guard := range planeGuard.Status.Guards {
			for _, m := range guard.Members {
				if m.RebootUnit != nil && *m.RebootUnit {
					nodes = append(nodes, m.Node)
				}
			}
		}
	}
	if len(nodes) == 0 {
		return "", nil
	}
	return fmt.Sprintf("Reboots of %s would now wait for a turn that nothing grants. On each, run: "+
		"systemctl disable --now %s\n", message.List(nodes), protocol.RebootUnitName), nil
}
