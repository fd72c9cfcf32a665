package agent

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// enterNewNetwork moves the test's goroutine to a network namespace of its own, which ends with the test.
func enterNewNetwork(t *testing.T) {
	runtime.LockOSThread() // The thread is never unlocked, so no other goroutine can get it.
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skip("making a network namespace needs root:", err)
	}
}

func TestAFailedListenForAdvertsIsTriedAgain(t *testing.T) {
	enterNewNetwork(t)
	instances := []instance{{IP: ip("198.51.100.7"), Interface: "late0", RouterID: 7}}
	detector := idleAgent(t).conflicts
	defer detector.stop()
	require.ErrorContains(t, detector.ensure(instances, nil), "no such device")

	loopback, err := netlink.LinkByName("lo")
	require.NoError(t, err)
	require.NoError(t, netlink.LinkSetName(loopback, "late0"))
	require.NoError(t, netlink.LinkSetUp(loopback))
	require.NoError(t, detector.ensure(instances, nil), "the interface is there now")
	requireHearsForeignRouter(t, detector)
}

func TestAnInterfaceThatIsMadeAgainIsListenedOnAgain(t *testing.T) {
	enterNewNetwork(t)
	config, err := protocol.Decode("{version: 1, interface: again0, addresses: [{ip: 198.51.100.7, routerID: 7}]}")
	require.NoError(t, err)
	detector := idleAgent(t).conflicts
	defer detector.stop()
	listenOn := func(link netlink.Link) {
		n := network{links: map[string]int{"again0": link.Attrs().Index}}
		require.NoError(t, detector.ensure(plan(config, protocol.Services{}, "me", nodeIP, n).instances, nil))
	}
	first := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "again0"}, PeerName: "peer0"}
	require.NoError(t, netlink.LinkAdd(first))
	listenOn(first)

	require.NoError(t, netlink.LinkDel(first))
	second, err := netlink.LinkByName("lo")
	require.NoError(t, err)
	require.NoError(t, netlink.LinkSetName(second, "again0"))
	require.NoError(t, netlink.LinkSetUp(second))
	listenOn(second)
	requireHearsForeignRouter(t, detector)
}

// requireHearsForeignRouter sends an advert with the ID 7 over the loopback interface.
func requireHearsForeignRouter(t *testing.T, detector *conflictDetector) {
	router, err := net.Dial("ip4:112", "127.0.0.1")
	require.NoError(t, err)
	_, err = router.Write([]byte{advertVersion3, 7, 100, 1, 0, 10, 0, 0, 203, 0, 113, 7})
	require.NoError(t, err)
	require.NoError(t, router.Close())
	heard := func() []protocol.Foreign { return detector.foreignRouters(time.Now().Add(peerLag)) }
	require.Eventually(t, func() bool { return len(heard()) > 0 }, 10*time.Second, time.Millisecond)
	require.Equal(t, []protocol.Foreign{{RouterID: 7, Sender: ip("127.0.0.1")}}, heard())
}

// idleAgent has no address to serve, so it touches nothing but its folder.
func idleAgent(t *testing.T) *agent {
	a := newAgent(options{dir: runDir(t.TempDir())}, &addressManager{})
	a.takeChargeIfFree()
	return a
}

func TestAConfigThatKeepalivedRefusedIsCheckedAgainLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := idleAgent(t).keepalived
		k.addresses.everAnnounced.Store(true)
		k.program = filepath.Join(t.TempDir(), "keepalived")
		refuseWith := func(output string) {
			require.NoError(t, os.WriteFile(k.program, []byte("#!/bin/sh\necho "+output+"; exit 5\n"), 0o700)) //nolint:gosec // It must run.
		}
		ensure := func() error {
			_, err := k.ensure([]instance{{IP: ip("198.51.100.7"), Interface: "eth0"}}, nil)
			return err
		}
		refuseWith("first")
		require.ErrorContains(t, ensure(), "first")
		refuseWith("second")
		require.ErrorContains(t, ensure(), "first", "it must not be run on every pass")
		time.Sleep(time.Minute)
		require.ErrorContains(t, ensure(), "second")
	})
}

func TestAConfigThatCouldNotBeSavedIsSavedLater(t *testing.T) {
	a := idleAgent(t)
	obstacle := a.dir.file(lastGoodFile) + ".new"
	require.NoError(t, os.Mkdir(obstacle, 0o700))
	a.offer(update{config: "{version: 1}"})
	require.NoError(t, a.apply(t.Context()))
	require.NoFileExists(t, a.dir.file(lastGoodFile))

	require.NoError(t, os.Remove(obstacle))
	require.NoError(t, a.apply(t.Context()))
	require.FileExists(t, a.dir.file(lastGoodFile))
}

func TestTheMountedConfigIsReadUntilThereIsAGoodOne(t *testing.T) {
	a := idleAgent(t)
	a.configMap, a.configFile = "pool-vip", filepath.Join(t.TempDir(), "config.json")
	a.offer(readFiles(a.configFile))
	require.NoError(t, a.apply(t.Context()))
	require.Contains(t, a.report().Problem, "no such file")

	require.NoError(t, os.WriteFile(a.configFile, []byte("{version: 1}"), 0o600))
	require.NoError(t, a.apply(t.Context()))
	require.Equal(t, protocol.Report{Digest: kube.Digest("{version: 1}")}, a.report())

	const fromAPI = "{version: 1, interface: eth0}"
	a.offer(update{config: fromAPI})
	require.NoError(t, a.apply(t.Context()))
	require.Equal(t, kube.Digest(fromAPI), a.report().Digest, "the file may be a minute behind")
}

func TestAnAgentThatCannotReadTheKernelEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.ErrorContains(t, idleAgent(t).run(t.Context()), "cannot list the node's addresses")
	})
}

func TestAKeepalivedThatCannotStartEndsTheAgentOnlyIfItNeverRan(t *testing.T) {
	a := idleAgent(t)
	a.keepalived.crashedAt = time.Now()
	a.offer(update{config: "{version: 1}"})
	require.ErrorContains(t, a.apply(t.Context()), "keepalived cannot start")

	a.addresses.everAnnounced.Store(true)
	require.NoError(t, a.apply(t.Context()))
	require.Contains(t, a.report().Problem, "ended unexpectedly")
}
