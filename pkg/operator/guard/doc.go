// Package guard stops drains from taking two members of a static-pod service at once.
//
// A static pod cannot be evicted, so no PodDisruptionBudget covers it. The controller runs a small evictable
// guard pod on each member node, Ready only while the operands there are, under a budget that spares one.
// Its promise:
//
//	Eviction of a member's running guard is granted only if every other member was healthy, within the
//	detection window. A member with no running guard is reported, and the others stay protected.
//
// Build the controller with [New], grant it [ClusterRules] and [NamespaceRules], and start it beside your
// other controllers. An installer that restarts an operand without evicting anything asks [MayDisrupt] first.
//
// The controller reports five conditions, each prefixed with its name ("ControlPlaneGuard" for a guard
// called "control-plane"): Protected, DrainAllowed, Degraded, Progressing and Upgradeable.
//
// [DropIn] describes a guard that replaces library-go's own in a running cluster, and reports
// only GuardControllerDegraded.
package guard
