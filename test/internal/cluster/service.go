package cluster

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServiceRanges returns the field of a pool's spec that gives Services these addresses.
func ServiceRanges(ranges ...string) string { return "services: {addresses: " + List(ranges...) + "}" }

// Ingress returns the addresses in a Service's status, and the reason of any condition that is False.
func Ingress(service *corev1.Service) string {
	var words []string
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		words = append(words, ingress.IP)
	}
	for _, condition := range service.Status.Conditions {
		if condition.Status == metav1.ConditionFalse {
			words = append(words, condition.Reason)
		}
	}
	return strings.Join(words, " ")
}

// AwaitIngress waits until Ingress returns what is wanted.
func (c *Cluster) AwaitIngress(t testing.TB, namespace, name, want string) {
	t.Helper()
	Eventually(t, func() error {
		service, err := c.Kube.CoreV1().Services(namespace).Get(t.Context(), name, metav1.GetOptions{})
		return errors.Join(err, Expect(Ingress(service) == want, "Service %s has %+v, want %q", name, service.Status, want))
	})
}
