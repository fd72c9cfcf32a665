package kube

// What a Service of type LoadBalancer says to the pools, and they to it. The cloud provider needs these too, and
// imports none of our CRDs.
const (
	// LoadBalancerClass is the spec.loadBalancerClass of the Services that pools serve.
	LoadBalancerClass = "planeguard.dev/vip"
	// PoolAnnotation names the pool that a Service wants its addresses from.
	PoolAnnotation = "planeguard.dev/pool"
	// AddressesAnnotation asks for an address, or for one of each IP family with a comma between them.
	AddressesAnnotation = "planeguard.dev/addresses"
	// SharingKeyAnnotation lets Services of one namespace that have the same value share an address.
	SharingKeyAnnotation = "planeguard.dev/sharing-key"
	// GuestServiceLabel marks a Service that stands for one of a guest cluster. It gets only addresses within the
	// grant of its namespace.
	GuestServiceLabel = "planeguard.dev/guest-service"
	// ServiceAddressAssigned is the type of the Service's condition that says whether it has what it asks for.
	ServiceAddressAssigned = "planeguard.dev/AddressAssigned"
)
