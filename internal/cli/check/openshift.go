package check

import "slices"

// guardedByOpenShift are the namespaces in which OpenShift's own operators keep guard pods and a budget.
var guardedByOpenShift = []string{
	"openshift-etcd", "openshift-kube-apiserver", "openshift-kube-controller-manager", "openshift-kube-scheduler",
}

// assessOpenShift advises no guard, and objects to any that would stand beside OpenShift's own.
func (a *assessment) assessOpenShift() {
	a.layout = "OpenShift"
	a.note("OpenShift guards etcd, kube-apiserver, kube-controller-manager and kube-scheduler itself. " +
		"Use no preset, and put no guard in their namespaces.")
	a.note("Do guard programs of your own that run on nodes and that no budget covers, each in its own namespace.")
	a.note("planeguard does not read OpenShift's guards, so planeguard status cannot say whether a control-plane " +
		"node can be drained, and a lock keeps no other member of etcd up.")
	a.note("On premises OpenShift runs keepalived for its API and ingress addresses. Give no pool those addresses, " +
		"and list their router IDs in excludedVirtualRouterIDs.")
	a.assessOperatorLabel()
	if a.planeGuard == nil {
		return
	}
	for _, entry := range a.planeGuard.Spec.Guards {
		const deadlock = "Two drains can then each win one budget, and neither ends. Remove it from spec.guards."
		switch {
		case entry.Preset != "":
			a.problem("Guard %s has a preset, which covers what OpenShift's own guards do. "+deadlock, entry.Name)
		case slices.Contains(guardedByOpenShift, entry.Namespace):
			a.problem("Guard %s adds a budget beside OpenShift's own in %s. "+deadlock, entry.Name, entry.Namespace)
		}
	}
}
