package loadbalancer

import (
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// EndpointNodes returns the nodes on which kube-proxy passes the traffic of a Local Service on, for one IP family.
// Those are the nodes with a ready endpoint or, if there is none, with one that still serves while it terminates.
func EndpointNodes(slices []*discoveryv1.EndpointSlice, is4 bool) sets.Set[string] {
	ready, serving := sets.New[string](), sets.New[string]()
	family := discoveryv1.AddressTypeIPv6
	if is4 {
		family = discoveryv1.AddressTypeIPv4
	}
	for _, slice := range slices {
		if slice.AddressType != family {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			switch {
			case endpoint.NodeName == nil:
			case ptr.Deref(endpoint.Conditions.Ready, true):
				ready.Insert(*endpoint.NodeName)
			case ptr.Deref(endpoint.Conditions.Serving, false):
				serving.Insert(*endpoint.NodeName)
			}
		}
	}
	if len(ready) > 0 {
		return ready
	}
	return serving
}
