package hostpod

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// guestNameAnnotation tells the host's administrator which of the guest's Services this is.
	guestNameAnnotation = "planeguard.dev/guest-service-name"
	// The host answers within milliseconds. If it refuses, that is unlikely to change at once.
	pendingRetry, refusedRetry = 200 * time.Millisecond, 10 * time.Second
)

// LoadBalancerConfig says how the host reaches the guest's node ports.
type LoadBalancerConfig struct {
	// PodSelector has the labels of the machines' pods that are to get traffic. The default is the labels that the pods
	// of all the Nodes have in common.
	PodSelector map[string]string `json:"podSelector"`
}

// LoadBalancerRules returns the rights in the host namespace that [Config.LoadBalancer] needs. By themselves they let
// a tenant take any address through a Service's externalIPs, so bind them only with an admission policy such as that of
// planeguard manifests cloud-host --load-balancer.
func LoadBalancerRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "services", "get", "create", "update", "delete")}
}

// loadBalancer keeps one Service on the host for each of the guest's. It leads to the guest's node ports.
type loadBalancer struct{ *Provider }

func (l loadBalancer) services() coreclient.ServiceInterface {
	return l.host.CoreV1().Services(l.config.Namespace)
}

func hostName(guest *corev1.Service) string { return "guest-" + string(guest.UID) }

// find returns nil if there is none.
func (l loadBalancer) find(ctx context.Context, guest *corev1.Service) (*corev1.Service, error) {
	host, err := kube.Get(ctx, l.services().Get, hostName(guest))
	if err != nil {
		return nil, fmt.Errorf("reading host Service %s/%s: %w", l.config.Namespace, hostName(guest), err)
	} else if host != nil && host.Labels[kube.GuestServiceLabel] != string(guest.UID) {
		return nil, fmt.Errorf("host Service %s/%s is someone else's", l.config.Namespace, host.Name)
	}
	return host, nil
}

func (loadBalancer) GetLoadBalancerName(_ context.Context, _ string, guest *corev1.Service) string {
	return hostName(guest)
}

func (l loadBalancer) GetLoadBalancer(
	ctx context.Context, _ string, guest *corev1.Service,
) (_ *corev1.LoadBalancerStatus, exists bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	host, err := l.find(ctx, guest)
	if host == nil {
		return nil, false, err
	}
	return statusForGuest(host), true, nil
}

func (l loadBalancer) EnsureLoadBalancer(
	ctx context.Context, _ string, guest *corev1.Service, nodes []*corev1.Node,
) (*corev1.LoadBalancerStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	host, isChanged, err := l.save(ctx, guest, nodes)
	if err != nil {
		return nil, err
	}
	switch condition := meta.FindStatusCondition(host.Status.Conditions, kube.ServiceAddressAssigned); {
	// The status is of an earlier request. A retry finds the host's answer to this one.
	case isChanged:
		return nil, cloudproviderapi.NewRetryError("waiting for the host to assign an address", pendingRetry)
	case condition == nil:
		retry := min(max(time.Since(host.CreationTimestamp.Time), pendingRetry), refusedRetry)
		return nil, cloudproviderapi.NewRetryError("the host has yet to assign an address; "+
			"if this lasts, it has no VirtualIPPool with spec.services", retry)
	case condition.Status != metav1.ConditionTrue:
		return nil, cloudproviderapi.NewRetryError("the host says: "+condition.Message, refusedRetry)
	case !hasRequestedAddresses(host):
		return nil, cloudproviderapi.NewRetryError("waiting for the host to assign the requested address", time.Second)
	}
	return statusForGuest(host), nil
}

// hasRequestedAddresses is false while the host's status is still the answer to an earlier request.
func hasRequestedAddresses(host *corev1.Service) bool {
	for _, item := range splitList(host.Annotations[kube.AddressesAnnotation]) {
		text, _, _ := strings.Cut(item, "/")
		ip, _ := netip.ParseAddr(text) // The host refuses what is no address.
		isIt := func(ingress corev1.LoadBalancerIngress) bool { return ingress.IP == ip.Unmap().String() }
		if !slices.ContainsFunc(host.Status.LoadBalancer.Ingress, isIt) {
			return false
		}
	}
	return true
}

func (l loadBalancer) UpdateLoadBalancer(
	ctx context.Context, _ string, guest *corev1.Service, nodes []*corev1.Node,
) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, _, err := l.save(ctx, guest, nodes)
	return err
}

func (l loadBalancer) EnsureLoadBalancerDeleted(ctx context.Context, _ string, guest *corev1.Service) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	host, err := l.find(ctx, guest)
	if host == nil {
		return err
	}
	return kube.IgnoreNotFound(l.services().Delete(ctx, host.Name, kube.SameUID(host)), host.Name)
}

// statusForGuest says Proxy, because the traffic reaches the guest at a node port and not at the address.
func statusForGuest(host *corev1.Service) *corev1.LoadBalancerStatus {
	status := &corev1.LoadBalancerStatus{}
	for _, ingress := range host.Status.LoadBalancer.Ingress {
		status.Ingress = append(status.Ingress,
			corev1.LoadBalancerIngress{IP: ingress.IP, IPMode: new(corev1.LoadBalancerIPModeProxy)})
	}
	return status
}

