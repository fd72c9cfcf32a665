package packaging

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/repo"
)

// A machine that is not Debian has no apt, and names a mirror. This one serves what apt has fetched.
func TestKeepalivedComesFromAnyMirrorOnlyWithItsChecksum(t *testing.T) {
	script := repo.Path("hack", "debian.sh")
	fetched := strings.TrimSpace(run(t, repo.Path(), script, "fetch", runtime.GOARCH))
	var tampers atomic.Bool
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := strings.Cut(path.Base(r.URL.Path), "_")
		if tampers.Load() {
			name = "zlib1g"
		}
		files, _ := filepath.Glob(filepath.Join(fetched, name+"_*.deb")) // The names are plain.
		http.ServeFile(w, r, files[0])
	}))
	defer mirror.Close()
	t.Setenv("DEBIAN_MIRROR", mirror.URL+"/debian/")
	t.Setenv("PLANEGUARD_CACHE", t.TempDir())

	tampers.Store(true)
	out, err := exec.CommandContext(t.Context(), script, "fetch", runtime.GOARCH).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "does not have its pinned checksum")

	tampers.Store(false)
	want, err := os.ReadDir(fetched)
	require.NoError(t, err)
	got, err := os.ReadDir(strings.TrimSpace(run(t, repo.Path(), script, "fetch", runtime.GOARCH)))
	require.NoError(t, err)
	require.Len(t, got, len(want))
}
