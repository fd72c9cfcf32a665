// Package agent is the node agent of a virtual IP pool or static pod. It supervises keepalived, serves the addresses of
// Services, checks its node's health, and tells the controller which addresses the node serves. A failover needs no API
// server.
//
// The loop in agent.go makes a pass whenever an input changes, and at least twice a second:
//
//  1. Observe. Goroutines deliver the config (sources.go), the result of the health check (health.go) and the
//     kernel's addresses (addresses.go). A bad config is refused, and the last good one stays in force.
//  2. Decide. Pure functions turn the config and the node's subnets into VRRP instances (plan.go), and into the
//     Services of each network (plan_services.go). A new instance waits until the agent has listened for other routers
//     that use its ID (conflicts.go), and has found that nothing else has its address (duplicates.go).
//  3. Apply. keepalived is told the node's health, and is started, reloaded or stopped (keepalived.go). Package layer2
//     is given the Services, and the addresses to check (segments.go). Package connections is told which addresses the
//     node serves (connections.go).
//  4. Report. If the node's state has changed (report.go), it is written to the pool's reports ConfigMap (sources.go).
//
// keepalived elects a node for each of its addresses, and adds the address there. Outside the loop, addresses.go gives
// it a short lifetime and keeps renewing that, so that the kernel removes it if the agent is killed.
//
// In an upgrade a new agent starts beside the old one, and takes the node over from it (handover.go).
//
// A static pod has no token. So the agent of a pool with spec.staticPod serves nothing, and instead passes messages
// between the controller and the static pod on its node (reporter.go, staticpod.go).
package agent
