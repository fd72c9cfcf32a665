package manifests

import (
	"encoding/json"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/bindata"
)

const alertsAsset = "install/alerts.yaml"

type prometheusRule struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            *json.RawMessage  `json:"spec"`
}

// WriteAlerts writes a Prometheus rule file, or the same rules as a PrometheusRule.
func WriteAlerts(out io.Writer, asResource bool) error {
	data, err := renderAlerts(asResource)
	if err != nil {
		return err
	}
	_, err = out.Write(data)
	return err
}

func renderAlerts(asResource bool) ([]byte, error) {
	if !asResource {
		return bindata.FS.ReadFile(alertsAsset)
	}
	return yaml.Marshal(prometheusRule{
		TypeMeta: metav1.TypeMeta{APIVersion: "monitoring.coreos.com/v1", Kind: "PrometheusRule"},
		Metadata: meta(Namespace, name),
		Spec:     bindata.MustDecode[json.RawMessage](alertsAsset),
	})
}
