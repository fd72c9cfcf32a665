// Package guestcluster looks after every GuestCluster of a host cluster, in one process.
//
// It adopts each guest's infrastructure, an object of any kind that meets Cluster API's contract, mirrors that
// into the GuestCluster's status, and deletes or orphans it at the end. For each guest that has a kubeconfig it
// runs node cleanup, with a provider that the caller supplies.
//
// A guest is not trusted. Its kubeconfig can run no program and read no file, its words reach neither status nor
// logs, and it can neither delay another guest nor make the operator Degraded.
package guestcluster
