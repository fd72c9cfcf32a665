package loadbalancer

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

type cluster struct {
	Input
	created int
}

func newCluster(ranges ...string) *cluster {
	c := &cluster{Input: Input{Awaited: &netipx.IPSet{}, NamespaceLabels: func(name string) labels.Set { return labels.Set{"name": name} }}}
	c.addPool("system", "apps", ranges...).Selector = labels.Everything()
	return c
}

func (c *cluster) addPool(namespace, name string, ranges ...string) *Pool {
	set := protocol.ParseSet(ranges)
	c.Pools = append(c.Pools, &Pool{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}, Ranges: set, Kept: set})
	return c.Pools[len(c.Pools)-1]
}

// add takes annotations as KEY=VALUE. Each Service has a port of its own.
func (c *cluster) add(namespace string, annotations ...string) *corev1.Service {
	c.created++
	name := fmt.Sprint("s", c.created)
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Annotations: map[string]string{}},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(kube.LoadBalancerClass),
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Ports: []corev1.ServicePort{{Port: int32(c.created)}},
		},
	}
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		service.Annotations[key] = value
	}
	c.Services = append(c.Services, service)
	return service
}

// sync is a new leader's first, with every write done.
func (c *cluster) sync() {
	for _, assignment := range Allocate(c.Input) {
		if !assignment.isShown() {
			assignment.applyTo(assignment.Service)
		}
	}
}

// had adds a Service with no class, to which another load balancer has given the addresses.
func (c *cluster) had(namespace, addresses string, annotations ...string) *corev1.Service {
	service := c.add(namespace, annotations...)
	service.Spec.LoadBalancerClass = nil
	for address := range strings.FieldsSeq(addresses) {
		service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: address})
	}
	return service
}

// shown returns a Service's addresses, and the reason of its condition unless all is well.
func shown(service *corev1.Service) string {
	words := kube.Map(ingressOf(service), netip.Addr.String)
	for _, condition := range service.Status.Conditions {
		if condition.Status != metav1.ConditionTrue {
			words = append(words, condition.Reason)
		}
	}
	return strings.Join(words, " ")
}

func (c *cluster) requireShown(t *testing.T, want ...string) {
	t.Helper()
	for range 2 { // The second sync must change nothing.
		c.sync()
		require.Equal(t, want, kube.Map(c.Services, shown))
	}
}

func dualStack(service *corev1.Service, policy corev1.IPFamilyPolicy) {
	service.Spec.IPFamilies, service.Spec.IPFamilyPolicy = []corev1.IPFamily{corev1.IPv6Protocol, corev1.IPv4Protocol}, &policy
}

const asks, sharing = kube.AddressesAnnotation + "=", kube.SharingKeyAnnotation + "=k"

func TestAddressesAreGivenInOrderAndReleased(t *testing.T) {
	c := newCluster("192.0.2.255-192.0.3.5")
	c.Reserved = map[netip.Addr]string{netip.MustParseAddr("192.0.3.1"): "static pod api"}
	c.NodeAddresses = map[netip.Addr]string{netip.MustParseAddr("192.0.3.2"): "m1"}
	first := c.add("a")
	c.add("a")
	c.add("a")
	c.add("a", asks+"192.0.3.3") // A request comes before an older Service that would take anything.
	c.requireShown(t, "192.0.3.4", "192.0.3.5", "PoolExhausted", "192.0.3.3")
	first.Spec.Type, first.Status.LoadBalancer.Ingress = corev1.ServiceTypeClusterIP, nil
	c.requireShown(t, "", "192.0.3.5", "192.0.3.4", "192.0.3.3")
	require.Empty(t, first.Status.Conditions)
}

