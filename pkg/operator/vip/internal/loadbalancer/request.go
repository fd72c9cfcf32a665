package loadbalancer

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const kubeVIPAddresses = "kube-vip.io/loadbalancerIPs"

// The first annotation that a Service has counts. The others' are read so that their Services can move here unedited.
var (
	addressAnnotations = []string{
		kube.AddressesAnnotation, "metallb.io/loadBalancerIPs", "metallb.universe.tf/loadBalancerIPs",
		kubeVIPAddresses,
	}
	sharingAnnotations = []string{
		kube.SharingKeyAnnotation, "metallb.io/allow-shared-ip", "metallb.universe.tf/allow-shared-ip",
	}
)

// Concerns reports whether a Service matters to the allocation at all.
func Concerns(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || len(service.Spec.ExternalIPs) > 0 ||
		meta.FindStatusCondition(service.Status.Conditions, kube.ServiceAddressAssigned) != nil
}

// isOurs includes a Service with no class that got its address while we were the default.
func isOurs(service *corev1.Service, isDefault bool) bool {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return false
	} else if class := service.Spec.LoadBalancerClass; class != nil {
		return *class == kube.LoadBalancerClass
	}
	condition := meta.FindStatusCondition(service.Status.Conditions, kube.ServiceAddressAssigned)
	hasAddress := len(service.Status.LoadBalancer.Ingress) > 0
	return isDefault || hasAddress && condition != nil && condition.Reason != reasonOutsidePools
}

// IsLocal reports whether only a node that has an endpoint can serve the Service.
func IsLocal(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// ingressOf returns the addresses in the Service's status. An entry that has only a host name is the zero address.
func ingressOf(service *corev1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		ip, _ := netip.ParseAddr(ingress.IP)
		addresses = append(addresses, ip)
	}
	return addresses
}

func familyOf(ip netip.Addr) corev1.IPFamily {
	if ip.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

func firstAnnotation(service *corev1.Service, keys []string) (key, value string) {
	for _, key := range keys {
		if value := strings.TrimSpace(service.Annotations[key]); value != "" {
			return key, value
		}
	}
	return "", ""
}

// requestedAddresses returns at most one of each family.
func requestedAddresses(service *corev1.Service) (map[corev1.IPFamily]netip.Addr, conditions.Finding) {
	key, text := firstAnnotation(service, addressAnnotations)
	field := "annotation " + key
	if key == "" {
		field, text = "spec.loadBalancerIP", service.Spec.LoadBalancerIP
	}
	invalid := func(item, why string) conditions.Finding {
		return conditions.Found("InvalidRequest", "%s: %q %s", field, item, why)
	}
	requested := map[corev1.IPFamily]netip.Addr{}
	isSeparator := func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) }
	for item := range strings.FieldsFuncSeq(text, isSeparator) {
		r, err := protocol.ParseRange(item)
		ip := r.From()
		switch family := familyOf(ip); {
		case err != nil:
			return nil, invalid(item, err.Error())
		case ip != r.To():
			return nil, invalid(item, "is a range; ask for one address")
		case !slices.Contains(service.Spec.IPFamilies, family):
			return nil, invalid(item, "is not of the Service's ipFamilies; set ipFamilyPolicy to PreferDualStack")
		case requested[family].IsValid() && requested[family] != ip:
			return nil, invalid(item, "is the second address of its IP family; ask for one of each at most")
		default:
			requested[family] = ip
		}
	}
	return requested, conditions.Finding{}
}

func requestedPool(service *corev1.Service) string {
	return strings.ToLower(strings.TrimSpace(service.Annotations[kube.PoolAnnotation]))
}

// sharingKey is "" for a Service that shares no address. kube-vip has no key, and shares whatever address is asked for.
func sharingKey(service *corev1.Service) string {
	_, key := firstAnnotation(service, sharingAnnotations)
	if addresses := strings.TrimSpace(service.Annotations[kubeVIPAddresses]); addresses != "" {
		return cmp.Or(key, kubeVIPAddresses+"="+addresses)
	}
	return key
}

// sharingObstacle says why two Services with one key cannot have one address, or returns "".
func sharingObstacle(a, b *corev1.Service) string {
	for _, port := range a.Spec.Ports {
		if slices.ContainsFunc(b.Spec.Ports, func(other corev1.ServicePort) bool {
			return other.Port == port.Port && other.Protocol == port.Protocol
		}) {
			return "they use the same port"
		}
	}
	samePods := a.Namespace == b.Namespace && len(a.Spec.Selector) > 0 && maps.Equal(a.Spec.Selector, b.Spec.Selector)
	if (IsLocal(a) || IsLocal(b)) && !samePods {
		return "with externalTrafficPolicy Local they need the same selector"
	}
	return ""
}
