package loadbalancer

import (
	"maps"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/kube"
)

const metalLBKey, metalLBPool = "metallb.io/allow-shared-ip=k", "metallb.io/address-pool="

func TestEveryWayOfAskingKeepsTheAddress(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	c.IsDefault, c.Classes = true, []string{"kube-vip.io/kube-vip-class"}
	c.addPool("system", "private", "203.0.113.1").Selector = labels.Everything()
	c.had("a", "192.0.2.1", metalLBPool+"private")
	c.had("a", "192.0.2.2", metalLBPool+"no-longer-there")
	c.had("a", "192.0.2.3 192.0.2.4", kubeVIPAddresses+"=192.0.2.3,192.0.2.4")
	c.had("a", "192.0.2.4", kubeVIPAddresses+"=192.0.2.4")
	c.had("a", "192.0.2.5").Spec.LoadBalancerIP = "192.0.2.5"
	c.had("a", "192.0.2.5").Spec.LoadBalancerIP = "192.0.2.5"
	c.had("b", "192.0.2.5").Spec.LoadBalancerIP = "192.0.2.5"
	c.had("a", "192.0.2.6").Spec.LoadBalancerClass = &c.Classes[0]
	dualStack(c.had("a", "2001:db8::1 192.0.2.7"), corev1.IPFamilyPolicyRequireDualStack)
	c.requireShown(t, "192.0.2.1", "192.0.2.2", "192.0.2.3 192.0.2.4", "192.0.2.4", "192.0.2.5", "192.0.2.5", "192.0.2.5",
		"192.0.2.6", "192.0.2.7 2001:db8::1 "+reasonOutsidePools)
}

func TestAPrivateServiceGetsNoPublicAddress(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	private := c.addPool("system", "private", "203.0.113.1-203.0.113.9")
	private.Selector, private.OnlyOnRequest = labels.Everything(), true
	c.Pools[0], c.Pools[1] = private, c.Pools[0]
	c.add("a", metalLBPool+"private")
	c.add("a", "metallb.universe.tf/address-pool=internal")
	c.add("a", asks+"203.0.113.9")
	c.add("a")
	c.requireShown(t, "203.0.113.1", "NoPool", "203.0.113.9", "192.0.2.1")
	require.Contains(t, c.Services[1].Status.Conditions[0].Message, "metallb.universe.tf/address-pool")
}

func TestNamespacesShareAnAddressOnlyIfBothAskForIt(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	const asksForFirst = "metallb.io/loadBalancerIPs=192.0.2.1"
	c.add("a", metalLBKey, asksForFirst)
	c.add("b", metalLBKey).Spec.LoadBalancerIP = "192.0.2.1"
	c.add("c", "metallb.io/allow-shared-ip=guess", asksForFirst)
	c.add("c", kubeVIPAddresses+"=192.0.2.1")
	c.add("a", metalLBKey).Spec.Ports = c.Services[0].Spec.Ports
	c.requireShown(t, "192.0.2.1", "192.0.2.1", "AddressInUse", "AddressInUse", "192.0.2.2")
	c.Services = c.Services[4:]
	c.add("c", metalLBKey, asks+"192.0.2.2")
	c.requireShown(t, "192.0.2.2", "AddressInUse")
}

func TestANamespaceThatSharesAnAddressCannotTakeItOrItsPorts(t *testing.T) {
	c := newCluster("192.0.2.1")
	older, younger := c.add("a", metalLBKey, asks+"192.0.2.1"), c.add("b", metalLBKey, asks+"192.0.2.1")
	c.requireShown(t, "192.0.2.1", "192.0.2.1")
	delete(older.Annotations, "metallb.io/allow-shared-ip")
	c.requireShown(t, "192.0.2.1", "192.0.2.1")
	older.Spec.Ports = younger.Spec.Ports
	c.requireShown(t, "AddressInUse", "192.0.2.1")
}

func TestAnotherLoadBalancersFinalizerKeepsNoService(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	c.IsDefault = true
	running, deleted, retyped := c.had("a", "192.0.2.1"), c.had("a", "192.0.2.2"), c.had("a", "192.0.2.3")
	outside, theirs := c.had("a", "203.0.113.1"), c.had("a", "203.0.113.2")
	theirs.Spec.LoadBalancerClass = new("example.com/cloud")
	for _, service := range c.Services {
		service.Finalizers = []string{cleanupFinalizer, "example.com/other"}
	}
	c.sync()
	deleted.DeletionTimestamp, outside.DeletionTimestamp, theirs.DeletionTimestamp = &metav1.Time{}, &metav1.Time{}, &metav1.Time{}
	retyped.Spec.Type = corev1.ServiceTypeClusterIP
	c.sync()
	require.Equal(t, []int{2, 1, 1, 2, 2}, kube.Map([]*corev1.Service{running, deleted, retyped, outside, theirs},
		func(service *corev1.Service) int { return len(service.Finalizers) }))
	require.Contains(t, outside.Status.Conditions[0].Message, cleanupFinalizer)
}

