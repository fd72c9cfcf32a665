// Package protocol is what the virtual IP controller and its node agents tell each other.
//
// Old agents read a new controller's Config during an upgrade, and a static pod's outlives many releases.
// So a field may be added, but none may change its meaning.
package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// ConfigKey is the key of the Config in a pool's ConfigMap.
	ConfigKey = "config.json"
	// RollCallKey is the key of a number there, which every live agent repeats in its Report to show that it is alive.
	RollCallKey = "roll-call"

	// Label is on every agent's pod, and on a pool's other objects. Its value is the name of the pool or static pod.
	Label = "planeguard.dev/vip"
	// StaticAnnotation contains a static pod's Config. Its mirror pod tells the controller what to reserve.
	StaticAnnotation = "planeguard.dev/vip-config"
	// StaticNamespace is the only one whose mirror pods reserve anything.
	StaticNamespace = metav1.NamespaceSystem

	// MaxAddresses is the number of router IDs.
	MaxAddresses = 255
	// MaxNodes is how many nodes can each have a priority of their own.
	MaxNodes = 64
	// MaxSubnets bounds Report.Subnets.
	MaxSubnets = 32
	// MaxBytes is the most that a ConfigMap can contain.
	MaxBytes = 1 << 20

	// HealthPenalty is taken off the priorities of an unhealthy node. It puts every healthy node above every
	// unhealthy one, and still leaves a node to serve the address when all are unhealthy.
	HealthPenalty = 127
	// PenaltyStep is more than the spread of the static pods' priorities, and of a pool's first five.
	PenaltyStep = 64
	// TopPriority is the highest that a node can have.
	TopPriority = 254

	noTier        = 4
	formatVersion = 1
)

// TenantAgentName stands for a tenant's pool in the operator's namespace, where its agents run beside those of others.
func TenantAgentName(namespace, pool string) string { return pool + "-" + kube.Digest(namespace)[:10] }

// Config is all that the agents of one pool need. Every node gets the same.
type Config struct {
	Version int `json:"version"`
	Settings
	// Nodes is empty for a static pod: any node that runs it takes part.
	Nodes []Node `json:"nodes,omitempty"`
	// Peers take the place of the nodes' addresses for a static pod with Unicast.
	Peers     []netip.Addr `json:"peers,omitempty"`
	Addresses []Address    `json:"addresses"`
	// Reported are the addresses of the static pod that the pool reports on. They are apart from Addresses, so that
	// no agent serves them when a pool is changed into such a one.
	Reported []netip.Addr `json:"reported,omitempty"`
}

// Node is a member of the pool.
type Node struct {
	Name string            `json:"name"`
	Role v1alpha1.PoolRole `json:"role"`
	// Subnets are the node's own addresses, as its agent reported them. Only Unicast needs them.
	Subnets []netip.Prefix `json:"subnets,omitempty"`
}

// Address is one virtual IP.
type Address struct {
	IP        netip.Addr        `json:"ip"`
	RouterID  v1alpha1.RouterID `json:"routerID"`
	Preferred string            `json:"preferred,omitempty"`
	Standby   string            `json:"standby,omitempty"`
}

// Encode returns the Config as it is stored. Equal Configs give equal text.
func (c Config) Encode() string {
	c.Version = formatVersion
	return kube.JSON(c)
}

// Decode reads JSON or YAML, and returns only a Config that is safe to render.
func Decode(text string) (Config, error) {
	var c Config
	if len(text) > MaxBytes {
		return c, fmt.Errorf("the config is larger than %d bytes", MaxBytes)
	}
	if err := yaml.Unmarshal([]byte(text), &c); err != nil {
		return c, err
	}
	if c.Version != formatVersion {
		return c, field.NotSupported(field.NewPath("version"), c.Version, []string{fmt.Sprint(formatVersion)})
	}
	c.Settings = c.withDefaults()
	return c, c.Validate().ToAggregate()
}

