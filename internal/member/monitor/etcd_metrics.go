package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	startMetric     = "process_start_time_seconds"
	hasLeaderMetric = "etcd_server_has_leader"
	leaderMetric    = "etcd_server_is_leader"
	learnerMetric   = "etcd_server_is_learner"
	committedMetric = "etcd_server_proposals_committed_total"
	appliedMetric   = "etcd_server_proposals_applied_total"
	sizeMetric      = "etcd_mvcc_db_total_size_in_bytes"
	inUseMetric     = "etcd_mvcc_db_total_size_in_use_in_bytes"
	// defragmentingMetric is 1 while the member is being defragmented, and so answers no read.
	defragmentingMetric = "etcd_disk_defrag_inflight"
	// knownMetric is 1 for each member, learners included, and 0 for a removed one. etcd has it from 3.6.
	knownMetric = "etcd_network_known_peers"
	// probesMetric rises for each other member, up or down, until that is removed.
	probesMetric = "etcd_network_peer_round_trip_time_seconds_count"
	// failuresMetric rises on the leader with each heartbeat that it cannot deliver.
	failuresMetric = "etcd_network_peer_sent_failures_total"
)

var wantedMetrics = []string{
	startMetric, hasLeaderMetric, leaderMetric, learnerMetric, committedMetric, appliedMetric,
	knownMetric, etcd.ActivePeersMetric, probesMetric, failuresMetric,
	sizeMetric, inUseMetric, etcd.QuotaMetric, defragmentingMetric,
}

// replayTime is how long after its start etcd is taken to be replaying its log, unless it shows that it has finished.
const replayTime = 10 * time.Second

// etcdSample is one reading of etcd's metrics. Its maps are by member ID.
type etcdSample struct {
	local   protocol.EtcdMember
	started time.Time
	// caughtUp is whether the member has a leader, and has applied all that it knows to be committed.
	caughtUp                        bool
	known, active, probes, failures map[string]float64
	database                        protocol.Database
	isDefragmenting                 bool
}

// etcdMetrics reads etcd at a URL that needs no credentials.
func (t localTransports) etcdMetrics(url string) etcdSource {
	url = strings.TrimSuffix(url, "/")
	// Both paths need a quorum, whatever the probe of etcd's own pod asks. Neither fails for NOSPACE, whose repair
	// must not be blocked. etcd has the first from 3.5.11.
	var isOld, isDefragmenting atomic.Bool
	health := func(ctx context.Context) (result probe.Result) {
		if !isOld.Load() {
			result = probe.HTTPGet(ctx, t.anonymous, url+"/readyz", CheckTimeout)
		}
		if isOld.Load() || result.StatusCode == http.StatusNotFound {
			isOld.Store(true)
			result = probe.HTTPGet(ctx, t.anonymous, url+"/health?exclude=NOSPACE", CheckTimeout)
		}
		if result.StatusCode == http.StatusServiceUnavailable {
			result.Failure = "is not ready: it has no quorum, is a learner, or has a CORRUPT alarm"
		} else if result.TimedOut && isDefragmenting.Load() {
			result.Failure = "is being defragmented, and answers again when that has ended"
		}
		return result
	}
	history := cmp.Or(t.etcdPeers, &peerHistory{})
	read := func(ctx context.Context) (cluster *protocol.EtcdCluster, _ probe.Result) {
		err := t.get(ctx, url+"/metrics", func(body io.Reader) error {
			sample, err := parseMetrics(body)
			isDefragmenting.Store(sample.isDefragmenting)
			if err == nil {
				cluster = sample.cluster(history, time.Now())
			}
			return err
		})
		if err == nil {
			// The metric of alarms is lost in a restart, and etcd 3.5 lacks it. This names the first alarm.
			err = t.get(ctx, url+"/health?serializable=true", func(body io.Reader) error {
				var health struct{ Reason string }
				err := json.NewDecoder(body).Decode(&health)
				cluster.Alarms = etcd.AlarmsIn(health.Reason)
				return err
			})
		}
		if err != nil {
			return nil, probe.NoAnswer(err)
		}
		return cluster, probe.Result{}
	}
	return etcdSource{check: check{url, health}, read: read}
}

func (t localTransports) get(ctx context.Context, url string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := t.anonymous.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return read(response.Body)
}

func parseMetrics(body io.Reader) (etcdSample, error) {
	metrics, err := etcd.ParseMetrics(body, wantedMetrics...)
	if err != nil {
		return etcdSample{}, err
	}
	positive, value := metrics.Positive, metrics.Value
	ids := slices.Collect(maps.Keys(positive(etcd.IDMetric, "server_id")))
	return etcdSample{
		local:    protocol.EtcdMember{ID: ids[0], Leader: value(leaderMetric) > 0, Learner: value(learnerMetric) > 0},
		started:  time.Unix(0, int64(value(startMetric)*float64(time.Second))),
		caughtUp: value(hasLeaderMetric) > 0 && value(appliedMetric) >= max(value(committedMetric), 1),
		known:    positive(knownMetric, "Remote"), active: positive(etcd.ActivePeersMetric, "Remote"),
		probes: positive(probesMetric, "To"), failures: positive(failuresMetric, "To"),
		database: protocol.Database{
			Size: int64(value(sizeMetric)), InUse: int64(value(inUseMetric)), Quota: int64(value(etcd.QuotaMetric)),
		},
		isDefragmenting: value(defragmentingMetric) > 0,
	}, nil
}

// hasReplayed reports whether etcd is past its start, during which it can have the members of some earlier time.
func (s etcdSample) hasReplayed(now time.Time) bool {
	return s.caughtUp || now.Sub(s.started) > replayTime
}

// cluster returns the members that etcd lists or, before 3.6, those that the history shows it to have.
func (s etcdSample) cluster(history *peerHistory, now time.Time) *protocol.EtcdCluster {
	// A member that joins learns of the others in the order in which they were added, and so of itself last.
	ids, complete := sets.KeySet(s.known), s.known[s.local.ID] > 0 && s.hasReplayed(now)
	if len(ids) == 0 {
		ids, complete = history.peers(s, now)
	}
	cluster := &protocol.EtcdCluster{LocalID: s.local.ID, Complete: complete, Database: s.database}
	for _, id := range sets.List(ids.Insert(s.local.ID)) {
		member := protocol.EtcdMember{ID: id, Connection: protocol.Disconnected}
		if id == s.local.ID {
			member = s.local
		} else if s.active[id] > 0 {
			member.Connection = protocol.Connected
		}
		cluster.Members = append(cluster.Members, member)
	}
	return cluster
}
