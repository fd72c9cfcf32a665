// Package guard stops drains from taking two members of a static-pod service at once.
//
// A static pod cannot be evicted, so no PodDisruptionBudget covers it. The controller runs a small evictable
// guard pod on each member node. The pod is Ready only while the operands on its node are healthy, and one budget
// over all these pods lets one of them go at a time. The promise is:
//
//	Eviction of a member's running guard is granted only if every other member was healthy, within the
//	detection window. A member with no running guard is reported, and the others stay protected.
//
// Build the controller with [New], grant it [ClusterRules] and [NamespaceRules], and start it beside your
// other controllers. An installer that restarts an operand without evicting anything calls [Reserve] first.
//
// The controller reports five conditions, each prefixed with its name ("ControlPlaneGuard" for a guard
// called "control-plane"): Protected, DrainAllowed, Degraded, Progressing and Upgradeable. With an [Agent] there is
// also EvictionsChecked. [DropIn] describes a guard that replaces library-go's own in a running cluster, and reports
// only GuardControllerDegraded.
//
// # One sync
//
// sync.go runs these steps.
//
//  1. Observe (snapshot.go): the members' Nodes, the pods, the budget and the latest results of the controller's own
//     probes (prober.go) are copied from caches.
//  2. Decide (plan.go): a pure function pairs each member with its guard (member.go) and works out what that guard
//     should be (targets.go, render.go). It plans for members that are down (plan_probes.go), for outdated guards
//     (plan_rollout.go) and for the budget (plan_budget.go), and explains what is wrong (findings.go).
//  3. Apply (apply.go, apply_pods.go, apply_image.go): if there is work, the snapshot is read again from the API
//     server, the plan is made again, and its actions are carried out in order.
//  4. Report (status.go): the findings, and the budget as it was really stored, become the conditions.
//
// # With an agent
//
// If the Config has an [Agent], the snapshot also has its objects and reports (agent_snapshot.go). Deciding then works
// out what each agent is to check (agent_targets.go, agent_render.go), takes each member's health from its report
// (plan_agent.go), and joins the reports into etcd's voters (plan_etcd.go). Where the budget has to refuse some drains
// and not others, it refuses all, and the controller grants the harmless ones itself (plan_grants.go).
// findings_agent.go says what cannot be seen, and agent_apply.go writes the agent's objects. One of those is the
// webhook (agent_webhook.go), through which the agents refuse an eviction with no help from the controller.
//
// # A maintenance lock
//
// An owner asks for a lock in an annotation of the budget (reserve.go), and plan_locks.go takes it from there. If the
// others can do without the member, a hold closes the budget, and the lock is granted once the budget's status shows
// that no drain came first. The member's guard is then deleted, as a drain would, and the hold ends. When the owner
// is done, the member gets a new guard that the budget does not count. The lock is freed once that has stayed Ready.
//
// # A hold
//
// When a member dies, its guard stays Ready until a kubelet says otherwise, and that kubelet has often died too.
// The budget would then grant the drain of a second member. So the controller raises minAvailable to the number of
// members, which refuses every drain. That is a hold. It ends when the dead member's guard is no longer Ready, and
// the budget's status has stopped counting it.
//
// A sync may be stuck on a request to the very API server that has died. So hold.go runs a second loop, which reads
// the same caches and probes, but has its own queue and memory. Either loop can start a hold. The second only ever
// makes the budget stricter, so ending and reporting a hold are left to the first.
package guard