func TestABadRequestTakesNothingAway(t *testing.T) {
	for request, reason := range map[string]string{
		asks + "192.0.2.2":            "AddressInUse",
		asks + "203.0.113.1":          "AddressNotAllowed",
		asks + "192.0.2.3,192.0.2.4":  "InvalidRequest",
		asks + "192.0.2.4/30":         "InvalidRequest",
		asks + "2001:db8::1":          "InvalidRequest",
		asks + "lb.example.com":       "InvalidRequest",
		kube.PoolAnnotation + "=typo": "NoPool",
	} {
		c := newCluster("192.0.2.1-192.0.2.9")
		edited := c.add("a")
		c.add("a")
		c.sync()
		key, value, _ := strings.Cut(request, "=")
		edited.Annotations[key] = value
		c.add("a", request)
		c.requireShown(t, "192.0.2.1 "+reason, "192.0.2.2", reason)
		edited.Annotations = map[string]string{kube.AddressesAnnotation: " 192.0.2.7/32,\r\n", kube.PoolAnnotation: "Apps "}
		c.requireShown(t, "192.0.2.7", "192.0.2.2", reason)
	}
}

func TestDualStack(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9", "2001:db8::-2001:db8::1")
	dualStack(c.add("a", asks+"192.0.2.9"), corev1.IPFamilyPolicyRequireDualStack)
	dualStack(c.add("a"), corev1.IPFamilyPolicyPreferDualStack)
	dualStack(c.add("a"), corev1.IPFamilyPolicyRequireDualStack)
	c.requireShown(t, "2001:db8::1 192.0.2.9", "192.0.2.1", "192.0.2.2 PoolExhausted")
}

func TestSharing(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	first := c.add("a", sharing)
	second := c.add("a", "metallb.io/allow-shared-ip=k")
	c.add("b", sharing)
	c.add("a", sharing).Spec.Ports = first.Spec.Ports
	c.add("a", sharing).Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	c.requireShown(t, "192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4")
	c.Services = c.Services[:2]
	c.add("b", sharing, asks+"192.0.2.1")
	c.add("a", sharing, asks+"192.0.2.1").Spec.Ports = first.Spec.Ports
	c.requireShown(t, "192.0.2.1", "192.0.2.1", "AddressInUse", "CannotShare")
	require.NotContains(t, c.Services[2].Status.Conditions[0].Message, first.Name)
	second.Annotations = nil
	c.requireShown(t, "192.0.2.1", "192.0.2.2", "AddressInUse", "CannotShare")
}

func TestServicesOfAnotherLoadBalancerKeepTheirAddresses(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	had := func(address string, annotations ...string) *corev1.Service {
		return c.had("a", address, annotations...)
	}
	had("192.0.2.1")
	had("192.0.2.5", kubeVIPAddresses+"=192.0.2.5")
	had("192.0.2.5", kubeVIPAddresses+"=192.0.2.5")
	outside := had("203.0.113.1")
	outside.Spec.ExternalIPs = []string{"192.0.2.2"}
	c.add("a")
	c.requireShown(t, "192.0.2.1", "192.0.2.5", "192.0.2.5", "203.0.113.1", "192.0.2.3")
	require.Empty(t, outside.Status.Conditions, "it is not ours")

	c.IsDefault = true
	c.requireShown(t, "192.0.2.1", "192.0.2.5", "192.0.2.5", "203.0.113.1 "+reasonOutsidePools, "192.0.2.3")
	outside.Annotations[kube.PoolAnnotation] = "typo"
	c.requireShown(t, "192.0.2.1", "192.0.2.5", "192.0.2.5", "203.0.113.1 "+reasonOutsidePools, "192.0.2.3")
	outside.Annotations[kube.PoolAnnotation] = "apps"
	c.requireShown(t, "192.0.2.1", "192.0.2.5", "192.0.2.5", "192.0.2.2", "192.0.2.3")

	c.IsDefault = false // As when the PlaneGuard is deleted.
	require.False(t, slices.ContainsFunc(Allocate(c.Input), func(a *Assignment) bool { return len(a.Addresses) == 0 }))
}

func TestAnAddressThatAPendingServiceGetsElsewhereIsLeftAlone(t *testing.T) {
	c := newCluster()
	c.IsDefault = true
	service := c.add("a")
	service.Spec.LoadBalancerClass = nil
	c.requireShown(t, "NoPool")
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "203.0.113.1"}}
	c.requireShown(t, "203.0.113.1 "+reasonOutsidePools)
}

