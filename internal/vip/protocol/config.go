// Package protocol is what the virtual IP controller and its node agents tell each other.
//
// Old agents read a new controller's Config during an upgrade, and a static pod's outlives many releases.
// So a field may be added, but none may change its meaning.
package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// ConfigKey holds the Config in a pool's ConfigMap.
	ConfigKey = "config.json"
	// RollCallKey holds a number there that every live agent repeats in its Report.
	RollCallKey = "roll-call"

	// MaxAddresses is the number of router IDs.
	MaxAddresses = 255
	// MaxNodes is how many nodes can each have a priority of their own.
	MaxNodes = 64
	// MaxBytes is the most that a ConfigMap holds.
	MaxBytes = 1 << 20

	formatVersion = 1
)

// Config is all that the agents of one pool need. Every node gets the same.
type Config struct {
	Version int `json:"version"`
	Settings
	// Nodes is empty for a static pod: any node that runs it takes part.
	Nodes []Node `json:"nodes,omitempty"`
	// Peers take the place of the nodes' addresses for a static pod with Unicast.
	Peers     []netip.Addr `json:"peers,omitempty"`
	Addresses []Address    `json:"addresses"`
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
	data, _ := json.Marshal(c) // No field can fail to encode.
	return string(data)
}

// Digest names the text of a Config.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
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
	for i, address := range c.Addresses {
		earlier := c.Addresses[:i]
		if why := unusable(address.IP); why != "" {
			errs = append(errs, field.Invalid(path.Index(i).Child("ip"), address.IP.String(), why))
		} else if slices.ContainsFunc(earlier, func(other Address) bool { return other.IP == address.IP }) {
			errs = append(errs, field.Duplicate(path.Index(i).Child("ip"), address.IP.String()))
		}
		errs = append(errs, inRange(path.Index(i).Child("routerID"), int32(address.RouterID), 1, MaxAddresses)...)
		if slices.ContainsFunc(earlier, func(other Address) bool { return other.RouterID == address.RouterID }) {
			errs = append(errs, field.Duplicate(path.Index(i).Child("routerID"), address.RouterID))
		}
	}
	for i, peer := range c.Peers {
		if why := unusable(peer); why != "" {
			errs = append(errs, field.Invalid(field.NewPath("peers").Index(i), peer.String(), why))
		}
	}
	for i, node := range c.Nodes {
		for j, subnet := range node.Subnets {
			if why := unusable(subnet.Addr()); why != "" {
				errs = append(errs, field.Invalid(field.NewPath("nodes").Index(i).Child("subnets").Index(j), subnet.String(), why))
			}
		}
	}
	return errs
}

// Node returns the member of that name.
func (c Config) Node(name string) (Node, bool) {
	if i := slices.IndexFunc(c.Nodes, func(node Node) bool { return node.Name == name }); i >= 0 {
		return c.Nodes[i], true
	}
	return Node{}, false
}
