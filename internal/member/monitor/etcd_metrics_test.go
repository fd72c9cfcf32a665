package monitor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

// metricsPage is what member a of etcd serves.
type metricsPage struct {
	started                         int64
	hasNoLeader                     bool
	unapplied                       int
	known, active, probes, failures map[string]int
}

func (p metricsPage) String() string {
	var text strings.Builder
	text.WriteString("# HELP etcd_server_id Server ID.\n# TYPE etcd_server_id gauge\netcd_server_id{server_id=\"a\"} 1\n" +
		"etcd_server_is_leader 1\netcd_server_is_learner 0\netcd_server_is_leader_too 7\n")
	if !p.hasNoLeader {
		text.WriteString("etcd_server_has_leader 1\n")
	}
	fmt.Fprintf(&text, "process_start_time_seconds %d\netcd_server_proposals_committed_total 100\n"+
		"etcd_server_proposals_applied_total %d\n", p.started, 100-p.unapplied)
	for format, series := range map[string]map[string]int{
		"etcd_network_known_peers{Local=\"a\",Remote=%q} %d\n":        p.known,
		"etcd_network_active_peers{Local=\"a\",Remote=%q} %d\n":       p.active,
		"etcd_network_peer_round_trip_time_seconds_count{To=%q} %d\n": p.probes,
		"etcd_network_peer_sent_failures_total{To=%q} %d\n":           p.failures,
	} {
		for id, value := range series {
			fmt.Fprintf(&text, format, id, value)
		}
	}
	return text.String()
}

// metricsStory reads a page on a clock of its own.
type metricsStory struct {
	metricsPage
	t       *testing.T
	history peerHistory
	now     int64
}

// longRunning is an etcd 3.5 with two healthy peers.
func longRunning(t *testing.T) *metricsStory {
	page := metricsPage{active: map[string]int{"b": 1, "c": 1}, probes: map[string]int{"b": 50, "c": 50}}
	return &metricsStory{t: t, now: 1000, metricsPage: page}
}

// after lets the seconds pass with no reading, and then requires the members, as summary words them.
func (s *metricsStory) after(seconds int64, want string) {
	s.t.Helper()
	s.now += seconds
	sample, err := parseMetrics(strings.NewReader(s.String()))
	require.NoError(s.t, err)
	require.Equal(s.t, want, summary(sample.cluster(&s.history, time.Unix(s.now, 0))), "at %d s", s.now)
}

// during reads every 2 s, while the counts of the probed peers rise every 30 s.
func (s *metricsStory) during(seconds int64, want string, probed ...string) {
	s.t.Helper()
	for range seconds / 2 {
		for _, id := range probed {
			if s.now%30 == 0 {
				s.probes[id] += 2
			}
		}
		s.after(2, want)
	}
}

// summary has a ! after each member that is not connected, and ends in ... unless the list is complete.
func summary(cluster *protocol.EtcdCluster) (text string) {
	for _, member := range cluster.Members {
		text += member.ID
		if member.Connection == protocol.Disconnected {
			text += "!"
		}
	}
	if !cluster.Complete {
		text += "..."
	}
	return text
}

func TestMembersAreReadFromMetrics(t *testing.T) {
	page := metricsPage{
		known:  map[string]int{"a": 1, "b": 1, "c": 1, "removed": 0},
		active: map[string]int{"b": 1, "c": 0, "removed": 1}, probes: map[string]int{"removed": 8},
	}
	sample, err := parseMetrics(strings.NewReader(page.String()))
	require.NoError(t, err)
	require.Equal(t, &protocol.EtcdCluster{LocalID: "a", Complete: true, Members: []protocol.EtcdMember{
		{ID: "a", Leader: true}, {ID: "b", Connection: protocol.Connected}, {ID: "c", Connection: protocol.Disconnected},
	}}, sample.cluster(&peerHistory{}, time.Now()))

	_, err = parseMetrics(strings.NewReader("404 page not found\n"))
	require.ErrorContains(t, err, "does not serve etcd's metrics")
}