// Validate names every field that is unfit to serve.
func (c Config) Validate() field.ErrorList {
	path := field.NewPath("addresses")
	if len(c.Addresses) > MaxAddresses {
		return field.ErrorList{field.TooMany(path, len(c.Addresses), MaxAddresses)}
	}
	errs := c.validate(nil)
	requireUsable := func(path *field.Path, ip netip.Addr) {
		if why := unusable(ip); why != "" {
			errs = append(errs, field.Invalid(path, ip.String(), why))
		}
	}
	for i, address := range c.Addresses {
		ipPath, idPath := path.Index(i).Child("ip"), path.Index(i).Child("routerID")
		earlier := c.Addresses[:i]
		requireUsable(ipPath, address.IP)
		if slices.ContainsFunc(earlier, func(other Address) bool { return other.IP == address.IP }) {
			errs = append(errs, field.Duplicate(ipPath, address.IP.String()))
		}
		errs = append(errs, inRange(idPath, int32(address.RouterID), 1, MaxAddresses)...)
		if slices.ContainsFunc(earlier, func(other Address) bool { return other.RouterID == address.RouterID }) {
			errs = append(errs, field.Duplicate(idPath, address.RouterID))
		}
	}
	for i, peer := range c.Peers {
		requireUsable(field.NewPath("peers").Index(i), peer)
	}
	for i, node := range c.Nodes {
		for j, subnet := range node.Subnets {
			requireUsable(field.NewPath("nodes").Index(i).Child("subnets").Index(j), subnet.Addr())
		}
	}
	return errs
}

// Node returns the member of that name, or the zero Node.
func (c Config) Node(name string) Node {
	return kube.Find(c.Nodes, func(node Node) bool { return node.Name == name })
}

// A backup waits (256 - priority) / 256 of an advert interval before it takes over. The standby should hardly wait,
// and the next few need gaps wide enough to hear it first.
var firstPriorities = []int{TopPriority, 250, 226, 206, 192}

// Priority returns the node's VRRP priority for an address while it is healthy, or zero if it takes no part.
// source is the node's own address on that network.
func (c Config) Priority(address Address, node string, source netip.Addr) int {
	if len(c.Nodes) == 0 {
		// Static pods have no list of nodes. This formula gives any 61 consecutive node addresses different
		// priorities, and puts neighbours far apart.
		return TopPriority - (int(source.As16()[15])+int(address.RouterID))*20%61
	}
	self := c.Node(node)
	if address.tier(self) == noTier {
		return 0
	}
	rank, affinity := 0, Affinity(address.IP, node)
	for _, other := range c.Nodes {
		if cmp.Or(address.tier(other)-address.tier(self), cmp.Compare(Affinity(address.IP, other.Name), affinity)) < 0 {
			rank++
		}
	}
	last := len(firstPriorities) - 1
	return max(firstPriorities[min(rank, last)]-max(rank-last, 0), HealthPenalty+1)
}

// tier says how early a node takes the address. The lowest tier goes first, and Affinity decides within a tier.
func (a Address) tier(node Node) int {
	switch {
	case node.Role != v1alpha1.RoleActive && node.Role != v1alpha1.RoleLastResort:
		return noTier
	case node.Name == a.Preferred:
		return 0
	case node.Name == a.Standby:
		return 1
	case node.Role == v1alpha1.RoleActive:
		return 2
	}
	return 3
}

// Affinity orders nodes differently for each address, so that ties do not all go to one node.
func Affinity(ip netip.Addr, node string) uint64 {
	sum := sha256.Sum256(append(ip.AsSlice(), node...))
	return binary.BigEndian.Uint64(sum[:])
}

// NaturalRouterID is the ID that an address gets where it is free: its last byte. So clusters that share a /24
// do not clash, and an ID comes back the same if its record is lost.
func NaturalRouterID(ip netip.Addr) v1alpha1.RouterID {
	return cmp.Or(v1alpha1.RouterID(ip.As16()[15]), MaxAddresses)
}
