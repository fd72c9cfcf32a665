// Package required names the dependencies that a controller was not given.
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
