package loadbalancer

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
)

// Under MetalLB's annotations a key is valid in every namespace, and under ours only in its own.
var metalLBSharingAnnotations = []string{"metallb.io/allow-shared-ip", "metallb.universe.tf/allow-shared-ip"}

// sharingKey is "" for a Service that shares no address. kube-vip has no key, and shares whatever address is asked for.
func sharingKey(service *corev1.Service) string {
	_, key := firstAnnotation(service, append([]string{kube.SharingKeyAnnotation}, metalLBSharingAnnotations...))
	if addresses := strings.TrimSpace(service.Annotations[kubeVIPAddresses]); addresses != "" {
		return cmp.Or(key, kubeVIPAddresses+"="+addresses)
	}
	return key
}

func haveOneKey(a, b *corev1.Service) bool {
	return sharingKey(a) != "" && sharingKey(a) == sharingKey(b)
}

// agreeToShare reports whether the Service may join another on the address. Across namespaces both must name that
// address, so that a key alone gets nobody the address of another.
func agreeToShare(service, other *corev1.Service, ip netip.Addr) bool {
	if service.Namespace == other.Namespace {
		return haveOneKey(service, other)
	}
	_, key := firstAnnotation(service, metalLBSharingAnnotations)
	_, otherKey := firstAnnotation(other, metalLBSharingAnnotations)
	return key != "" && key == otherKey && asksFor(service, ip) && asksFor(other, ip)
}

// mayGoOnSharing reports whether the Service keeps an address that others have kept already. Nothing that a Service of
// one namespace does may cost a Service of another its address, or its port.
func (a allocator) mayGoOnSharing(service *corev1.Service, ip netip.Addr) bool {
	return !slices.ContainsFunc(a.users[ip], func(other *corev1.Service) bool {
		if other.Namespace != service.Namespace {
			isNewcomer := changedPorts(service) || !slices.Contains(ingressOf(service), ip)
			return usePortTwice(service, other) && (isNewcomer || !haveOneKey(service, other))
		}
		return !haveOneKey(service, other) && (!asksFor(service, ip) || sharingObstacle(service, other) != "")
	})
}

func (a allocator) sharesAcrossNamespaces(next *Assignment) bool {
	isElsewhere := func(other *corev1.Service) bool { return other.Namespace != next.Service.Namespace }
	isShared := func(ip netip.Addr) bool { return slices.ContainsFunc(a.users[ip], isElsewhere) }
	return slices.ContainsFunc(next.IPs(), isShared)
}

// changedPorts reports whether the Service's ports differ from those with which it was last allowed to share an address
// with another namespace. Its status has those.
func changedPorts(service *corev1.Service) bool {
	return slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(entry corev1.LoadBalancerIngress) bool {
		return len(entry.Ports) > 0 && !slices.Equal(entry.Ports, portsOf(service))
	})
}

func portsOf(service *corev1.Service) []corev1.PortStatus {
	return kube.Map(service.Spec.Ports, func(port corev1.ServicePort) corev1.PortStatus {
		return corev1.PortStatus{Port: port.Port, Protocol: port.Protocol}
	})
}

func usePortTwice(a, b *corev1.Service) bool {
	others := portsOf(b)
	return slices.ContainsFunc(portsOf(a), func(port corev1.PortStatus) bool { return slices.Contains(others, port) })
}

// sharingObstacle says why two Services cannot have one address even if both agree, or returns "".
func sharingObstacle(a, b *corev1.Service) string {
	if usePortTwice(a, b) {
		return "they use the same port"
	}
	samePods := a.Namespace == b.Namespace && len(a.Spec.Selector) > 0 && maps.Equal(a.Spec.Selector, b.Spec.Selector)
	if (IsLocal(a) || IsLocal(b)) && !samePods {
		return "with externalTrafficPolicy Local they need the same selector"
	}
	return ""
}

func (a allocator) sharingProblem(service *corev1.Service, ip netip.Addr) conditions.Finding {
	for _, other := range a.users[ip] {
		if why := sharingObstacle(service, other); why != "" {
			return conditions.Found("CannotShare", "It cannot share %s with %s, because %s",
				ip, describe(other, service), why)
		}
	}
	return conditions.Finding{}
}

// describe names another Service only to its own namespace.
func describe(other, to *corev1.Service) string {
	if other.Namespace != to.Namespace {
		return "a Service of another namespace"
	}
	return "Service " + other.Name
}
