package packaging

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/repo"
)

func TestGoInstallFromAGitURL(t *testing.T) {
	const module, tag = "github.com/planeguard/planeguard", "v0.42.0"
	source, elsewhere := export(t), t.TempDir()
	run(t, source, "git", "init", "--quiet")
	run(t, source, "git", "add", ".")
	run(t, source, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false", "commit", "--quiet", "--message=test")
	run(t, source, "git", "-c", "tag.gpgSign=false", "tag", tag)

	// A module cache of its own, so that the made-up version never reaches the real one, which serves as the proxy.
	run(t, repo.Path(), "go", "mod", "download")
	run(t, repo.Path(), "go", "mod", "graph") // It fetches every go.mod that a version could be chosen from.
	goEnv := func(name string) string { return strings.TrimSpace(run(t, repo.Path(), "go", "env", name)) }
	for name, value := range map[string]string{
		"GOPROXY": "file://" + goEnv("GOMODCACHE") + "/cache/download", "GOMODCACHE": t.TempDir(), "GOFLAGS": goEnv("GOFLAGS") + " -modcacherw",
		"GONOPROXY": module, "GOSUMDB": "off", "GOBIN": elsewhere, "GIT_ALLOW_PROTOCOL": "file",
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + source + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
	} {
		t.Setenv(name, value)
	}
	run(t, elsewhere, "go", "install", module+"/cmd/planeguard@"+tag)
	require.NoError(t, os.RemoveAll(source))

	installed := filepath.Join(elsewhere, "planeguard")
	require.Equal(t, "planeguard "+tag+"\n", run(t, elsewhere, installed, "version"))
	committed, err := os.ReadFile(repo.Path("deploy", "base", "planeguard.yaml"))
	require.NoError(t, err)
	require.Equal(t, string(committed), run(t, elsewhere, installed, "manifests", "--image", "planeguard"))
}
