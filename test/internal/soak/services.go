package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

// serviceRange is small, so that each address is given out many times.
const serviceRange = kubeadm.Front4 + "120-" + kubeadm.Front4 + "126"

// services are the LoadBalancer Services of one run. They have no pods: the soak asks by ARP who serves them.
type services struct {
	*soak
	api *cluster.Cluster
	// lasting stay for the whole run, and passing come and go.
	lasting, passing []service
	created          int
}

// service is a Service with the address that it was first seen to have.
type service struct {
	name, address string
	since         time.Time
}

// startServices creates a Service of each traffic policy. The Local one has endpoints on two of the members.
func (s *soak) startServices(t *testing.T) *services {
	all := &services{soak: s, api: s.client()}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: "local", Labels: map[string]string{discoveryv1.LabelServiceName: "local"}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	for _, m := range s.members[:2] {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{m.IP}, NodeName: &m.Name})
	}
	_, err := all.api.Kube.DiscoveryV1().EndpointSlices(s.namespace()).Create(t.Context(), slice, metav1.CreateOptions{})
	require.NoError(t, err)
	for name, policy := range map[string]corev1.ServiceExternalTrafficPolicy{
		"cluster": corev1.ServiceExternalTrafficPolicyCluster, "local": corev1.ServiceExternalTrafficPolicyLocal,
	} {
		var created service
		cluster.Eventually(t, func() (err error) { created, err = all.create(name, policy); return err })
		cluster.Eventually(t, func() error { return answeredBy(created.address, 1) })
		all.lasting = append(all.lasting, created)
	}
	return all
}

// create may be repeated, and succeeds once the Service has an address.
func (s *services) create(name string, policy corev1.ServiceExternalTrafficPolicy) (service, error) {
	address, err := s.addressOf(name)
	if apierrors.IsNotFound(err) {
		_, err = s.api.Kube.CoreV1().Services(s.namespace()).Create(s.lifetime, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.ServiceSpec{
				Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: ptr.To("planeguard.dev/vip"),
				ExternalTrafficPolicy: policy, Ports: []corev1.ServicePort{{Port: traffic.Port}},
			},
		}, metav1.CreateOptions{})
	}
	_, notAnAddress := netip.ParseAddr(address)
	return service{name, address, time.Now()}, errors.Join(err, notAnAddress)
}

func (s *services) addressOf(name string) (string, error) {
	stored, err := s.api.Kube.CoreV1().Services(s.namespace()).Get(s.lifetime, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return cluster.Ingress(stored), nil
}

// replaceServices adds a Service, and deletes one of those that have been there a while.
func (s *services) replaceServices(ctx context.Context, random *rand.Rand) {
	s.created++
	var created service
	if !s.keepTrying(s.lifetime, "get an address for a Service", func() (err error) {
		created, err = s.create(fmt.Sprint("service", s.created), corev1.ServiceExternalTrafficPolicyCluster)
		return err
	}) {
		return
	}
	s.keepTrying(s.lifetime, "see a new Service served", func() error { return answeredBy(created.address, 1) })
	if s.passing = append(s.passing, created); len(s.passing) < 4 || !pause(ctx, random, 5, 30) {
		return
	}
	i := random.IntN(len(s.passing))
	s.remove(s.passing[i])
	s.passing = slices.Delete(s.passing, i, i+1)
}

// remove checks that the Service has kept its address, deletes it, and waits until nobody serves the address.
func (s *services) remove(old service) {
	var address string
	s.keepTrying(s.lifetime, "read a Service", func() (err error) { address, err = s.addressOf(old.name); return err })
	if address != old.address {
		s.record(AddressChanged, old.address, old.since, time.Now(), fmt.Sprintf("%s now has %q", old.name, address))
	}
	s.record(Assigned, old.address, old.since, time.Now(), old.name)
	s.keepTrying(s.lifetime, "delete a Service", func() error {
		err := s.api.Kube.CoreV1().Services(s.namespace()).Delete(s.lifetime, old.name, metav1.DeleteOptions{})
		if !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it is still there"))
		}
		return answeredBy(old.address, 0)
	})
}

func (s *services) removeAll() {
	for _, old := range slices.Concat(s.lasting, s.passing) {
		s.remove(old)
	}
}

func answeredBy(address string, wanted int) error {
	responders, err := traffic.Responders(address)
	return errors.Join(err, cluster.Expect(responders == wanted, "%d nodes answer for %s", responders, address))
}
