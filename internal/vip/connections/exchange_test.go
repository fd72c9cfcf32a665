package connections

import (
	"flag"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
)

var virtualIP, peerIP = netip.MustParseAddr("192.0.2.100"), netip.MustParseAddr("192.0.2.2")

// recorder is a node with one exchange, and a clock.
type recorder struct {
	*exchange
	now          time.Time
	own          []connection
	listTakes    time.Duration
	lists        int
	woken        map[connection]int
	destroyed    int
	listedAsHeld sets.Set[netip.Addr]
	// found is what every lookup gives.
	found       lookup
	isListening bool
	resets      []segment
}

func newRecorder(held ...netip.Addr) *recorder {
	r := &recorder{now: time.Unix(1e9, 0), woken: map[connection]int{}}
	r.exchange = newExchange(node((*recordingNode)(r)), 1)
	r.hold(held...)
	return r
}

func (r *recorder) hold(held ...netip.Addr) { r.configure([]netip.Addr{virtualIP}, held, r.now) }

// pass lets time pass, in which a peer keeps saying hello.
func (r *recorder) pass(duration time.Duration) {
	for end := r.now.Add(duration); r.now.Before(end); {
		r.hear(peerIP, naming(hello, virtualIP), r.now)
		if next := r.act(r.now); next.After(r.now) {
			r.now = next
		}
	}
}

type recordingNode recorder

func (*recordingNode) greet(message)              {}
func (*recordingNode) send([]netip.Addr, message) {}
func (n *recordingNode) wake(c connection)        { n.woken[c]++ }

func (n *recordingNode) listen(addresses []netip.Addr) { n.isListening = len(addresses) > 0 }
func (n *recordingNode) lookUp(connection) lookup      { return n.found }
func (n *recordingNode) reset(to segment)              { n.resets = append(n.resets, to) }

func (n *recordingNode) destroy(sets.Set[netip.Addr]) time.Duration {
	n.destroyed++
	return n.listTakes
}

func (n *recordingNode) list(held, _ sets.Set[netip.Addr]) ([]connection, time.Duration) {
	n.lists, n.listedAsHeld = n.lists+1, held
	return n.own, n.listTakes
}

func clients(first, count int) (all []connection) {
	for i := first; i < first+count; i++ {
		client := netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, 0, byte(i >> 16)}), uint16(i))
		all = append(all, connection{netip.AddrPortFrom(virtualIP, 443), client})
	}
	return all
}

func TestShortConnectionsCannotCrowdOutTheListedOnes(t *testing.T) {
	r, long := newRecorder(), clients(0, Limit)
	r.hear(peerIP, r.telling(listed, long), r.now)
	r.hear(peerIP, r.telling(opened, clients(Limit, 2*Limit+1)), r.now)
	r.hold(virtualIP)
	r.pass(time.Minute)
	require.Len(t, r.woken, Limit+minRecent+1)
	for _, c := range append(long, clients(3*Limit-minRecent, minRecent+1)...) {
		require.Equal(t, len(wakeWaits), r.woken[c])
	}
	require.Empty(t, r.waking)
}

func TestEarlierListsMakeRoomForTheNewest(t *testing.T) {
	r, newest := newRecorder(), clients(0, Limit)
	r.hear(peerIP, r.telling(listed, clients(Limit, 5*Limit/2)), r.now)
	r.hear(peerIP, r.telling(listed, newest), r.now)
	r.hold(virtualIP)
	r.pass(time.Minute)
	require.LessOrEqual(t, len(r.woken), 2*Limit)
	for _, c := range newest {
		require.Equal(t, len(wakeWaits), r.woken[c])
	}
}

func TestOpenConnectionsAreWokenBeforeThoseThatHaveEnded(t *testing.T) {
	for name, kinds := range map[string]struct{ open, later kind }{
		"the last list, before a stream of short connections": {open: listed, later: opened},
		"new connections, before a list of another node's":    {open: opened, later: listed},
	} {
		t.Run(name, func(t *testing.T) {
			r, open := newRecorder(), clients(0, 1000)
			r.hear(peerIP, r.telling(kinds.open, clients(minRecent, minRecent/2)), r.now)
			r.pass(time.Second)
			r.hear(peerIP, r.telling(kinds.open, open), r.now)
			r.pass(time.Second)
			r.hear(peerIP, r.telling(kinds.later, clients(2*minRecent, minRecent)), r.now)
			r.hold(virtualIP)
			r.now = r.now.Add(wakeWaits[0])
			for range 2*len(open)/burst + 1 {
				r.act(r.now)
			}
			for _, c := range open {
				require.Equal(t, 1, r.woken[c])
			}
		})
	}
}

