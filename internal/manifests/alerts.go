package manifests

import (
	"encoding/json"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/bindata"
)

const alertsAsset = "install/alerts.yaml"

// WriteAlerts writes a Prometheus rule file, or the same rules as a PrometheusRule.
func WriteAlerts(out io.Writer, asResource bool) error {
	data, err := bindata.FS.ReadFile(alertsAsset)
	if asResource {
		data, err = yaml.Marshal(struct {
			metav1.TypeMeta `json:",inline"`
			Metadata        metav1.ObjectMeta `json:"metadata"`
			Spec            *json.RawMessage  `json:"spec"`
		}{metav1.TypeMeta{APIVersion: "monitoring.coreos.com/v1", Kind: "PrometheusRule"}, meta(Namespace, name), bindata.MustDecode[json.RawMessage](alertsAsset)})
	}
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}