func (l loadBalancer) save(
	ctx context.Context, guest *corev1.Service, nodes []*corev1.Node,
) (host *corev1.Service, isChanged bool, _ error) {
	if err := checkSupported(guest); err != nil {
		return nil, false, err
	}
	existing, err := l.find(ctx, guest)
	if err != nil {
		return nil, false, err
	}
	selector, err := l.podSelector(ctx, nodes, existing)
	if err != nil {
		return nil, false, err
	}
	switch host = renderHostService(guest, existing, selector); {
	case existing == nil:
		host, err = l.services().Create(ctx, host, metav1.CreateOptions{})
	case equality.Semantic.DeepEqual(host, existing):
		return existing, false, nil
	default:
		host, err = l.services().Update(ctx, host, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, false, fmt.Errorf("writing host Service %s/%s: %w", l.config.Namespace, hostName(guest), err)
	}
	return host, true, nil
}

func checkSupported(guest *corev1.Service) error {
	if guest.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		return errors.New("spec.externalTrafficPolicy: the host cannot tell which Nodes have endpoints; use Cluster")
	} else if slices.ContainsFunc(guest.Spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort == 0 }) {
		return errors.New("spec.allocateLoadBalancerNodePorts: the host sends traffic to node ports; set it to true")
	}
	return nil
}

// renderHostService returns the desired Service on top of the existing one, which may be nil. It copies nothing that
// would let the guest have an address that the host has not given it.
func renderHostService(guest, existing *corev1.Service, selector map[string]string) *corev1.Service {
	host := existing.DeepCopy()
	if host == nil {
		host = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: hostName(guest)}}
		host.Spec.IPFamilies = guest.Spec.IPFamilies[:min(len(guest.Spec.IPFamilies), 1)]
	}
	metav1.SetMetaDataLabel(&host.ObjectMeta, kube.GuestServiceLabel, string(guest.UID))
	metav1.SetMetaDataAnnotation(&host.ObjectMeta, guestNameAnnotation, guest.Namespace+"/"+guest.Name)
	// These are only requests, which the host meets within the namespace's grant.
	requests := map[string]string{kube.AddressesAnnotation: guest.Spec.LoadBalancerIP}
	for _, key := range []string{kube.AddressesAnnotation, kube.PoolAnnotation, kube.SharingKeyAnnotation} {
		delete(host.Annotations, key)
		if value := guest.Annotations[key]; value != "" {
			requests[key] = value
		}
		// The guest's namespaces are all one on the host, and must no more share an address than the host's may.
		if key == kube.SharingKeyAnnotation && requests[key] != "" {
			requests[key] = guest.Namespace + "/" + requests[key]
		}
		if requests[key] != "" {
			host.Annotations[key] = requests[key]
		}
	}
	spec := &host.Spec
	spec.Type, spec.LoadBalancerClass = corev1.ServiceTypeLoadBalancer, new(kube.LoadBalancerClass)
	spec.AllocateLoadBalancerNodePorts, spec.Selector = new(false), selector
	spec.IPFamilyPolicy, spec.LoadBalancerSourceRanges = guest.Spec.IPFamilyPolicy, guest.Spec.LoadBalancerSourceRanges
	if len(spec.LoadBalancerSourceRanges) == 0 {
		spec.LoadBalancerSourceRanges = splitList(guest.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey])
	}
	spec.SessionAffinity, spec.SessionAffinityConfig = guest.Spec.SessionAffinity, guest.Spec.SessionAffinityConfig
	spec.Ports = kube.Map(guest.Spec.Ports, func(port corev1.ServicePort) corev1.ServicePort {
		return corev1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, Port: port.Port, TargetPort: intstr.FromInt32(port.NodePort),
		}
	})
	return host
}

func splitList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// changingLabels differ between the pods of one set, now or after its next rollout.
var changingLabels = []string{
	appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, appsv1.ControllerRevisionHashLabelKey,
	appsv1.DefaultDeploymentUniqueLabelKey,
}

// podSelector keeps that of the existing Service, which may be nil, while no Node has a pod to go by.
func (l loadBalancer) podSelector(
	ctx context.Context, nodes []*corev1.Node, existing *corev1.Service,
) (common map[string]string, _ error) {
	if configured := l.config.LoadBalancer.PodSelector; len(configured) > 0 {
		return configured, nil
	}
	for _, node := range nodes {
		name, err := l.podName(node)
		if err != nil {
			continue // It is not our machine.
		}
		pod, err := l.livePod(ctx, name)
		if err != nil {
			return nil, err
		} else if pod == nil {
			continue
		}
		if common == nil {
			common = map[string]string{}
			maps.Copy(common, pod.Labels)
		}
		maps.DeleteFunc(common, func(key, value string) bool {
			other, isLabelled := pod.Labels[key]
			return !isLabelled || other != value || slices.Contains(changingLabels, key)
		})
	}
	if common == nil && existing != nil {
		return existing.Spec.Selector, nil
	} else if len(common) == 0 {
		return nil, errors.New("the pods of the Nodes have no label in common, or every Node is excluded from load " +
			"balancers; set loadBalancer.podSelector in the cloud config")
	}
	return common, nil
}
