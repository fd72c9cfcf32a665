package kube

// CloudManagerAccount holds the Lease and the shared caches, and gets a token for each loop's own account.
const CloudManagerAccount = "planeguard-cloud-controller-manager"

// The loops' accounts. Upstream's two node loops share one, which would let both delete Nodes.
const (
	CloudNodeAccount = "planeguard-cloud-node"
	// NodeCleanupAccount is also the source of node cleanup's events, wherever it runs.
	NodeCleanupAccount  = "planeguard-node-cleanup"
	CloudServiceAccount = "planeguard-cloud-service"
	CloudRouteAccount   = "planeguard-cloud-route"
)
