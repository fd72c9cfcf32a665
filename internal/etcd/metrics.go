package etcd

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// IDMetric has the member's ID in its label server_id.
	IDMetric = "etcd_server_id"
	// ActivePeersMetric is 1 for each other member that is connected. It can stay so for one that has been removed.
	ActivePeersMetric = "etcd_network_active_peers"
	// QuotaMetric is the only place where etcd 3.5 tells its quota.
	QuotaMetric = "etcd_server_quota_backend_bytes"

	// maxMetricsBytes is ten times what etcd serves with --metrics=extensive.
	maxMetricsBytes = 8 << 20
	// quotaLifetime saves reading the metrics over and over for a number that only a restart changes.
	quotaLifetime = time.Minute
)

// Metrics are some of one member's, by name.
type Metrics map[string]*dto.MetricFamily

// ParseMetrics returns IDMetric and the named ones.
func ParseMetrics(body io.Reader, names ...string) (Metrics, error) {
	// Parsing all two thousand lines would cost more than everything else that the agent does.
	var wanted bytes.Buffer
	names = append([]string{IDMetric}, names...)
	lines := bufio.NewScanner(io.LimitReader(body, maxMetricsBytes))
	for lines.Scan() {
		line := lines.Bytes()
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.Contains(names, string(line[:end])) {
			wanted.Write(line)
			wanted.WriteByte('\n')
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	metrics, err := parser.TextToMetricFamilies(&wanted)
	if err != nil || len(Metrics(metrics).Positive(IDMetric, "server_id")) != 1 {
		return nil, probe.Error("does not serve etcd's metrics")
	}
	return metrics, nil
}

// Positive returns the series of the metric that are above zero, by the label's value.
func (m Metrics) Positive(metric, label string) map[string]float64 {
	values := map[string]float64{}
	for _, series := range m[metric].GetMetric() {
		pair := kube.Find(series.GetLabel(), func(pair *dto.LabelPair) bool { return pair.GetName() == label })
		if value := series.GetUntyped().GetValue(); value > 0 {
			values[pair.GetValue()] = value
		}
	}
	return values
}

// Value returns that of a metric with no labels, or zero.
func (m Metrics) Value(metric string) float64 { return m.Positive(metric, "")[""] }

// Metrics reads the named ones at the client port. That of k3s and RKE2 serves none.
func (c *Client) Metrics(ctx context.Context, names ...string) (Metrics, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx, "http/1.1") }
	transport := &http.Transport{DialContext: dial, DialTLSContext: dial, DisableKeepAlives: true}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil {
		return nil, err
	}
	request.URL.Path = "/metrics"
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return ParseMetrics(response.Body, names...)
}

type quotaReading struct {
	bytes int64
	at    time.Time
}

// Database returns the sizes in a status of this member, with its quota if that can be found.
func (c *Client) Database(ctx context.Context, status *etcdserverpb.StatusResponse) protocol.Database {
	database := protocol.Database{Size: status.DbSize, InUse: status.DbSizeInUse, Quota: status.DbSizeQuota}
	if database.Quota > 0 {
		return database
	}
	known := cmp.Or(c.quota.Load(), &quotaReading{})
	if time.Since(known.at) > quotaLifetime {
		metrics, _ := c.Metrics(ctx, QuotaMetric) // The last reading then stands.
		known = &quotaReading{bytes: cmp.Or(int64(metrics.Value(QuotaMetric)), known.bytes), at: time.Now()}
		c.quota.Store(known)
	}
	database.Quota = known.bytes
	return database
}
