// Package controller contains what all of planeguard's controllers share. Each is a [Loop], woken by [Triggers], whose
// sync observes caches and the [Management] state, decides in a pure function with [Timers] as its memory, applies the
// result, and reports it through package conditions.
package controller
