package protocol

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// MaxSubnets bounds Report.Subnets.
	MaxSubnets     = 32
	maxReportBytes = 24 << 10
)

// Report is what an agent writes under its node's name in the pool's second ConfigMap, whenever it changes.
// There is no heartbeat: a controller that doubts a report raises the number under RollCallKey.
type Report struct {
	// RollCall is the last number seen under RollCallKey.
	RollCall int `json:"rollCall,omitempty"`
	// Digest is that of the Config in force. It is empty once the agent has stopped.
	Digest string `json:"digest,omitempty"`
	// Held are the addresses that the node serves, as read from its kernel.
	Held []netip.Addr `json:"held,omitempty"`
	// Subnets are the node's own addresses.
	Subnets []netip.Prefix `json:"subnets,omitempty"`
	// Unhealthy is why the health check fails, if it does.
	Unhealthy string `json:"unhealthy,omitempty"`
	// Problem is why the agent cannot serve all that it should, if it cannot.
	Problem string    `json:"problem,omitempty"`
	Foreign []Foreign `json:"foreign,omitempty"`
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
	slices.SortFunc(r.Held, netip.Addr.Compare)
	r.Held = slices.Compact(r.Held)
	return r, err
}

// UsableSubnets returns the reported subnets that may go into a Config.
func (r Report) UsableSubnets() []netip.Prefix {
	var subnets []netip.Prefix
	for _, subnet := range r.Subnets {
		if unusable(subnet.Addr()) == "" && len(subnets) < MaxSubnets {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}
