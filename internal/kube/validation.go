package kube

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// RequireFields returns an error for each name that is not present, in order.
func RequireFields(path *field.Path, present map[string]bool) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(present)) {
		if !present[name] {
			errs = append(errs, field.Required(path.Child(name), ""))
		}
	}
	return errs
}

// RequireOneOf returns an error unless the value is among the choices.
func RequireOneOf[T ~string](path *field.Path, value T, choices ...T) field.ErrorList {
	if slices.Contains(choices, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, choices)}
}

// RequireNonNegative returns an error if the duration is below zero.
func RequireNonNegative(path *field.Path, duration time.Duration) field.ErrorList {
	if duration >= 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, duration.String(), "must not be negative")}
}

// RequireDNSLabel returns an error unless the value could name a namespace.
func RequireDNSLabel(path *field.Path, value string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	return Invalid(path, value, validation.IsDNS1123Label(value))
}

// Invalid returns an error for each problem that one of apimachinery's checks has found in the value.
func Invalid[T string | int32](path *field.Path, value T, problems []string) field.ErrorList {
	return Map(problems, func(problem string) *field.Error { return field.Invalid(path, value, problem) })
}
