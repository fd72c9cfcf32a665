package reboot

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

var (
	// podSlices name the kubelet's slices. A dash before the dot stands for every name that begins so.
	podSlices = []string{"kubepods.slice", "kubepods-.slice"}
	// containerScopes name each runtime's containers in the same way.
	containerScopes = []string{"cri-containerd-.scope", "crio-.scope", "docker-.scope"}
)

// keepContainersUp returns nil once a shutdown would stop no container before this unit.
func (s systemd) keepContainersUp(ctx context.Context) error {
	// The kubelet asks for this itself, but systemd heeds that only from its next reload. Until then a shutdown stops
	// the slice, and the containers with it.
	if err := s.addDropIns(ctx, podSlices, "DefaultDependencies=no"); err != nil {
		return err
	}
	early, err := s.findEarlyScopes(ctx)
	if len(early) == 0 {
		return err
	}
	// Only these are ordered, such as CRI-O's, since a container that is ordered cannot start while this unit waits.
	setting := "Before=" + protocol.RebootUnitName
	if err := s.addDropIns(ctx, early, setting); err != nil {
		return err
	} else if early, err = s.findEarlyScopes(ctx); len(early) == 0 {
		return err
	}
	return fmt.Errorf("the units %s lack %s; run systemctl daemon-reload", patternOf(early[0]), setting)
}

func patternOf(units string) string { return strings.Replace(units, "-.", "-*.", 1) }

// addDropIns gives the units a setting until the next boot, and reloads systemd if that is new.
func (s systemd) addDropIns(ctx context.Context, units []string, setting string) error {
	isChanged := false
	for _, unit := range units {
		dropIn := filepath.Join(s.unitFolder, unit+".d", "planeguard.conf")
		if _, err := os.Stat(dropIn); err == nil {
			continue
		} else if err := os.MkdirAll(filepath.Dir(dropIn), 0o755); err != nil { //nolint:gosec // As systemd's own.
			return err
		}
		text := []byte("[Unit]\n" + setting + "\n")
		if err := os.WriteFile(dropIn, text, 0o644); err != nil { //nolint:gosec // systemd warns of less.
			return err
		}
		isChanged = true
	}
	if !isChanged {
		return nil
	}
	_, err := s.run(ctx, "systemctl", "daemon-reload")
	return err
}

// loadedUnit has the words of each property that systemctl has shown.
type loadedUnit map[string][]string

func (u loadedUnit) word(property string) string { return strings.Join(u[property], " ") }

// stopsWith reports whether the other unit is this one, or one of the slices that it is in.
func (u loadedUnit) stopsWith(other loadedUnit) bool {
	slice, isSlice := strings.CutSuffix(other.word("Id"), ".slice")
	own := strings.TrimSuffix(u.word("Slice"), ".slice")
	return other.word("Id") == u.word("Id") || isSlice && strings.HasPrefix(own+"-", slice+"-")
}

// findEarlyScopes returns those of containerScopes of which a shutdown would stop one without waiting for this unit.
func (s systemd) findEarlyScopes(ctx context.Context) ([]string, error) {
	args := []string{"show", "--property=Id,Slice,Conflicts,Before", "*.slice"}
	shown, err := s.run(ctx, "systemctl", append(args, kube.Map(containerScopes, patternOf)...)...)
	var units []loadedUnit
	for block := range strings.SplitSeq(shown, "\n\n") {
		unit := loadedUnit{}
		for line := range strings.Lines(block) {
			name, value, _ := strings.Cut(line, "=")
			unit[name] = strings.Fields(value)
		}
		units = append(units, unit)
	}
	stopped := kube.Filter(units, func(u loadedUnit) bool { return slices.Contains(u["Conflicts"], "shutdown.target") })
	return kube.Filter(containerScopes, func(scopes string) bool {
		return slices.ContainsFunc(units, func(u loadedUnit) bool {
			return strings.HasPrefix(u.word("Id"), strings.TrimSuffix(scopes, ".scope")) &&
				slices.ContainsFunc(stopped, u.stopsWith) && !slices.Contains(u["Before"], protocol.RebootUnitName)
		})
	}), err
}
