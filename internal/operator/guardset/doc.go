// Package guardset runs a guard controller for each entry of the PlaneGuard's spec.guards, and removes a guard whose
// entry is gone. One sync (controller.go) has four steps:
//
//  1. Observe (snapshot.go) reads the PlaneGuard, the budgets and the running guards. config.go translates the entries.
//  2. Decide (plan.go) works out which guards to start and which to remove.
//  3. Apply (apply.go) starts guards (guards.go) before it makes any request, and then removes the others. Their
//     maintenance locks go to their successors (locks.go).
//  4. Report (status.go) works out the status, with the guards' own conditions (operator_client.go). Another worker
//     writes it, so no guard ever waits for that write.
//
// A guard is removed only if this very PlaneGuard has listed it, so that deleting the PlaneGuard by accident removes
// nothing. The leader remembers which guards those are, and tells the next leader through status.guards. The budget
// of a guard that the status does not list yet gets an annotation that says the same.
package guardset