func TestALongRunOfFirstAttemptsHoldsUpAResetOnlyBriefly(t *testing.T) {
	r, all := newRecorder(virtualIP), clients(0, minRecent)
	r.found = onlyServer
	r.hear(peerIP, r.telling(listed, all), r.now)
	r.now = r.now.Add(wakeWaits[0])
	r.act(r.now)
	heard := segment{all[0], 7}
	r.hearAnswer(heard, r.now)
	r.act(r.now.Add(lookupWait))
	require.Empty(t, r.resets, "most clients need only a first attempt")
	r.act(r.now.Add(lookupWait + maxResetDelay))
	require.Equal(t, []segment{heard}, r.resets)
	require.Less(t, len(r.woken), len(all))
}

func TestANewHolderWakesItsClientsBeforeItLists(t *testing.T) {
	r, all := newRecorder(), clients(0, 1000)
	r.hear(peerIP, r.telling(listed, all), r.now)
	r.pass(minListPeriod)
	listsBefore := r.lists
	r.hold(virtualIP)
	r.pass(wakeWaits[1] / 2)
	require.Len(t, r.woken, len(all))
	require.Equal(t, listsBefore, r.lists)
	r.pass(listDelay)
	require.Equal(t, listsBefore+1, r.lists)
}

func TestANodeThatCannotReadOrEndItsConnectionsSaysSo(t *testing.T) {
	m := &machine{}
	require.Empty(t, m.warning())
	m.destroyFailure.Store(new(error(unix.EOPNOTSUPP)))
	require.Contains(t, m.warning(), "CONFIG_INET_DIAG_DESTROY")
	m.listFailure.Store(new(error(unix.EACCES)))
	require.Contains(t, m.warning(), "permission denied")
}

func TestAConnectionIsForgottenUnlessItIsListedAgain(t *testing.T) {
	r, all := newRecorder(), clients(0, 2)
	r.hear(peerIP, r.telling(opened, all), r.now)
	r.pass(2 * minListPeriod)
	r.hear(peerIP, r.telling(listed, all[:1]), r.now)
	r.pass(2 * minListPeriod)
	r.hold(virtualIP)
	r.pass(time.Minute)
	require.Equal(t, map[connection]int{all[0]: len(wakeWaits)}, r.woken)
}

func TestAFalseTakeoverMakesANodeForgetNothing(t *testing.T) {
	r, all := newRecorder(), clients(0, 2)
	r.hear(peerIP, r.telling(opened, all[:1]), r.now)
	r.hold(virtualIP)
	r.hear(peerIP, r.telling(opened, all[1:]), r.now)
	r.pass(5 * time.Second)
	r.hold()
	clear(r.woken)
	r.hold(virtualIP)
	r.pass(5 * time.Second)
	require.Len(t, r.woken, 2)
}

func TestSocketsAreDestroyedOnlyOnceAnotherNodeHasTheAddress(t *testing.T) {
	r := newRecorder(virtualIP)
	r.own = clients(0, 1)
	r.hear(peerIP, naming(claim, virtualIP), r.now)
	r.pass(time.Second)
	r.hold()
	r.pass(time.Hour)
	require.Zero(t, r.destroyed)
	r.hear(peerIP, naming(claim, virtualIP), r.now)
	listsBefore := r.lists
	r.pass(time.Hour)
	require.Equal(t, 1, r.destroyed)
	require.Equal(t, listsBefore, r.lists, "it has nothing more to tell")
}

