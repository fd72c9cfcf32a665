package agent

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/layer2"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// maxServiceProblems is enough to show the cause, which thousands of addresses may share.
const maxServiceProblems = 3

// planServices sorts the addresses of Services by network. The node joins the election on the network of each range
// before that has any address, so that a new Service waits for nothing.
func (p *planner) planServices(services protocol.Services) {
	p.services = map[segment]*layer2.Services{}
	var problems []string
	var outOfReach netipx.IPSetBuilder
	for _, r := range protocol.ParseSet(services.Ranges).Ranges() {
		if source, err := p.findNetwork(r.From()); err != nil {
			problems = append(problems, fmt.Sprintf("%s %v", r, err))
			if _, err := p.findNetwork(r.To()); err != nil { // A new Service then moves no other's address.
				outOfReach.AddRange(r)
			}
		} else {
			p.servicesOn(r.From(), source, services)
		}
	}
	ids := map[string]layer2.NodeID{}
	for _, node := range services.Nodes {
		ids[node.Name] = layer2.IDOf(node.Name)
	}
	for _, address := range services.Addresses {
		source, err := p.locate(address.IP)
		if err != nil {
			problems = append(problems, fmt.Sprintf("%s %v", address.IP, err))
			outOfReach.Add(address.IP)
			p.lacksService = p.lacksService || slices.Contains(services.NodesOf(address), p.nodeName)
		} else if on := p.servicesOn(address.IP, source, services); on != nil {
			names := services.NodesOf(address)
			if !address.Local {
				protocol.SortByAffinity(address.IP, names)
			}
			ranking := kube.Map(names, func(name string) layer2.NodeID { return ids[name] })
			on.Addresses = append(on.Addresses, layer2.Address{IP: address.IP, Ranking: ranking})
		}
	}
	p.outOfReach = protocol.FormatSet(protocol.Build(&outOfReach))
	p.problems = append(p.problems, problems[:min(len(problems), maxServiceProblems)]...)
}

// servicesOn returns those of the address's network, or nil if the node is to take no part there yet.
func (p *planner) servicesOn(ip netip.Addr, source kernelAddress, all protocol.Services) *layer2.Services {
	on := segment{link: source.link, linkIndex: p.network.links[source.link], is4: ip.Is4()}
	if p.services[on] != nil {
		return p.services[on]
	}
	role := p.config.Node(p.nodeName).Role
	if role != v1alpha1.RoleActive && role != v1alpha1.RoleLastResort || !p.hearsOthers(source) {
		return nil
	}
	services := &layer2.Services{
		Pool: all.PoolID, Generation: all.Generation, Node: layer2.IDOf(p.nodeName),
		Interval:           milliseconds(p.config.AdvertIntervalMilliseconds),
		SkipDuplicateCheck: p.config.SkipDuplicateCheck,
		Unicast:            p.config.Transport == v1alpha1.TransportUnicast,
	}
	if services.Unicast {
		services.Peers = p.peersOf(ip, source.prefix)
	}
	p.services[on] = services
	return services
}
