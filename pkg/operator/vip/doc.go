// Package vip serves VirtualIPPools: addresses that move to another node when their holder fails.
//
// For each pool the controller keeps a DaemonSet of agents, which run keepalived, and their config. It gives each
// address a router ID, a preferred node and a standby, and reports who really holds it. Failover is the agents'
// business alone, and needs neither the controller nor the API server.
//
// A pool's status is the only record: it has the last spec that was accepted, and everything else is made from it.
// Run one controller per cluster, since addresses and router IDs are unique across all pools.
package vip
