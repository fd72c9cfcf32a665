package check

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

const endpointRecipe = `See "Give a running cluster its address" in the manual.`

func (a *assessment) assessEndpoint() {
	e := a.endpoint
	var atOneNode, unread []string
	var hasUnresolvedName bool
	for _, where := range slices.Sorted(maps.Keys(e.hosts)) {
		switch host := e.hosts[where]; {
		case host == "":
			unread = append(unread, where)
		case a.leadsToOneNode(where):
			atOneNode = append(atOneNode, where)
		case len(e.resolved[host]) == 0:
			unread, hasUnresolvedName = append(unread, "the address of "+host), true
		}
	}
	for _, ip := range e.addresses {
		a.assessCertificates(ip, hasUnresolvedName)
	}
	for _, certificates := range e.certificates {
		for node, certificate := range certificates {
			if certificate == nil {
				unread = append(unread, "the certificate on "+node)
			}
		}
	}
	for _, where := range atOneNode {
		a.note("The API is reached at one node, and not at a virtual IP, by %s.", where)
	}
	if len(atOneNode) > 0 {
		a.note("So may %s on each other node, which cannot be read from here. "+endpointRecipe, kubeletKubeconfig)
	}
	if slices.Sort(unread); len(unread) > 0 {
		a.note("Whether clients can use the API's virtual IP is not known, since this could not be read: %s.",
			message.List(slices.Compact(unread)))
	}
}

// leadsToOneNode reports whether the clients of a kubeconfig would lose the API with one control-plane node.
func (a *assessment) leadsToOneNode(where string) bool {
	host := a.endpoint.hosts[where]
	addresses := a.endpoint.resolved[host]
	isLoopback := slices.ContainsFunc(addresses, netip.Addr.IsLoopback)
	isOwn := func(ip netip.Addr) bool { return slices.Contains(a.endpoint.own, ip) }
	switch {
	// Each node has its own of these, and reaches the API server or the proxy that is beside it.
	case where == kubeProxyKubeconfig && isLoopback:
		return false
	case where == kubeletKubeconfig && (isLoopback || slices.ContainsFunc(addresses, isOwn)):
		return false
	}
	return host == noEndpoint || isLoopback || slices.ContainsFunc(a.nodes, func(node *corev1.Node) bool {
		ofNode := kube.Map(node.Status.Addresses, func(address corev1.NodeAddress) string { return address.Address })
		isElsewhere := func(ip netip.Addr) bool { return !slices.Contains(ofNode, ip.String()) }
		return slices.Contains(ofNode, host) || len(addresses) > 0 && !slices.ContainsFunc(addresses, isElsewhere)
	})
}

// assessCertificates looks in each for whatever clients call the virtual IP. If they all use a name, the address itself
// is not needed. mayHaveName says that some name could not be resolved.
func (a *assessment) assessCertificates(ip netip.Addr, mayHaveName bool) {
	names := a.endpoint.namesOf(ip)
	for _, name := range names {
		if lacking := a.endpoint.certificatesWithout(name); len(lacking) > 0 {
			a.problem("The API server's certificate on %s lacks %s, which is a name of virtual IP %s, so its clients "+
				"fail with an x509 error when the address is there. Add it to certSANs. "+endpointRecipe,
				message.List(lacking), name, ip)
		}
	}
	report := a.problem
	if _, isUsed := a.endpoint.resolved[ip.String()]; !isUsed && (len(names) > 0 || mayHaveName) {
		report = a.note
	}
	if lacking := a.endpoint.certificatesWithout(ip.String()); len(lacking) > 0 {
		report("The API server's certificate on %s lacks virtual IP %s, so clients of that address fail with an x509 "+
			"error. "+endpointRecipe, message.List(lacking), ip)
	}
}

// certificatesWithout returns the nodes whose certificate is known not to be valid for the host.
func (e endpoint) certificatesWithout(host string) (nodes []string) {
	for node, certificate := range e.certificates[host] {
		if certificate != nil && certificate.VerifyHostname(host) != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
