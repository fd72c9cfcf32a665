package agent

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// maxMetricsBytes is ten times what etcd serves with --metrics=extensive.
const maxMetricsBytes = 8 << 20

const (
	idMetric      = "etcd_server_id"
	leaderMetric  = "etcd_server_is_leader"
	learnerMetric = "etcd_server_is_learner"
	// knownMetric is 1 for each member, learners included, and 0 for a removed one. etcd has it from 3.6.
	knownMetric = "etcd_network_known_peers"
	// activeMetric is 1 for each other member that is connected.
	activeMetric = "etcd_network_active_peers"
)

var wantedMetrics = []string{idMetric, leaderMetric, learnerMetric, knownMetric, activeMetric}

// etcdMetrics reads etcd at a URL that needs no credentials.
func (t localTransports) etcdMetrics(url string) etcdSource {
	url = strings.TrimSuffix(url, "/")
	// Both paths need a quorum, whatever the probe of etcd's own pod asks. Neither fails for NOSPACE, whose repair
	// must not be blocked. etcd has the first from 3.5.11.
	var isOld atomic.Bool
	health := func(ctx context.Context) (result probe.Result) {
		if !isOld.Load() {
			result = probe.HTTPGet(ctx, t.anonymous, url+"/readyz", checkTimeout)
		}
		if isOld.Load() || result.StatusCode == http.StatusNotFound {
			isOld.Store(true)
			result = probe.HTTPGet(ctx, t.anonymous, url+"/health?exclude=NOSPACE", checkTimeout)
		}
		if result.StatusCode == http.StatusServiceUnavailable {
			result.Failure = "is not ready: it has no quorum, is a learner, or has a CORRUPT alarm"
		}
		return result
	}
	read := func(ctx context.Context) (cluster *protocol.EtcdCluster, _ probe.Result) {
		err := t.get(ctx, url+"/metrics", func(body io.Reader) (err error) {
			cluster, err = parseMetrics(body)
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
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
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

func parseMetrics(body io.Reader) (*protocol.EtcdCluster, error) {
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
		return nil, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(&wanted)
	// positive returns the label's value in each series of the metric that is above zero.
	positive := func(metric, label string) (values []string) {
		for _, series := range families[metric].GetMetric() {
			pair := kube.Find(series.GetLabel(), func(pair *dto.LabelPair) bool { return pair.GetName() == label })
			if series.GetUntyped().GetValue() > 0 {
				values = append(values, pair.GetValue())
			}
		}
		return values
	}
	ids := positive(idMetric, "server_id")
	if err != nil || len(ids) != 1 {
		return nil, probe.Error("does not serve etcd's metrics")
	}
	members := map[string]protocol.EtcdMember{}
	for _, id := range positive(knownMetric, "Remote") {
		members[id] = protocol.EtcdMember{ID: id, Connection: protocol.Disconnected}
	}
	cluster := &protocol.EtcdCluster{LocalID: ids[0], Complete: len(members) > 0}
	for _, id := range positive(activeMetric, "Remote") {
		if _, known := members[id]; known || !cluster.Complete {
			members[id] = protocol.EtcdMember{ID: id, Connection: protocol.Connected}
		}
	}
	members[cluster.LocalID] = protocol.EtcdMember{
		ID: cluster.LocalID, Leader: positive(leaderMetric, "") != nil, Learner: positive(learnerMetric, "") != nil,
	}
	for _, id := range slices.Sorted(maps.Keys(members)) {
		cluster.Members = append(cluster.Members, members[id])
	}
	return cluster, nil
}
