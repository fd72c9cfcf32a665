package poolset

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func TestLockWaitsForAddressesThatCanMove(t *testing.T) {
	status := v1alpha1.VirtualIPPoolStatus{
		Addresses: []v1alpha1.AddressStatus{{Address: "192.0.2.1", Holder: "m1", PreferredNode: "m2"}},
		// Every move begins with a new config, which the agents lack for a moment.
		Nodes: []v1alpha1.PoolNodeStatus{{Name: "m2", Role: v1alpha1.RoleActive, Message: "it has an old config"}},
	}
	require.Equal(t, "192.0.2.1", addressToMove(status, "m1"))
	require.Empty(t, addressToMove(status, "m2"), "it is the only node")
	require.Empty(t, addressToMove(status, "m3"))
}
