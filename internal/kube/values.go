package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/lru"
)

// Map returns what convert gives for each item. It is nil if there are none.
func Map[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// Filter returns a new slice with the items that match.
func Filter[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}

// Find returns the first item that matches, or the zero value.
func Find[T any](items []T, matches func(T) bool) (first T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		first = items[i]
	}
	return first
}

// JSON encodes plain data, which cannot fail.
func JSON[T any](value T) string {
	data, err := json.Marshal(value)
	utilruntime.Must(err)
	return string(data)
}

// Digest is a short hash. Objects in clusters carry it, so it must never change.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// memoizedResults is far more than the members of all guards need.
const memoizedResults = 512

// Memoize returns a function that remembers the latest results of a pure one. They are shared, and so read-only.
func Memoize[T any](compute func(string) T) func(string) T {
	results := lru.New(memoizedResults)
	return func(text string) T {
		remembered, _ := results.Get(text)
		result, found := remembered.(T)
		if !found {
			result = compute(text)
			results.Add(text, result)
		}
		return result
	}
}

// TrueFirst compares two booleans for sorting.
func TrueFirst(a, b bool) int {
	if a == b {
		return 0
	} else if a {
		return -1
	}
	return 1
}

// SyncMap is a map for several goroutines. The zero value is empty.
type SyncMap[K comparable, V any] struct{ sync.Map }

// Get returns the value of the key, or the zero value.
func (m *SyncMap[K, V]) Get(key K) V {
	stored, _ := m.Load(key)
	value, _ := stored.(V)
	return value
}

// All visits each key and value.
func (m *SyncMap[K, V]) All(yield func(K, V) bool) {
	m.Range(func(key, value any) bool { return yield(key.(K), value.(V)) })
}

// Clone returns what the map has now.
func (m *SyncMap[K, V]) Clone() map[K]V { return maps.Collect(m.All) }

// References returns a reference to each of the named objects, such as a pod's image pull Secrets.
func References(names []string) []corev1.LocalObjectReference {
	return Map(names, func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} })
}
