package manifests

import (
	"encoding/json"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/bindata"
)

func monitoringCommands() []*cobra.Command {
	var asPrometheusRule bool
	render := func(*cobra.Command) ([]byte, error) { return renderAlerts(asPrometheusRule) }
	alerts := printCommand("alerts", "Print the alerts, as a Prometheus rule file", render)
	alerts.Flags().BoolVar(&asPrometheusRule, "prometheus-rule", false,
		"Print a PrometheusRule for the Prometheus Operator.")
	asset := func(name string) func(*cobra.Command) ([]byte, error) {
		return func(*cobra.Command) ([]byte, error) { return bindata.FS.ReadFile(name) }
	}
	return []*cobra.Command{
		alerts,
		printCommand("pod-monitor", "Print a PodMonitor for the Prometheus Operator, with an account of its own",
			asset("install/pod-monitor.yaml")),
		printCommand("dashboard", "Print the Grafana dashboard, as JSON", asset("install/dashboard.json")),
	}
}

func renderAlerts(asPrometheusRule bool) ([]byte, error) {
	const asset = "install/alerts.yaml"
	if !asPrometheusRule {
		return bindata.FS.ReadFile(asset)
	}
	return yaml.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     *json.RawMessage  `json:"spec"`
	}{
		TypeMeta: metav1.TypeMeta{APIVersion: "monitoring.coreos.com/v1", Kind: "PrometheusRule"},
		Metadata: meta(Namespace, name),
		Spec:     bindata.MustDecode[json.RawMessage](asset),
	})
}
