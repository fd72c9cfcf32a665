// Package reconcile is the guard's controller. It joins the packages beside it, and decides nothing itself.
//
// # One sync
//
//  1. Observe (observe.go) copies the cluster from caches.
//  2. Decide (plan.go) is pure. Package view makes a State of the copy, turn takes the record one step on by asking
//     the rule, and pods, gate and agents say what follows for their objects.
//  3. Apply (sync.go): if there is work, the copy is read again from the API server, the plan is made again, and is
//     carried out. The record is stored first, so that no pod is touched under a turn that has not been granted.
//  4. Report: package report words what was really stored.
//
// # Three loops
//
// A sync may be stuck on a request to the very API server that has died. So a second loop (hold.go) reads the same
// caches, and only ever closes the budget. The agent's objects have a third (agents.Reconciler).
package reconcile
