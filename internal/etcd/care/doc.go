// Package care changes etcd: it saves snapshots (snapshot.go), defragments members (defragment.go), recovers from the
// alarm NOSPACE (space.go, keys.go) and removes stale members (stale.go decides, remove.go acts).
//
// planeguard etcd and the member agent both run this code. It keeps no record of its own: each step follows from what
// etcd says at that moment, so whoever runs it may be killed at any point and start again.
package care
