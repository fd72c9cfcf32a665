// Package gate keeps the guard's budget saying what the rule says, and is the only code that knows how the Eviction API
// reads a budget. The budget is what still protects the members when none of our processes runs.
//
// # The minimum
//
// minAvailable is rule.MinAvailable. It is raised at once, and lowered only when nothing is counted that should not be.
//
// # Holds
//
// The budget counts every Ready guard that has its label, also that of a member which has just died or is about to get
// its turn. So the gate lists the guard of each member that is not in service in status.disruptedPods, as the Eviction
// API does with a pod that it is about to delete. That is a hold. It takes effect with one write, and needs no
// kube-controller-manager, which may have died with the member. kube-controller-manager drops such an entry after two
// minutes, so a hold has to be renewed, and cannot outlive a dead operator.
//
// # The record
//
// The gate also stores the record of turns, on the budget and as a copy on the guard's service account.
package gate
