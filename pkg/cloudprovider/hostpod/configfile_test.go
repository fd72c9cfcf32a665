package hostpod

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const cleanConfig = "namespace: blue\nkubeconfig: /host\nmatchByName: true\n"

func TestAConfigAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		cleanConfig, "\ufeff" + cleanConfig, strings.ReplaceAll(cleanConfig, "\n", " \r\n\r\n"), "---\n# Blue\n" + cleanConfig,
		`{"Namespace": " blue ", "KUBECONFIG": "/host", "matchbyname": true}`,
	} {
		file, err := readConfig(strings.NewReader(text))
		require.NoError(t, err, text)
		require.Equal(t, configFile{Config: Config{Namespace: "blue", MatchByName: true}, Kubeconfig: "/host"}, file)
	}
}

func TestABadConfigNamesItsField(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty")
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	for want, text := range map[string]string{
		"namespace: Required":           "",
		`namespace: Invalid value: "A"`: "namespace: A",
		`unknown field "namepsace"`:     "namepsace: blue",
		`"namespace" is given twice`:    "namespace: blue\nNamespace: green",
		`"namespace" already set`:       "namespace: blue\nnamespace: green",
		"matchByName":                   "namespace: blue\nmatchByName: sometimes",
		"must be YAML with the fields":  "[Global]\nnamespace = blue",
		"larger than":                   strings.Repeat("#", maxConfigBytes+1),
		"kubeconfig: stat /no/such":     "namespace: blue\nkubeconfig: /no/such",
		"kubeconfig: invalid config":    "namespace: blue\nkubeconfig: " + empty,
	} {
		cloud, err := FromCloudConfig(strings.NewReader(text))
		require.ErrorContains(t, err, want)
		require.Nil(t, cloud)
	}
}
