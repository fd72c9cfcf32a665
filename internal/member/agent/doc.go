// Package agent is the member agent, which runs on the host network of each of a guard's members.
//
// It takes its config from the controller (api.go), and has package monitor check the operands of its own node. What
// that finds goes two ways:
//
//   - To the kubelet, which probes the guard pod at /healthz (server.go). That needs no API server.
//   - To the controller, as a report that is written whenever it changes (report.go). That needs only one API server
//     that works, on any member.
//
// It also serves the API server of its node a webhook for the guards' evictions and deletions (webhook.go,
// eviction.go, deletion.go, certificates.go, selftest.go). For each one it has every member checked there and then
// (members.go, pings.go), and asks internal/guard/admission.
// While its member is drained it asks every second, to put a pod in the way of a repeated drain (drain.go).
// It takes the lock for the systemd unit that makes a bare reboot wait (reboots.go).
// On request it serves FleetLock, by which the node's update agent takes the maintenance lock (fleetlock.go),
// and cares for etcd (care.go).
package agent
