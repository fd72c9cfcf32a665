// Package guestcluster looks after every GuestCluster of a host cluster, in one process.
//
// It adopts each guest's infrastructure, an object of any kind that meets Cluster API's contract, mirrors that
// into the GuestCluster's status, and deletes or orphans it at the end. For each guest that has a kubeconfig it
// runs node cleanup, with a provider that the caller supplies.
//
// One sync of a guest (controller.go) has four steps:
//
//  1. Observe (snapshot.go) reads the GuestCluster, its infrastructure and the last results of its worker.
//  2. Decide (plan.go) says whether the worker and the watches should run, and picks at most one write.
//  3. Apply (apply.go) starts or stops them, and makes the write.
//  4. Report (status.go) derives the status. A sync of the default key sums all guests up for the operator.
//
// A sync talks only to the host. All waiting for a guest is done by its worker (worker.go), a goroutine that reads
// the kubeconfig, probes the guest, and runs node cleanup for as long as the guest answers.
//
// A guest is not trusted. Its kubeconfig can run no program and read no file, its words reach neither status nor
// logs, and it can neither delay another guest nor make the operator Degraded. Package guestclient has the bounds.
package guestcluster
