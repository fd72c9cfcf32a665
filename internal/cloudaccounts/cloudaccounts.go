// Package cloudaccounts names the service accounts of the cloud controller manager, which are in kube-system.
package cloudaccounts

// Manager holds the Lease and the shared caches, and gets a token for each loop's own account.
const Manager = "planeguard-cloud-controller-manager"

// The loops' accounts. Upstream's two node loops share one, which would let both delete Nodes.
const (
	Node = "planeguard-cloud-node"
	// Cleanup is also the source of node cleanup's events, wherever it runs.
	Cleanup = "planeguard-node-cleanup"
	Service = "planeguard-cloud-service"
	Route   = "planeguard-cloud-route"
)
