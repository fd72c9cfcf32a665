// Package etcd talks to etcd's members at their client ports, for the member agent and for planeguard etcd.
//
// It uses etcd's gRPC stubs and not its client, since each call needs one exact member and no retry. client.go
// connects to one member, cluster.go reads them all, metrics.go reads what only the metrics tell, and installers.go
// knows where each installer keeps a certificate. Package care changes things.
package etcd
