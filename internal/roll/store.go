package roll

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// ConfigMapName is that of the one ConfigMap, in the operator's namespace, that has each roll as JSON under its
	// name. The name is fixed so that a role can allow this ConfigMap and no other.
	ConfigMapName = "planeguard-rolls"
	// keptFinished keeps the ConfigMap well below its limit.
	keptFinished = 200
)

// ErrChanged means that another process has written the roll since this one read it.
var ErrChanged = errors.New("another process is running this roll; planeguard status shows how far it has come")

var steps = []Step{Pending, Draining, Running, Failed, Returning, Done}

// Store reads and writes one roll. Every call can be repeated.
type Store struct {
	ConfigMaps      coreclient.ConfigMapsGetter
	Namespace, Name string
	// known is the text that was last read or written.
	known string
}

// Unfinished returns every roll that has work left, by name.
func Unfinished(ctx context.Context, configMaps coreclient.ConfigMapInterface) (rolls []Roll, _ error) {
	stored, err := kube.Get(ctx, configMaps.Get, ConfigMapName)
	if stored == nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Data)) {
		r, unreadable := decode(name, stored.Data[name])
		if err = errors.Join(err, unreadable); unreadable == nil && !r.IsFinished() {
			rolls = append(rolls, r)
		}
	}
	return rolls, err
}

// ErrUnreadable means that the stored text is no roll.
var ErrUnreadable = errors.New("cannot be read")

func decode(name, text string) (Roll, error) {
	r := Roll{}
	err := json.Unmarshal([]byte(text), &r)
	if err == nil && slices.ContainsFunc(r.Members, func(m Member) bool { return !slices.Contains(steps, m.Step) }) {
		err = fmt.Errorf("a member has none of the steps %v", steps)
	}
	if err != nil {
		return Roll{Name: name}, fmt.Errorf("roll %s in ConfigMap %s %w (%w); mend it, or remove it with --forget",
			name, ConfigMapName, ErrUnreadable, err)
	}
	r.Name = name
	return r, nil
}

// Load returns the roll, which has no members if it has never been saved.
func (s *Store) Load(ctx context.Context) (Roll, error) {
	stored, err := kube.Get(ctx, s.ConfigMaps.ConfigMaps(s.Namespace).Get, ConfigMapName)
	if stored == nil || stored.Data[s.Name] == "" {
		return Roll{Name: s.Name}, err
	}
	s.known = stored.Data[s.Name]
	return decode(s.Name, s.known)
}

// Save returns [ErrChanged] unless the roll is stored as this Store last saw it.
func (s *Store) Save(ctx context.Context, r Roll) error { return s.write(ctx, kube.JSON(r)) }

// Delete is as careful as Save.
func (s *Store) Delete(ctx context.Context) error { return s.write(ctx, "") }

func (s *Store) write(ctx context.Context, text string) error {
	configMaps := s.ConfigMaps.ConfigMaps(s.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := kube.Get(ctx, configMaps.Get, ConfigMapName)
		if stored == nil && err == nil { // A role can limit a creation to one name only if it is an apply.
			empty := applycorev1.ConfigMap(ConfigMapName, s.Namespace)
			stored, err = configMaps.Apply(ctx, empty, metav1.ApplyOptions{FieldManager: "planeguard"})
		}
		switch {
		case err != nil:
			return err
		case stored.Data[s.Name] == text: // The answer to an earlier attempt was lost.
			return nil
		case stored.Data[s.Name] != s.known:
			return ErrChanged
		}
		_, err = configMaps.Update(ctx, withRoll(stored, s.Name, text), metav1.UpdateOptions{})
		return err
	})
	if err == nil {
		s.known = text
	}
	return err
}

// withRoll also drops the finished rolls but for the latest.
func withRoll(stored *corev1.ConfigMap, name, text string) *corev1.ConfigMap {
	changed := stored.DeepCopy()
	changed.Data = map[string]string{}
	maps.Copy(changed.Data, stored.Data)
	if changed.Data[name] = text; text == "" {
		delete(changed.Data, name)
	}
	var finished []Roll
	for name, text := range changed.Data {
		if r, err := decode(name, text); err == nil && r.IsFinished() {
			finished = append(finished, r)
		}
	}
	slices.SortFunc(finished, func(a, b Roll) int { return b.changedAt().Compare(a.changedAt().Time) })
	for _, old := range finished[min(len(finished), keptFinished):] {
		delete(changed.Data, old.Name)
	}
	return changed
}
