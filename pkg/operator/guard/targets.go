package guard

import (
	"cmp"
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/internal/kube"
)

// target is where one operand is probed on one member. Guards record theirs in probesAnnotation.
type target struct {
	Scheme corev1.URIScheme `json:"scheme"`
	Host   string           `json:"host"`
	Port   int32            `json:"port"`
	Path   string           `json:"path"`
}

func (t target) url() string {
	return strings.ToLower(string(t.Scheme)) + "://" + t.address(t.Host) + rooted(t.Path)
}

// address returns the host with the target's port.
func (t target) address(host string) string { return net.JoinHostPort(host, strconv.Itoa(int(t.Port))) }

// onLoopback counts 0.0.0.0 and :: too, since a connection to either goes there.
func (t target) onLoopback() bool {
	address, err := netip.ParseAddr(t.Host)
	return t.Host == "localhost" || err == nil && (address.IsLoopback() || address.IsUnspecified())
}

func rooted(path string) string {
	return "/" + strings.TrimPrefix(path, "/")
}

// recordedTargets returns a guard's targets by operand. An unreadable record is none, which counts as drift.
func recordedTargets(guard *corev1.Pod) map[string]target {
	if guard == nil {
		return nil
	}
	return decodeTargets(guard.Annotations[probesAnnotation])
}

var decodeTargets = kube.Memoize(func(text string) (targets map[string]target) {
	if json.Unmarshal([]byte(text), &targets) != nil {
		return nil
	}
	return targets
})

// operandPods returns the operand's pod on each node. Of several, it takes the one most likely to be serving.
func operandPods(operand Operand, pods []*corev1.Pod) map[string]*corev1.Pod {
	pods = kube.Filter(pods, func(pod *corev1.Pod) bool {
		selected := operand.Selector != nil && operand.Selector.Matches(labels.Set(pod.Labels))
		return selected && !kube.IsPodFinished(pod) && pod.Labels[NameLabel]+pod.Labels[AgentLabel] == ""
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			kube.TrueFirst(a.DeletionTimestamp == nil, b.DeletionTimestamp == nil),
			kube.TrueFirst(a.Status.PodIP != "", b.Status.PodIP != ""),
			kube.TrueFirst(kube.IsMirrorPod(a), kube.IsMirrorPod(b)),
			kube.TrueFirst(kube.IsPodReady(a), kube.IsPodReady(b)),
			b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	byNode := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byNode[pod.Spec.NodeName] = cmp.Or(byNode[pod.Spec.NodeName], pod)
	}
	return byNode
}

// resolveTarget works out where to probe the operand on m. A missing operand pod changes nothing for an
// existing guard and does not stop a new one, since the sickest member needs its guard most.
// The Host is empty if the member has no address at all.
func resolveTarget(operand Operand, m *member, members []*member, pods map[string]*corev1.Pod) target {
	probe, pod, nodeIP := operand.Probe, pods[m.name], nodeAddress(m.node)
	recorded := recordedTargets(m.guard)[operand.Name]
	if probe.FromOperand {
		if own, found := declaredTarget(pod); found {
			own.Host = cmp.Or(own.Host, pod.Status.PodIP, recorded.Host, nodeIP)
			return own
		}
		if recorded.Host != "" {
			return recorded
		}
		for _, sibling := range members {
			if borrowed, found := declaredTarget(pods[sibling.name]); found {
				if !borrowed.onLoopback() || kube.NodeHasAddress(sibling.node, borrowed.Host) {
					borrowed.Host = nodeIP
				}
				return borrowed
			}
		}
	}
	resolved := target{Scheme: probe.Scheme, Port: probe.Port, Path: probe.Path}
	switch probe.Host {
	case PodIP:
		if pod != nil {
			resolved.Host = pod.Status.PodIP
		}
		resolved.Host = cmp.Or(resolved.Host, recorded.Host, nodeIP)
	case NodeIP:
		resolved.Host = cmp.Or(nodeIP, recorded.Host)
	case Loopback:
		resolved.Host = "127.0.0.1"
		if address, err := netip.ParseAddr(nodeIP); err == nil && address.Is6() {
			resolved.Host = "::1"
		}
	}
	return resolved
}

// declaredTarget returns a pod's first HTTP readiness probe or, lacking one, its first HTTP liveness probe.
func declaredTarget(pod *corev1.Pod) (target, bool) {
	if pod == nil {
		return target{}, false
	}
	for _, probeOf := range []func(corev1.Container) *corev1.Probe{
		func(c corev1.Container) *corev1.Probe { return c.ReadinessProbe },
		func(c corev1.Container) *corev1.Probe { return c.LivenessProbe },
	} {
		for _, container := range pod.Spec.Containers {
			probe := probeOf(container)
			if probe == nil || probe.HTTPGet == nil {
				continue
			}
			get := probe.HTTPGet
			if port := portNumber(get.Port, container); port != 0 {
				scheme := cmp.Or(get.Scheme, corev1.URISchemeHTTP)
				return target{Scheme: scheme, Host: get.Host, Port: port, Path: rooted(get.Path)}, true
			}
		}
	}
	return target{}, false
}

// portNumber returns zero for a name that the container lacks.
func portNumber(port intstr.IntOrString, container corev1.Container) int32 {
	hasName := func(p corev1.ContainerPort) bool { return port.Type == intstr.String && p.Name == port.StrVal }
	return cmp.Or(port.IntVal, kube.Find(container.Ports, hasName).ContainerPort)
}

func nodeAddress(node *corev1.Node) string {
	first := func(wanted corev1.NodeAddressType) string {
		return kube.Find(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == wanted }).Address
	}
	return cmp.Or(first(corev1.NodeInternalIP), first(corev1.NodeExternalIP))
}
