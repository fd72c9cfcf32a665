package loadbalancer

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	kubeVIPAddresses = "kube-vip.io/loadbalancerIPs"
	// cleanupFinalizer is that of Kubernetes' cloud controllers, and so of kube-vip's. We have nothing to clean up.
	cleanupFinalizer = "service.kubernetes.io/load-balancer-cleanup"
)

// The first annotation that a Service has counts. The others' are read so that their Services can move here unedited.
var (
	addressAnnotations = []string{
		kube.AddressesAnnotation, "metallb.io/loadBalancerIPs", "metallb.universe.tf/loadBalancerIPs",
		kubeVIPAddresses,
	}
	poolAnnotations = []string{kube.PoolAnnotation, "metallb.io/address-pool", "metallb.universe.tf/address-pool"}
)

// Concerns reports whether a Service matters to the allocation at all.
func Concerns(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || len(service.Spec.ExternalIPs) > 0 ||
		meta.FindStatusCondition(service.Status.Conditions, kube.ServiceAddressAssigned) != nil
}

// IsOurs includes a Service of another class, or of none, that got its address while we served that class.
func (in Input) IsOurs(service *corev1.Service) bool {
	class := service.Spec.LoadBalancerClass
	switch {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return false
	case hasOurClass(service), class == nil && in.IsDefault, class != nil && slices.Contains(in.Classes, *class):
		return true
	}
	condition := meta.FindStatusCondition(service.Status.Conditions, kube.ServiceAddressAssigned)
	hasAddress := len(service.Status.LoadBalancer.Ingress) > 0
	return hasAddress && condition != nil && condition.Reason != reasonOutsidePools
}

func hasOurClass(service *corev1.Service) bool {
	return ptr.Deref(service.Spec.LoadBalancerClass, "") == kube.LoadBalancerClass
}

func isOfGuest(service *corev1.Service) bool {
	return metav1.HasLabel(service.ObjectMeta, kube.GuestServiceLabel)
}

// IsLocal reports whether only a node that has an endpoint can serve the Service.
func IsLocal(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// ingressOf returns the addresses in the Service's status. An entry that has only a host name is the zero address.
func ingressOf(service *corev1.Service) []netip.Addr {
	addressOf := func(entry corev1.LoadBalancerIngress) netip.Addr { return parseIP(entry.IP) }
	return kube.Map(service.Status.LoadBalancer.Ingress, addressOf)
}

// parseIP returns the zero address for any other text.
func parseIP(text string) netip.Addr {
	ip, _ := netip.ParseAddr(text)
	return ip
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

// requestedAddresses returns at most one of each family, unless they are in kube-vip's annotation.
func requestedAddresses(service *corev1.Service) (requested []netip.Addr, _ conditions.Finding) {
	key, text := firstAnnotation(service, addressAnnotations)
	field := "annotation " + key
	if key == "" {
		field, text = "spec.loadBalancerIP", service.Spec.LoadBalancerIP
	}
	invalid := func(item, why string) conditions.Finding {
		return conditions.Found("InvalidRequest", "%s: %q %s", field, item, why)
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) }
	for item := range strings.FieldsFuncSeq(text, isSeparator) {
		r, err := protocol.ParseRange(item)
		ip := r.From()
		hasItsFamily := func(other netip.Addr) bool { return other.Is4() == ip.Is4() }
		switch {
		case err != nil:
			return nil, invalid(item, err.Error())
		case ip != r.To():
			return nil, invalid(item, "is a range; ask for one address")
		case !slices.Contains(service.Spec.IPFamilies, familyOf(ip)):
			return nil, invalid(item, "is not of the Service's ipFamilies; set ipFamilyPolicy to PreferDualStack")
		case slices.Contains(requested, ip):
		case key != kubeVIPAddresses && slices.ContainsFunc(requested, hasItsFamily):
			return nil, invalid(item, "is the second address of its IP family; ask for one of each at most")
		default:
			requested = append(requested, ip)
		}
	}
	return requested, conditions.Finding{}
}

func asksFor(service *corev1.Service, ip netip.Addr) bool {
	requested, _ := requestedAddresses(service)
	return slices.Contains(requested, ip)
}

// keepsBesideAnother reports whether the Service keeps the address though it has another of that family. While its list
// of several cannot be read, it keeps them all.
func keepsBesideAnother(service *corev1.Service, ip netip.Addr) bool {
	key, _ := firstAnnotation(service, addressAnnotations)
	requested, invalid := requestedAddresses(service)
	return slices.Contains(requested, ip) || key == kubeVIPAddresses && invalid.Reason != ""
}

func needsOneFamily(service *corev1.Service) bool {
	return ptr.Deref(service.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyPreferDualStack
}

// requestedPool returns "" twice if the Service names none.
func requestedPool(service *corev1.Service) (annotation, name string) {
	annotation, name = firstAnnotation(service, poolAnnotations)
	return annotation, strings.ToLower(name)
}