func TestAClientThatAnswersIsResetOnlyIfItsConnectionCannotLive(t *testing.T) {
	for name, test := range map[string]struct {
		knownFrom kind
		found     lookup
		isReset   bool
	}{
		"the node may have it":                               {listed, mayBeOwn, false},
		"the node's own server does not know it":             {opened, onlyServer, true},
		"it was in the old holder's tables, and is in none":  {listed, notFound, true},
		"it was in no table, as with a proxy that uses eBPF": {opened, notFound, false},
	} {
		t.Run(name, func(t *testing.T) {
			r, all := newRecorder(virtualIP), clients(0, 2)
			heard, stranger := segment{all[0], 7}, segment{all[1], 7}
			r.hear(peerIP, r.telling(test.knownFrom, all[:1]), r.now)
			r.now = r.now.Add(wakeWaits[0])
			r.act(r.now)
			require.True(t, r.isListening)
			r.found = notFound // The kernel has yet to track the answer.
			r.hearAnswer(stranger, r.now)
			r.hearAnswer(heard, r.now)
			r.act(r.now)
			r.found = test.found
			r.pass(2 * lookupWait)
			require.Equal(t, map[bool][]segment{true: {heard}}[test.isReset], r.resets)
			r.pass(5 * time.Second)
			require.False(t, r.isListening)
		})
	}
}

func TestANodeThatHasLostTheAddressAgainResetsNobody(t *testing.T) {
	r, all := newRecorder(virtualIP), clients(0, 1)
	r.found = onlyServer
	r.hear(peerIP, r.telling(listed, all), r.now)
	r.now = r.now.Add(wakeWaits[0])
	r.act(r.now)
	r.hearAnswer(segment{all[0], 7}, r.now)
	r.hold()
	r.pass(5 * time.Second)
	require.Empty(t, r.resets)
}

func TestANodeIsCutOffWhileAPeersDirectHellosAreLost(t *testing.T) {
	r := newRecorder()
	r.pass(peerLifetime / 2)
	require.False(t, r.isCutOff(r.now))
	r.pass(peerLifetime)
	require.True(t, r.isCutOff(r.now))
	r.hear(peerIP, naming(directHello, virtualIP), r.now)
	require.False(t, r.isCutOff(r.now))
}

func TestAStreamOfClaimsLeavesTimeForOtherWork(t *testing.T) {
	r := newRecorder()
	r.listTakes = 200 * time.Millisecond
	for range 1000 {
		r.hear(peerIP, naming(claim, virtualIP), r.now)
		r.act(r.now)
		r.now = r.now.Add(10 * time.Millisecond)
	}
	require.Equal(t, 10, r.destroyed)
}

func TestTheClientsOfABorrowedAddressAreWokenOnlyIfItStays(t *testing.T) {
	for stays, woken := range map[bool]int{false: 0, true: 1} {
		r, lent := newRecorder(), naming(lend, virtualIP)
		lent.keepFor = lendFor
		r.hear(peerIP, lent, r.now)
		r.hold(virtualIP)
		r.hear(peerIP, r.telling(listed, clients(0, 1)), r.now)
		r.pass(lendFor / 2)
		require.Positive(t, r.lists)
		require.Empty(t, r.listedAsHeld, "the node's own clients are the lender's")
		if !stays {
			r.hold()
		}
		r.pass(time.Minute)
		require.Len(t, r.woken, woken)
	}
}

func TestListingTakesAHundredthOfTheTime(t *testing.T) {
	r := newRecorder(virtualIP)
	r.listTakes = time.Second
	r.pass(999 * time.Second)
	require.Equal(t, 10, r.lists)
}

func TestAnotherPoolsNodeIsToldNothing(t *testing.T) {
	r := newRecorder(virtualIP)
	r.hear(peerIP, naming(hello, virtualIP.Next()), r.now)
	require.Empty(t, r.peers)
}

func TestMessagesSurviveTheirEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		is4 := rapid.Bool().Draw(t, "is4")
		end := rapid.Map(rapid.SliceOfN(rapid.Byte(), endBytes(is4), endBytes(is4)), func(b []byte) netip.AddrPort { return endOf(b[2:], b) })
		each := rapid.Custom(func(t *rapid.T) connection { return connection{end.Draw(t, "server"), end.Draw(t, "client")} })
		sent := message{kind: listed, keepFor: maxListPeriod * 5 / 2, run: 7, connections: rapid.SliceOfN(each, 1, 150).Draw(t, "all")}
		var got message
		for _, packet := range sent.encode(is4) {
			require.LessOrEqual(t, len(packet), maxMessageBytes)
			require.Zero(t, decode(packet[:len(packet)-1], is4))
			earlier := got.connections
			got = decode(packet, is4)
			got.connections = append(earlier, got.connections...)
		}
		require.Equal(t, sent, got)
	})
}

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
