package agent

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnIdleAgentLeavesItsOldAddressesAlone(t *testing.T) {
	k := idleAgent(t).keepalived
	k.addresses.manage([]instance{{IP: ip("198.51.100.1"), Interface: "eth0"}})
	upToDate, err := k.ensure(nil, true)
	require.NoError(t, err)
	require.True(t, upToDate)
	require.Empty(t, k.addresses.managed)
}