func TestListOfAnEtcdThatIsStartingIsNotComplete(t *testing.T) {
	s := &metricsStory{t: t, metricsPage: metricsPage{known: map[string]int{"b": 1}}}
	s.after(0, "ab!...") // It joins, and has not reached its own addition.
	s.known["a"], s.unapplied = 1, 40
	s.after(1, "ab!...")
	s.unapplied, s.hasNoLeader = 0, true
	s.after(1, "ab!...")
	s.hasNoLeader = false
	s.after(1, "ab!")
	s.hasNoLeader = true // The loss of quorum hides no voter.
	s.after(60, "ab!")
}

func TestOldEtcdShowsAVoterThatNeverStartsUntilItIsRemoved(t *testing.T) {
	s := longRunning(t)
	s.after(0, "abc")
	s.during(120, "abc", "b", "c")
	s.probes["d"] = 2
	s.during(120, "abcd!", "b", "c", "d")
	s.probes["d"] += 2
	s.during(42, "abcd!", "b", "c")
	s.during(120, "abc", "b", "c")
}

func TestOldEtcdsLeaderShowsANewVoterBeforeItsFirstProbe(t *testing.T) {
	s := longRunning(t)
	s.after(0, "abc")
	s.failures = map[string]int{"d": 1}
	s.after(0, "abcd!")
}

func TestOldEtcdForgetsARemovedPeerThatStillLooksConnected(t *testing.T) {
	s := longRunning(t)
	s.during(42, "abc", "b")
	s.during(60, "ab", "b")
}

func TestNewAgentWaitsToTellADeadPeerFromARemovedOne(t *testing.T) {
	s := longRunning(t)
	s.probes["d"], s.probes["e"] = 10, 10
	s.after(0, "abc...")
	s.probes["d"] += 2
	s.during(40, "abcd!...", "b", "c", "d")
	s.during(60, "abcd!", "b", "c", "d")
}

func TestOldEtcdThatHasRestartedIsNotCompleteUntilItHasProbed(t *testing.T) {
	s := longRunning(t)
	s.after(0, "abc")
	s.metricsPage = metricsPage{started: s.now, hasNoLeader: true}
	s.during(8, "a...")
	s.hasNoLeader, s.active = false, map[string]int{"b": 1}
	s.after(1, "ab...")
	s.probes = map[string]int{"b": 2}
	s.after(4, "ab...")
	s.probes["c"] = 2
	s.after(1, "abc!")
}

func TestOldEtcdThatRestartsUnnoticedLosesNoVoter(t *testing.T) {
	s := longRunning(t)
	s.after(0, "abc")
	s.probes = map[string]int{"b": 4, "c": 4}
	s.during(120, "abc", "b", "c")
}

func TestOldEtcdWithOneMember(t *testing.T) {
	s := &metricsStory{t: t, now: 1000}
	s.during(6, "a...")
	s.during(60, "a")
}

func TestFrozenEtcdLosesNoVoter(t *testing.T) {
	s := longRunning(t)
	s.after(0, "abc")
	s.after(600, "abc")
}

func TestEtcdThatCountsNoProbesIsNeverComplete(t *testing.T) {
	s := longRunning(t)
	s.probes = nil
	s.during(120, "abc...")
}

func TestHistoryOutlastsAConfigAndIsSharedByReaders(t *testing.T) {
	var probes atomic.Int32
	etcd := serveWith(t, httptest.NewServer, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			_, _ = fmt.Fprint(w, "{}")
			return
		}
		_, _ = fmt.Fprint(w, metricsPage{probes: map[string]int{"b": 10 + int(probes.Add(2))}})
	})
	local, err := newLocalTransports(&rest.Config{})
	require.NoError(t, err)
	read := func() string {
		cluster, result := local.etcdMetrics(etcd.URL).read(t.Context())
		if cluster == nil {
			return result.Failure
		}
		return summary(cluster)
	}
	require.Equal(t, "a...", read())
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() { assert.Equal(t, "ab!", read()) })
	}
	readers.Wait()
}
