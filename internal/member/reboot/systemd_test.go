package reboot

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyARebootIsTakenForOne(t *testing.T) {
	for jobs, want := range map[string]bool{
		"412 reboot.target start waiting\n413 planeguard-reboot.service stop running\n": true,
		"  9 kexec.target                start waiting\n":                               true,
		"9 soft-reboot.target start waiting\n":                                          true,
		"9 poweroff.target start waiting\n10 reboot.target stop waiting\n":              false,
		"9 planeguard-reboot.service restart running\n":                                 false,
		"9 before-reboot.target start waiting\n":                                        false,
		"":                                                                              false,
	} {
		s := systemd{run: func(context.Context, string, ...string) (string, error) { return jobs, nil }}
		isRebooting, err := s.isRebooting(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, isRebooting, jobs)
	}
}

func TestContainersAreOrderedOnlyWhereSystemdWouldStopThem(t *testing.T) {
	const scopes = "Id=cri-containerd-1.scope\nConflicts=\nBefore=\n\nId=crio-2.scope\nConflicts=shutdown.target\nBefore=shutdown.target"
	reloads, isObeyed := 0, false
	s := systemd{unitFolder: t.TempDir(), run: func(_ context.Context, program string, args ...string) (string, error) {
		switch {
		case program != "systemctl":
			return "", errors.New("there is no logind")
		case args[0] == "daemon-reload":
			reloads++
		case reloads > 0 && isObeyed:
			return scopes + " planeguard-reboot.service\n", nil
		}
		return scopes + "\n", nil
	}}
	require.Contains(t, s.prepare(t.Context()), "crio-*.scope lack Before=")
	require.Contains(t, s.prepare(t.Context()), "crio-*.scope lack Before=")
	isObeyed = true
	require.Empty(t, s.prepare(t.Context()))
	require.Equal(t, 1, reloads)
	dropIns, err := filepath.Glob(filepath.Join(s.unitFolder, "*", "*"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(s.unitFolder, "crio-.scope.d", "planeguard.conf")}, dropIns)
	text, err := os.ReadFile(dropIns[0])
	require.NoError(t, err)
	require.Equal(t, "[Unit]\nBefore=planeguard-reboot.service\n", string(text))
}
