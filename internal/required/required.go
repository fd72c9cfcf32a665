// Package required names what is missing from a controller's dependencies, or is not among a setting's choices.
package required

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Fields returns an error for each name that is not present, in order.
func Fields(path *field.Path, present map[string]bool) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(present)) {
		if !present[name] {
			errs = append(errs, field.Required(path.Child(name), ""))
		}
	}
	return errs
}

// OneOf returns an error unless the value is among the choices.
func OneOf[T ~string](path *field.Path, value T, choices ...T) field.ErrorList {
	if slices.Contains(choices, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, choices)}
}