func TestNoChangeOfThePoolsTakesAnAddressAway(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	c.add("a")
	c.sync()
	c.Pools[0].Ranges, c.Pools[0].Selector = protocol.ParseSet([]string{"192.0.2.9"}), labels.Set{"name": "b"}.AsSelector()
	c.add("a")
	c.add("b")
	c.requireShown(t, "192.0.2.1", "NoPool", "192.0.2.9")
	c.Awaited, c.Pools = c.Pools[0].Ranges, nil
	c.requireShown(t, "192.0.2.1 "+reasonOutsidePools, "NoPool", "192.0.2.9 PoolNotConfigured")
	c.addPool("system", "other", "203.0.113.1").Selector = labels.Everything()
	c.requireShown(t, "192.0.2.1 "+reasonOutsidePools, "203.0.113.1", "192.0.2.9 PoolNotConfigured")
	c.addPool("system", "apps", "192.0.2.1-192.0.2.9").Selector = labels.Everything()
	c.requireShown(t, "192.0.2.1", "203.0.113.1", "192.0.2.9")
}

func TestATenantGetsOnlyItsGrant(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	c.Grants = map[string][]netip.Prefix{"blue": {netip.MustParsePrefix("192.0.2.0/31"), netip.MustParsePrefix("203.0.113.0/30")}}
	c.addPool("blue", "own", "203.0.113.1-203.0.113.9")
	guest := func(namespace string, annotations ...string) {
		c.add(namespace, annotations...).Labels = map[string]string{kube.GuestServiceLabel: "uid"}
	}
	c.add("other")
	c.add("other", asks+"192.0.2.1")
	c.add("other", asks+"203.0.113.1")
	guest("green")
	guest("blue", asks+"192.0.2.2")
	guest("blue", asks+"203.0.113.9")
	guest("blue")
	guest("blue")
	c.requireShown(t, "192.0.2.2", "AddressNotAllowed", "AddressNotAllowed", "NoPool", "AddressNotAllowed", "AddressNotAllowed", "192.0.2.1", "203.0.113.1")

	c.Services, c.Grants = c.Services[6:], nil
	c.requireShown(t, "NoPool", "NoPool")
}

func TestAHugeRangeIsUsedUpToTheLimit(t *testing.T) {
	c := newCluster("2001:db8::/64")
	for range protocol.MaxServiceAddresses + 1 {
		c.add("a").Spec.IPFamilies[0] = corev1.IPv6Protocol
	}
	c.sync()
	require.Equal(t, []string{"2001:db8::1000", "PoolExhausted"}, kube.Map(c.Services[protocol.MaxServiceAddresses-1:], shown))
	require.Contains(t, c.Services[protocol.MaxServiceAddresses].Status.Conditions[0].Message, "add another pool")
}

// Writes are lost and leaders change at random.
func TestNoAddressIsGivenTwiceOrTakenFromAnUntouchedService(t *testing.T) {
	for seed := range uint64(200) {
		random, c := rand.New(rand.NewPCG(seed, 0)), newCluster("192.0.2.1-192.0.2.6")
		c.Pools[0].Serves = func(netip.Addr) bool { return seed%2 == 0 || random.IntN(2) == 0 }
		for range 60 {
			switch roll := random.IntN(10); {
			case roll < 4 || len(c.Services) == 0:
				c.add("a")
			case roll < 6:
				i := random.IntN(len(c.Services))
				c.Services = slices.Delete(c.Services, i, i+1)
			case roll < 8:
				touched := c.Services[random.IntN(len(c.Services))]
				touched.Annotations[kube.AddressesAnnotation] = fmt.Sprint("192.0.2.", 1+random.IntN(7))
			default:
				c.Last = nil
			}
			c.Last = Allocate(c.Input)
			owners := map[netip.Addr]string{}
			for _, assignment := range c.Last {
				service := assignment.Service
				if had := ingressOf(service); had != nil && len(service.Annotations) == 0 {
					require.Equal(t, had, assignment.IPs(), "seed %d", seed)
				}
				if random.IntN(3) > 0 {
					assignment.applyTo(service)
				}
				for _, ip := range append(ingressOf(service), assignment.IPs()...) {
					require.Contains(t, []string{"", service.Name}, owners[ip], "seed %d: %s", seed, ip)
					owners[ip] = service.Name
				}
			}
		}
	}
}
