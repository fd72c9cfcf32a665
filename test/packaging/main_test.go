// Package packaging tests what leaves this repository: the vendored library, go install, the chart and the alert rules.
package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/repo"
)

// run returns the standard output of a program that must succeed.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stderr = dir, &stderr
	out, err := command.Output()
	require.NoError(t, err, "%s\n%s%s", command, out, stderr.String())
	return string(out)
}

// export copies the working tree, without what git ignores.
func export(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for file := range strings.Lines(run(t, repo.Path(), "git", "ls-files", "--cached", "--others", "--exclude-standard")) {
		file = strings.TrimSpace(file)
		data, err := os.ReadFile(repo.Path(file))
		if !os.IsNotExist(err) {
			require.NoError(t, err)
			write(t, filepath.Join(dir, file), string(data))
		}
	}
	return dir
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}
