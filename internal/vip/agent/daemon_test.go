package agent

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnIdleAgentLeavesItsOldAddressesAlone(t *testing.T) {
	d := daemon{dir: runDir(t.TempDir()), keeper: &keeper{}}
	d.keeper.manage([]instance{{IP: ip("198.51.100.1"), Interface: "eth0"}})
	require.NoError(t, d.ensure(nil, true))
	require.Empty(t, d.keeper.managed)
}
