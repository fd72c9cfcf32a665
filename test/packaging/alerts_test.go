package packaging

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/test/internal/repo"
)

func TestAlerts(t *testing.T) {
	dir, planeguard := t.TempDir(), repo.Path("bin", "planeguard")
	rules := run(t, dir, planeguard, "manifests", "alerts")
	cases, err := os.ReadFile("testdata/alerts.yaml")
	require.NoError(t, err)
	write(t, filepath.Join(dir, "rules.yaml"), rules)
	write(t, filepath.Join(dir, "cases.yaml"), string(cases))
	run(t, dir, "promtool", "check", "rules", "rules.yaml")
	run(t, dir, "promtool", "test", "rules", "cases.yaml")

	runbook, err := os.ReadFile(repo.Path("docs", "monitoring.md"))
	require.NoError(t, err)
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		require.Contains(t, string(cases), "alertname: "+alert[1])
		require.Contains(t, string(runbook), "### "+alert[1]+"\n")
	}

	plain, err := yaml.YAMLToJSON([]byte(rules))
	require.NoError(t, err)
	resource, err := yaml.YAMLToJSON([]byte(run(t, dir, planeguard, "manifests", "alerts", "--prometheus-rule")))
	require.NoError(t, err)
	require.True(t, strings.HasSuffix(string(resource), `"spec":`+string(plain)+"}"), string(resource))
}
