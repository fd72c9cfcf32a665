package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	// ServicesKey is the key of the Services in a pool's ConfigMap. They are apart from the Config, so that a new
	// Service changes no Report.Digest.
	ServicesKey = "services.json"
	// MaxServiceAddresses keeps the Services of one pool well within MaxBytes.
	MaxServiceAddresses = 4096
)

// Services are the addresses that a pool has given to Services. Every node gets the same.
type Services struct {
	// PoolID tells this pool's heartbeats from those of other pools, also of other clusters.
	PoolID uint64 `json:"poolID"`
	// Generation rises with each change, so that an agent can tell that it has missed one.
	Generation uint64 `json:"generation"`
	// Ranges are where later addresses will come from. The agents listen on their networks beforehand.
	Ranges []string `json:"ranges,omitempty"`
	// Nodes are the pool's members.
	Nodes     []ServiceNode    `json:"nodes,omitempty"`
	Addresses []ServiceAddress `json:"addresses,omitempty"`
}

// ServiceNode is a member of the pool.
type ServiceNode struct {
	Name string `json:"name"`
	// Excluded is whether it has Kubernetes' label that keeps it out of load balancers. It is then used last.
	Excluded bool `json:"excluded,omitempty"`
	// NotForwarding is whether Kubernetes says that it is not Ready, or that its network is unavailable.
	NotForwarding bool `json:"notForwarding,omitempty"`
}

// ServiceAddress is the address of one Service, or of several that share it.
type ServiceAddress struct {
	IP netip.Addr `json:"ip"`
	// Local means that only Nodes may serve it, in that order: those with an endpoint, or with its network. They are
	// indexes of Services.Nodes.
	Local bool  `json:"local,omitempty"`
	Nodes []int `json:"nodes,omitempty"`
}

// DecodeServices returns only Services that are safe to serve. No text means none, and gives the zero value.
func DecodeServices(text string) (Services, error) {
	var s Services
	if text == "" {
		return s, nil
	} else if len(text) > MaxBytes {
		return s, fmt.Errorf("%s is larger than %d bytes", ServicesKey, MaxBytes)
	} else if err := json.Unmarshal([]byte(text), &s); err != nil {
		return Services{}, fmt.Errorf("%s: %w", ServicesKey, err)
	}
	path := field.NewPath(ServicesKey, "addresses")
	for i, address := range s.Addresses {
		if why := unusable(address.IP); why != "" {
			return Services{}, field.Invalid(path.Index(i).Child("ip"), address.IP.String(), why)
		} else if slices.ContainsFunc(address.Nodes, func(node int) bool { return node < 0 || node >= len(s.Nodes) }) {
			return Services{}, field.Invalid(path.Index(i).Child("nodes"), address.Nodes, "must be indexes of nodes")
		}
	}
	return s, nil
}

// NodesOf returns the names of the nodes that may serve the address. Unless it is Local, they are in no order.
func (s Services) NodesOf(address ServiceAddress) (names []string) {
	for _, i := range address.Nodes {
		names = append(names, s.Nodes[i].Name)
	}
	if !address.Local {
		for _, node := range s.Nodes {
			names = append(names, node.Name)
		}
	}
	return names
}

// SortByAffinity puts the nodes in the order in which they serve an address that nothing else places. A node that comes
// or goes then moves only its own share of the addresses.
func SortByAffinity(ip netip.Addr, nodes []string) {
	affinities := make(map[string]uint64, len(nodes))
	for _, node := range nodes {
		affinities[node] = Affinity(ip, node)
	}
	slices.SortFunc(nodes, func(a, b string) int { return cmp.Compare(affinities[a], affinities[b]) })
}
