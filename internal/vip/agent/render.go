package agent

import (
	"strings"
	"text/template"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

var keepalivedConfig = template.Must(template.ParseFS(bindata.FS, "vip/keepalived.conf.tmpl"))

func render(instances []instance, dir runDir) (string, error) {
	var text strings.Builder
	err := keepalivedConfig.Execute(&text, struct {
		States, Health string
		HealthPenalty  int
		Instances      []instance
	}{States: dir.states(), Health: dir.health(), HealthPenalty: protocol.HealthPenalty, Instances: instances})
	return text.String(), err
}
