package cli

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/cli/manifests"
)

func printCloudControllerManager(args ...string) (string, error) {
	var out bytes.Buffer
	command := manifests.NewCommand()
	command.SilenceUsage = true
	command.SetOut(&out)
	command.SetErr(io.Discard)
	command.SetArgs(append([]string{"cloud-controller-manager", "--image", "example.com/planeguard:v1", "--"}, args...))
	err := command.Execute()
	return out.String(), err
}

func TestFlagsThatTheCloudControllerManagerWouldRefuse(t *testing.T) {
	for arg, want := range map[string]string{
		"--node-cleanup-confirm-for=90":     `"--node-cleanup-confirm-for" flag: time: missing unit`,
		"--node-cleanup-confirm-for=1ms":    "--node-cleanup-confirm-for: Invalid",
		"--node-cleanup-confirm-for":        "needs an argument",
		"--node-cleanup-dryrun":             "unknown flag: --node-cleanup-dryrun",
		"--node-cleanup-dry-run=":           "--node-cleanup-dry-run",
		"--node-cleanup-max-deletions=0":    "--node-cleanup-max-deletions: must not be zero",
		"--node-cleanup-max-deletions=":     "--node-cleanup-max-deletions: must not be zero or empty",
		"--node-cleanup-concurrency=0x10":   "--node-cleanup-concurrency",
		"--node-cleanup-selector=a=(":       "--node-cleanup-selector",
		"--node-cleanup-selector=":          "--node-cleanup-selector is empty",
		"--node-cleanup-selector= ":         "--node-cleanup-selector is empty", //nolint:gocritic // The space is the input.
		"--bind-address=":                   "--bind-address is empty",
		"--cloud-provider=aws":              "has only hostpod",
		"--cloud-config=":                   "--cloud-config is required",
		"--controllers=cloud-nodes":         `"cloud-nodes" is not in the list of known controllers`,
		"--secure-port=70000":               "--secure-port",
		"--feature-gates=NoSuchGate=true":   "NoSuchGate",
		"--logging-format=xml":              "Unsupported log format",
		"--leader-elect-renew-deadline=10m": "less than --leader-elect-lease-duration",
		"--leader-elect-retry-period=9s":    "1.2 times --leader-elect-retry-period",
		"--tls-min-version=1.3":             "--tls-min-version",
		"--tls-cipher-suites=none":          "--tls-cipher-suites",
		"--help":                            "--help",
		"--version":                         "--version",
		"dry-run":                           `"dry-run" is not a flag`,
		"":                                  `"" is not a flag`,
	} {
		t.Run(arg, func(t *testing.T) {
			out, err := printCloudControllerManager(arg)
			require.ErrorContains(t, err, want)
			require.Empty(t, out)
		})
	}
}

func TestValidFlagsReachTheCloudControllerManagerUnchanged(t *testing.T) {
	args := []string{
		"--node-cleanup-confirm-for", "90s", "--node-cleanup-dry-run", "--node_cleanup_selector=role=worker", "-v=4",
		"--controllers=*,-cloud-node-lifecycle", "--leader-elect=false", "--kube-api-qps=50", "--vmodule=sync=2",
		"--feature-gates=ContextualLogging=true,CloudControllerManagerWebhook=false", "--kubeconfig=/only/in/the/pod",
		"--authorization-always-allow-paths=", "--tls-min-version=VersionTLS13",
	}
	out, err := printCloudControllerManager(args...)
	require.NoError(t, err)
	for _, arg := range args {
		require.Contains(t, out, "- "+arg+"\n")
	}
}
