// Package guard keeps two members of a static-pod service from being taken down at once.
//
// A static pod cannot be evicted, so no PodDisruptionBudget covers it. The controller runs a small evictable guard pod
// on each member node. The pod is Ready only while the operands on its node are healthy, and one budget over all these
// pods lets one of them go at a time. The promise is:
//
//	A drain, lock or rollout that the guard sees goes ahead only if, at that moment, it cannot cost etcd its quorum
//	or take a second member out before the first is back. Whatever the guard cannot see, it does not call safe.
//
// Build the controller with [New], grant it [ClusterRules] and [NamespaceRules], and start it beside your other
// controllers. With an [Agent], which the presets have, also grant it [AgentRules] and [AgentClusterRules]. An
// installer that restarts an operand without evicting anything calls [Reserve] first, or uses
// [InstallerPrecondition].
//
// The controller reports five conditions, each prefixed with its name ("ControlPlaneGuard" for a guard called
// "control-plane"): Protected, DrainAllowed, Degraded, Progressing and Upgradeable. With an [Agent] there are also
// EvictionsChecked, EtcdHasSpace and CertificatesLast. [DropInWithPolicy] describes a guard that replaces library-go's
// own in a running cluster, and reports only GuardControllerDegraded.
//
// This package has the public names. The work is done under internal/guard, where package rule is the place to start
// reading, and package reconcile joins the others.
package guard
