package hostpod

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

func TestOnlyRequestsAndRestrictionsAreCopiedToTheHost(t *testing.T) {
	guest := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1", Annotations: map[string]string{
			corev1.AnnotationLoadBalancerSourceRangesKey: "192.0.2.0/24, 203.0.113.0/24",
			kube.SharingKeyAnnotation:                    "key", "example.com/other": "text",
		}},
		Spec: corev1.ServiceSpec{LoadBalancerIP: "198.51.100.7", ExternalIPs: []string{"198.51.100.8"}},
	}
	host := renderHostService(guest, nil, nil)
	require.Equal(t, map[string]string{
		guestNameAnnotation: "shop/web", kube.AddressesAnnotation: "198.51.100.7", kube.SharingKeyAnnotation: "shop/key",
	}, host.Annotations)
	require.Equal(t, []string{"192.0.2.0/24", "203.0.113.0/24"}, host.Spec.LoadBalancerSourceRanges)
	require.Empty(t, host.Spec.ExternalIPs)

	host.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "198.51.100.7"}}
	require.True(t, hasRequestedAddresses(host))
	guest.Spec.LoadBalancerIP = "198.51.100.9"
	require.False(t, hasRequestedAddresses(renderHostService(guest, host, nil)), "the status is of the last request")
}
