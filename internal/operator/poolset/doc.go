// Package poolset keeps a VirtualIPPool for each entry of the PlaneGuard's spec.virtualIPPools, and one for each
// static pod that has none (staticpods.go). One sync (controller.go) has four steps:
//
//  1. Observe reads the PlaneGuard and the pools of the operator's namespace.
//  2. Decide (plan.go) works out which pools to save and which to delete.
//  3. Apply (apply.go) does that, unless the spec has changed meanwhile.
//  4. Report (status.go) lists the pools' addresses and sets PoolsDegraded, on a worker that no pool waits for.
//
// The package also runs the controller that serves every pool in the cluster, whoever made it (vip.go).
package poolset
