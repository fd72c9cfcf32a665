package kube

import "sync"

// InParallel returns the result for each of the keys.
func InParallel[K comparable, V any](keys []K, work func(K) V) map[K]V {
	var results SyncMap[K, V]
	var running sync.WaitGroup
	for _, key := range keys {
		running.Go(func() { results.Store(key, work(key)) })
	}
	running.Wait()
	return results.Clone()
}
