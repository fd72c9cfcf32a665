// Package nodelifecycle deletes the Nodes of machines that are gone, and never that of a live one. A stopped machine's
// Node gets the standard shutdown taint. Any other Node that is not Ready stays, with a [Reason].
//
// This is not fencing: deleting a Node stops no machine. Turn upstream's cloud-node-lifecycle-controller off
// wherever this one runs, or it will delete first.
//
// # One sync
//
// Each Node is synced on its own (controller.go):
//
//  1. Observe (snapshot.go): get the Node from the cache, ask the [Provider] about its machine (provider.go),
//     and read its Lease if the machine is gone.
//  2. Decide (plan.go): add that to what earlier syncs saw (memory.go), and go through the checks in order. The last
//     checks need more requests, so the plan names the input that it lacks, which is observed before deciding again.
//  3. Apply (apply.go): change the taint, or record the deletion in the budget (budget.go) and delete the Node.
//  4. Report (status.go): store why the Node is still there, and send its event. A second loop turns what is stored
//     into the [Summary] and the operator's conditions.
package nodelifecycle
