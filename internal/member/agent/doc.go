// Package agent is the member agent, which runs on the host network of each of a guard's members.
//
// It takes its config from the controller (api.go), and checks the operands of its own node over and over
// (monitor.go, local.go, credentials.go). It asks etcd for its members, leader and alarms, at the metrics port
// (etcd_metrics.go) or with a client certificate (etcd_client.go). What it finds goes two ways:
//
//   - To the kubelet, which probes the guard pod at /healthz (server.go). That needs no API server.
//   - To the controller, as a report that is written whenever it changes (report.go). That needs only one API server
//     that works, on any member.
//
// It also serves the API server of its node a webhook for the guards' evictions (webhook.go, eviction.go,
// certificates.go). For each one it has every other member checked there and then (members.go, pings.go).
// On request it serves FleetLock, by which the node's update agent takes the maintenance lock (fleetlock.go).
package agent
