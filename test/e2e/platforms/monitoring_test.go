//go:build full

package platforms

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const prometheusPod = `
apiVersion: v1
kind: Pod
metadata: {name: prometheus, namespace: monitoring}
spec:
  serviceAccountName: prometheus
  terminationGracePeriodSeconds: 1
  volumes: [{name: config, configMap: {name: prometheus}}]
  containers:
  - name: prometheus
    image: ` + prometheusImage + `
    command: [prometheus, --config.file=/etc/prometheus/config.yaml, --storage.tsdb.path=/tmp/data]
    volumeMounts: [{name: config, mountPath: /etc/prometheus}]
    readinessProbe: {httpGet: {port: 9090, path: /-/ready}, periodSeconds: 1}
`

func TestPrometheus(t *testing.T) {
	const address = kubeadm.Front4 + "100"
	r := newReaderWithInstall(t)
	pool := r.Pool(t, cluster.OperatorNamespace, "front")
	pool.Set([]string{address})
	pool.AwaitCondition(v1alpha1.PoolReady, yes)
	query := startPrometheus(r)
	firing := func() ([]map[string]string, error) { return query(`ALERTS{alertstate="firing"}`) }
	cluster.Eventually(t, func() error {
		up, err := query(`up{job="planeguard"} == 1`)
		held, heldErr := query(`planeguard_vip_address_held == 1`)
		// The static pod's address is reported unasked.
		addresses := slices.Sorted(slices.Values(kube.Map(held, func(series map[string]string) string { return series["address"] })))
		isRight := len(up) == 2 && slices.Equal(addresses, []string{kubeadm.Endpoint, address})
		return errors.Join(err, heldErr, cluster.Expect(isRight, "it scrapes %v, and finds %v", up, held))
	})
	alerts, err := firing()
	r.must(err)
	require.Empty(t, alerts)

	// Cut off from the others, each node takes the address. The alert takes two minutes, in which the rest is tested.
	for _, node := range lab.Nodes {
		r.must(node.SetFrontLink(t.Context(), false))
	}
	requireEveryPanelHasData(r, query)
	requirePodMonitorsTokenWorks(r)
	r.must(cluster.Poll(t.Context(), 2*time.Minute+cluster.Patience, func() error {
		alerts, err = firing()
		return errors.Join(err, cluster.Expect(len(alerts) > 0, "no alert fires"))
	}))
	require.Len(t, alerts, 1)
	require.Subset(t, alerts[0], map[string]string{"alertname": "PlaneGuardAddressConflict", "pool": pool.Namespace + "/" + pool.Name})
	out, _ := r.try(r.recipe("monitoring: Answer an alert")) // Its exit code tells of the fault too.
	require.Contains(t, out, address)
	require.Contains(t, r.follow("monitoring: PlaneGuardNoLeader"), "planeguard version")

	for _, node := range lab.Nodes {
		r.must(node.SetFrontLink(t.Context(), true))
	}
	cluster.Eventually(t, func() error {
		alerts, err = firing()
		return errors.Join(err, cluster.Expect(len(alerts) == 0, "these still fire: %v", alerts))
	})
}

// queryFunc returns the labels of each series in the answer.
type queryFunc func(expression string) ([]map[string]string, error)

// startPrometheus runs it in a pod, with the manual's job and alerts.
func startPrometheus(r reader) queryFunc {
	r.shell("kubectl create namespace monitoring; kubectl -n monitoring create serviceaccount prometheus")
	r.t.Cleanup(func() {
		_, err := r.Kubectl(context.Background(), "delete", "namespace/monitoring", "clusterrolebinding/prometheus-planeguard")
		r.must(err)
	})
	r.follow("monitoring: Scrape the operator")
	r.follow("monitoring: Load the alerts")
	config := r.recipe("monitoring: Scrape the operator", 1) + "rule_files: [planeguard-rules.yaml]\nglobal: {evaluation_interval: 5s}\n"
	r.must(os.WriteFile(r.file("config.yaml"), []byte(config), 0o600))
	r.shell("kubectl -n monitoring create configmap prometheus --from-file=config.yaml --from-file=planeguard-rules.yaml")
	r.must(r.Apply(r.t.Context(), prometheusPod))
	r.Run("wait", "-n", "monitoring", "pod/prometheus", "--for=condition=Ready", "--timeout=2m")
	server := "http://" + r.Run("get", "-n", "monitoring", "pod/prometheus", "-o", "jsonpath={.status.podIP}") + ":9090"

	return func(expression string) (series []map[string]string, _ error) {
		response, err := get(r.t.Context(), server+"/api/v1/query?query="+url.QueryEscape(expression), "")
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		var answer struct {
			Error string
			Data  struct {
				Result []struct{ Metric map[string]string }
			}
		}
		err = json.NewDecoder(response.Body).Decode(&answer)
		for _, result := range answer.Data.Result {
			series = append(series, result.Metric)
		}
		return series, errors.Join(err, cluster.Expect(answer.Error == "", "%s: %s", expression, answer.Error))
	}
}

func get(ctx context.Context, url, token string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	return (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(request) //nolint:gosec // Self-signed.
}

func requireEveryPanelHasData(r reader, query queryFunc) {
	r.follow("services: Give a Service an address")
	defer r.Run("delete", "service", "web")
	guest := r.Guest(r.t, "default", "guest")
	guest.Set(guest.SecretRef())
	r.RequireMaintenance(r.Maintenance(planeguard), 0, "begin m2 --timeout 2m")

	r.follow("monitoring: Import the dashboard")
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	data, err := os.ReadFile(r.file("planeguard-dashboard.json"))
	r.must(errors.Join(err, json.Unmarshal(data, &dashboard)))
	require.NotEmpty(r.t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.NotEmpty(r.t, panel.Targets, panel.Title)
		for _, target := range panel.Targets {
			cluster.Eventually(r.t, func() error {
				series, err := query(target.Expr)
				if err != nil || len(series) == 0 {
					return errors.Join(err, fmt.Errorf("%s: %s has no data", panel.Title, target.Expr))
				}
				legend := target.LegendFormat
				for label, value := range series[0] {
					legend = strings.ReplaceAll(legend, "{{"+label+"}}", value)
				}
				return cluster.Expect(!strings.Contains(legend, "{{"), "%s: the series lacks a label of %q", panel.Title, legend)
			})
		}
	}
	r.RequireMaintenance(r.Maintenance(planeguard), 0, "end m2 --timeout 2m")
}

func requirePodMonitorsTokenWorks(r reader) {
	documents := strings.Split(r.shell("planeguard manifests pod-monitor"), "---\n")
	r.must(r.Apply(r.t.Context(), strings.Join(documents[:len(documents)-1], "---\n"))) // The last is the PodMonitor.
	leader, err := r.Leader(r.t.Context())
	r.must(err)
	cluster.Eventually(r.t, func() error {
		token, err := base64.StdEncoding.DecodeString(r.Run("get", "secret", "planeguard-metrics", "-n", leader.Namespace, "-o", "jsonpath={.data.token}"))
		r.must(err)
		response, err := get(r.t.Context(), "https://"+leader.Status.PodIP+":8443/metrics", string(token))
		if err != nil {
			return err
		}
		return errors.Join(response.Body.Close(), cluster.Expect(response.StatusCode == http.StatusOK, "the operator answers %s", response.Status))
	})
}
