package reboot

import (
	"context"
	"errors"
	"fmt"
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
	const units = `Id=kubepods.slice
Conflicts=

Id=kubelet.slice
Conflicts=shutdown.target

Id=cri-containerd-1.scope
Slice=kubepods-burstable.slice
Before=

Id=docker-2.scope
Slice=kubelet-kubepods.slice
Before=%[1]s

Id=crio-3.scope
Conflicts=shutdown.target
Before=shutdown.target %[1]s
`
	reloads, before := 0, ""
	s := systemd{unitFolder: t.TempDir(), run: func(_ context.Context, program string, args ...string) (string, error) {
		if program != "systemctl" {
			return "", errors.New("there is no logind")
		} else if args[0] == "daemon-reload" {
			reloads++
		}
		return fmt.Sprintf(units, before), nil
	}}
	require.Contains(t, s.prepare(t.Context()), "crio-*.scope lack Before=")
	require.Contains(t, s.prepare(t.Context()), "crio-*.scope lack Before=")
	before = "planeguard-reboot.service"
	require.Empty(t, s.prepare(t.Context()))
	require.Equal(t, 2, reloads)

	written := map[string]string{}
	dropIns, err := filepath.Glob(filepath.Join(s.unitFolder, "*", "planeguard.conf"))
	require.NoError(t, err)
	for _, dropIn := range dropIns {
		text, err := os.ReadFile(dropIn)
		require.NoError(t, err)
		written[filepath.Base(filepath.Dir(dropIn))] = string(text)
	}
	const ordered, leftRunning = "[Unit]\nBefore=planeguard-reboot.service\n", "[Unit]\nDefaultDependencies=no\n"
	require.Equal(t, map[string]string{
		"crio-.scope.d": ordered, "docker-.scope.d": ordered, "kubepods.slice.d": leftRunning, "kubepods-.slice.d": leftRunning,
	}, written)
}
