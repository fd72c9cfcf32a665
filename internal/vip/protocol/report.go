package protocol

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// maxReportBytes leaves room for every address of a pool, in IPv6's longest spelling.
const maxReportBytes = 200 << 10

// Report is what an agent writes under its node's name in the pool's second ConfigMap, whenever it changes.
// There is no heartbeat: a controller that doubts a report raises the number under RollCallKey.
type Report struct {
	// RollCall is the last number seen under RollCallKey.
	RollCall int `json:"rollCall,omitempty"`
	// Digest is that of the Config in force. It is empty once the agent has stopped.
	Digest string `json:"digest,omitempty"`
	// Held are the addresses that the node serves, as read from its kernel.
	Held []netip.Addr `json:"held,omitempty"`
	// Services are those that it serves for Services, as FormatSet writes them. DecodeReport adds them to Held.
	Services []string `json:"services,omitempty"`
	// OutOfReach are the ranges and addresses of Services whose network the node lacks, in the same form.
	OutOfReach []string `json:"outOfReach,omitempty"`
	// KubeProxyFails is whether the node's kube-proxy says that it is not healthy.
	KubeProxyFails bool `json:"kubeProxyFails,omitempty"`
	// Subnets are the node's own addresses.
	Subnets []netip.Prefix `json:"subnets,omitempty"`
	// Unhealthy is why the health check fails, if it does.
	Unhealthy string `json:"unhealthy,omitempty"`
	// Problem is why the agent cannot serve all that it should, if it cannot.
	Problem string `json:"problem,omitempty"`
	// Unconnected is whether that is because the node lacks the pool's network, or its link.
	Unconnected bool `json:"unconnected,omitempty"`
	// Warning is what an administrator should know, though every address is served.
	Warning    string      `json:"warning,omitempty"`
	Foreign    []Foreign   `json:"foreign,omitempty"`
	Duplicates []Duplicate `json:"duplicates,omitempty"`
	// StaticPodAnswers is whether the static pod that the agent reports for can be told to give its addresses up.
	StaticPodAnswers bool `json:"staticPodAnswers,omitempty"`
}

// Duplicate is one of the pool's addresses that something else has too. Either MAC or Interface is set.
type Duplicate struct {
	IP netip.Addr `json:"ip"`
	// MAC is that of another machine, which answers for the address.
	MAC string `json:"mac,omitempty"`
	// Interface is the one of this node to which something else has added the address.
	Interface string `json:"interface,omitempty"`
}

// Foreign is a router that advertises other addresses under one of the pool's IDs.
type Foreign struct {
	RouterID v1alpha1.RouterID `json:"routerID"`
	Sender   netip.Addr        `json:"sender"`
}

// DecodeReport refuses a report that is longer than an agent's can be, since a tenant may have written it.
func DecodeReport(text string) (Report, error) {
	var r Report
	if len(text) > maxReportBytes {
		return r, fmt.Errorf("the report is larger than %d bytes", maxReportBytes)
	}
	err := json.Unmarshal([]byte(text), &r)
	r.Held = slices.AppendSeq(r.Held, AddressesIn(MaxServiceAddresses, ParseSet(r.Services).Ranges()...))
	slices.SortFunc(r.Held, netip.Addr.Compare)
	r.Held = slices.Compact(r.Held)
	return r, err
}

// UsableSubnets returns the reported subnets that may go into a Config.
func (r Report) UsableSubnets() []netip.Prefix {
	subnets := slices.DeleteFunc(slices.Clone(r.Subnets), func(p netip.Prefix) bool { return unusable(p.Addr()) != "" })
	return subnets[:min(len(subnets), MaxSubnets)]
}
