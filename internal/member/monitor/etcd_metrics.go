package monitor

import (
	"bufio"
	"bytes"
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

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// maxMetricsBytes is ten times what etcd serves with --metrics=extensive.
const maxMetricsBytes = 8 << 20

const (
	idMetric        = "etcd_server_id"
	startMetric     = "process_start_time_seconds"
	hasLeaderMetric = "etcd_server_has_leader"
	leaderMetric    = "etcd_server_is_leader"
	learnerMetric   = "etcd_server_is_learner"
	committedMetric = "etcd_server_proposals_committed_total"
	appliedMetric   = "etcd_server_proposals_applied_total"
	// knownMetric is 1 for each member, learners included, and 0 for a removed one. etcd has it from 3.6.
	knownMetric = "etcd_network_known_peers"
	// activeMetric is 1 for each other member that is connected. It can stay so for one that has been removed.
	activeMetric = "etcd_network_active_peers"
	// probesMetric rises for each other member, up or down, until that is removed.
	probesMetric = "etcd_network_peer_round_trip_time_seconds_count"
	// failuresMetric rises on the leader with each heartbeat that it cannot deliver.
	failuresMetric = "etcd_network_peer_sent_failures_total"
)

var wantedMetrics = []string{
	idMetric, startMetric, hasLeaderMetric, leaderMetric, learnerMetric, committedMetric, appliedMetric,
	knownMetric, activeMetric, probesMetric, failuresMetric,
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
}

// etcdMetrics reads etcd at a URL that needs no credentials.
func (t localTransports) etcdMetrics(url string) etcdSource {
	url = strings.TrimSuffix(url, "/")
	// Both paths need a quorum, whatever the probe of etcd's own pod asks. Neither fails for NOSPACE, whose repair
	// must not be blocked. etcd has the first from 3.5.11.
	var isOld atomic.Bool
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
		}
		return result
	}
	history := cmp.Or(t.etcdPeers, &peerHistory{})
	read := func(ctx context.Context) (cluster *protocol.EtcdCluster, _ probe.Result) {
		err := t.get(ctx, url+"/metrics", func(body io.Reader) error {
			sample, err := parseMetrics(body)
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
				cluster.Alarms = alarmsIn(health.Reason)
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

// alarmsIn returns the alarms that etcd names in a text.
func alarmsIn(text string) []string {
	return kube.Filter([]string{"CORRUPT", "NOSPACE"}, func(name string) bool { return strings.Contains(text, name) })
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
	return read(io.LimitReader(response.Body, maxMetricsBytes))
}

func parseMetrics(body io.Reader) (etcdSample, error) {
	// Parsing all two thousand lines would cost more than everything else that the agent does.
	var wanted bytes.Buffer
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		line := lines.Bytes()
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.Contains(wantedMetrics, string(line[:end])) {
			wanted.Write(line)
			wanted.WriteByte('\n')
		}
	}
	if err := lines.Err(); err != nil {
		return etcdSample{}, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(&wanted)
	// positive returns the series of the metric that are above zero, by the label's value.
	positive := func(metric, label string) map[string]float64 {
		values := map[string]float64{}
		for _, series := range families[metric].GetMetric() {
			pair := kube.Find(series.GetLabel(), func(pair *dto.LabelPair) bool { return pair.GetName() == label })
			if value := series.GetUntyped().GetValue(); value > 0 {
				values[pair.GetValue()] = value
			}
		}
		return values
	}
	value := func(metric string) float64 { return positive(metric, "")[""] }
	ids := slices.Collect(maps.Keys(positive(idMetric, "server_id")))
	if err != nil || len(ids) != 1 {
		return etcdSample{}, probe.Error("does not serve etcd's metrics")
	}
	return etcdSample{
		local:    protocol.EtcdMember{ID: ids[0], Leader: value(leaderMetric) > 0, Learner: value(learnerMetric) > 0},
		started:  time.Unix(0, int64(value(startMetric)*float64(time.Second))),
		caughtUp: value(hasLeaderMetric) > 0 && value(appliedMetric) >= max(value(committedMetric), 1),
		known:    positive(knownMetric, "Remote"), active: positive(activeMetric, "Remote"),
		probes: positive(probesMetric, "To"), failures: positive(failuresMetric, "To"),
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
	cluster := &protocol.EtcdCluster{LocalID: s.local.ID, Complete: complete}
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
