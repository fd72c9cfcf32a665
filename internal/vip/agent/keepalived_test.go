package agent

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnIdleAgentLeavesItsOldAddressesAlone(t *testing.T) {
	k := idleAgent(t).keepalived
	k.addresses.manage([]instance{{IP: ip("198.51.100.1"), Interface: "eth0"}})
	upToDate, err := k.ensure(nil, nil)
	require.NoError(t, err)
	require.True(t, upToDate)
	require.Empty(t, k.addresses.managed)
}

func TestOnlyAStepDownWithNoRivalIsARemoval(t *testing.T) {
	const log = `Tue Dec 29 14:03:00 2026: (192.0.2.1) Entering BACKUP STATE (init)
Tue Dec 29 14:03:00 2026: (192.0.2.1) Entering MASTER STATE
Tue Dec 29 14:03:00 2026: (192.0.2.2) Entering MASTER STATE
Tue Dec 29 14:03:00 2026: (192.0.2.3) Entering MASTER STATE
Tue Dec 29 14:03:00 2026: (2001:db8::1) Entering MASTER STATE
Tue Dec 29 14:03:01 2026: (192.0.2.1) Master received advert from 192.0.2.12 with higher priority 254, ours 250
Tue Dec 29 14:03:01 2026: (192.0.2.1) Entering BACKUP STATE
Tue Dec 29 14:03:02 2026: (192.0.2.3) Entering FAULT STATE
Tue Dec 29 14:03:02 2026: (192.0.2.3) Entering BACKUP STATE
Tue Dec 29 14:03:03 2026: (192.0.2.2) Entering BACKUP STATE
Tue Dec 29 14:03:03 2026: (2001:db8::1) Entering BACKUP STATE
`
	var copied strings.Builder
	r := idleAgent(t).keepalived.removals
	r.follow(io.NopCloser(strings.NewReader(log)), &copied)
	require.Contains(t, r.warning(), "has removed 192.0.2.2, 2001:db8::1 from")
	require.Equal(t, log, copied.String())
}