func TestAnAddressIsShownOnlyOnceItIsServed(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	served := map[netip.Addr]bool{}
	c.Now, c.Pools[0].Serves = time.Unix(1e9, 0), func(ip netip.Addr) bool { return served[ip] }
	service := c.add("a")
	step := c.stepAfter
	require.Empty(t, step(0))
	require.Equal(t, "AddressNotServed", step(CheckPatience))
	served[netip.MustParseAddr("192.0.2.1")] = true
	require.Equal(t, "192.0.2.1", step(0))

	t.Log("It keeps its address while the one that it asks for is another machine's")
	router := netip.MustParseAddr("192.0.2.9")
	service.Annotations[kube.AddressesAnnotation] = router.String()
	require.Equal(t, "192.0.2.1", step(0))
	c.Pools[0].Duplicates = map[netip.Addr]string{router: "02:00:00:00:00:99"}
	require.Equal(t, "192.0.2.1 DuplicateAddress", step(0))
	served[router] = true
	require.Equal(t, "192.0.2.9", step(0))
}

func TestANewcomerCannotTakeASharedAddressBeforeItsStatusIsWritten(t *testing.T) {
	c := newCluster("192.0.2.1")
	older, owner := c.add("a", asks+"192.0.2.9"), c.add("b", metalLBKey, asks+"192.0.2.1")
	c.requireShown(t, "AddressNotAllowed", "192.0.2.1")
	older.Annotations = maps.Clone(owner.Annotations)
	c.Last = Allocate(c.Input)
	older.Spec.Ports = owner.Spec.Ports
	delete(older.Annotations, "metallb.io/allow-shared-ip")
	c.sync()
	require.Equal(t, []string{"AddressInUse", "192.0.2.1"}, kube.Map(c.Services, shown))
}

func TestAServiceOfKubeVIPWithTwoAddressesLosesOneOnlyByAValidEdit(t *testing.T) {
	c := newCluster("192.0.2.1-192.0.2.9")
	c.IsDefault = true
	service := c.had("a", "192.0.2.1 192.0.2.2", kubeVIPAddresses+"=192.0.2.1,192.0.2.2,192.0.2")
	c.requireShown(t, "192.0.2.1 192.0.2.2 InvalidRequest")
	c.Last = Allocate(c.Input)
	service.Annotations[kubeVIPAddresses] = "192.0.2.1"
	c.requireShown(t, "192.0.2.1")
}

// stepAfter runs an allocation that remembers the last, and returns what the first Service then shows.
func (c *cluster) stepAfter(wait time.Duration) string {
	c.Now = c.Now.Add(wait)
	if c.Last = Allocate(c.Input); !c.Last[0].isShown() {
		c.Last[0].applyTo(c.Services[0])
	}
	return shown(c.Services[0])
}

func TestPreferDualStackDoesWithoutAFamilyThatIsNotServed(t *testing.T) {
	c := newCluster("192.0.2.1", "2001:db8::1")
	c.Now, c.Pools[0].Serves = time.Unix(1e9, 0), netip.Addr.Is4
	dualStack(c.add("a"), corev1.IPFamilyPolicyPreferDualStack)
	require.Empty(t, c.stepAfter(0))
	require.Equal(t, "192.0.2.1 AddressNotServed", c.stepAfter(CheckPatience))
	c.Pools[0].Serves = netip.Addr.IsValid
	require.Equal(t, "2001:db8::1 192.0.2.1", c.stepAfter(0))
}

func TestANetworkThatAnswersForEveryAddressIsAskedSlowly(t *testing.T) {
	c := newCluster("192.0.2.0/24")
	pool := c.Pools[0]
	c.Now, pool.Serves, pool.Avoided = time.Unix(1e9, 0), netip.Addr.IsLoopback, sets.New[netip.Addr]()
	c.add("a")
	try := func(after time.Duration) {
		c.stepAfter(after)
		pool.Avoided.Insert(c.Last[0].Candidates[0].IP)
	}
	for range 100 {
		try(time.Millisecond)
	}
	require.Len(t, pool.Avoided, manyAvoided)
	try(CheckPatience)
	require.Len(t, pool.Avoided, manyAvoided+1)
}
