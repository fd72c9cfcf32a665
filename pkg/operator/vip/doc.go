// Package vip serves VirtualIPPools: addresses that move to another node when the node that serves them fails.
//
// For each pool the controller keeps a DaemonSet of agents, which run keepalived, and their config. Failover is up to
// the agents alone, and needs neither the controller nor the API server. The statuses of the pools and Services are
// the only record: a pool's has the last spec that was accepted, and everything else is made from it. Run one
// controller per cluster, since addresses and router IDs are unique across all pools.
//
// One sync (controller.go) has four steps. Apart from the allocation, it skips a pool for which nothing has changed.
//
//  1. Observe. snapshot.go reads the caches, and pause.go whether Cluster API has paused a pool.
//  2. Decide, with pure functions. allocate.go checks each spec (spec.go) and gives out addresses and router IDs.
//     services.go gives Services theirs. Then plan.go takes one pool: its nodes (members.go), who serves each address
//     now (holders.go) and who should (spread.go, plan_services.go), its objects (render.go), and what is wrong with it
//     (findings.go). A pool that only reports on a static pod differs as staticpod.go says, one with the API's
//     address as cordons.go does, and a tenant's as tenants.go does.
//  3. Apply. apply.go records the decisions in the pool's status, and then writes the objects.
//  4. Report. status.go sets the pool's conditions, and sums up all pools in the operator's.
package vip
