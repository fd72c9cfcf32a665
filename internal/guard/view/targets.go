package view

import (
	"cmp"
	"encoding/json"
	"net"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// Target is where one operand is probed on one member. Guards record theirs in config.ProbesAnnotation.
type Target struct {
	Scheme corev1.URIScheme `json:"scheme"`
	Host   string           `json:"host"`
	Port   int32            `json:"port"`
	Path   string           `json:"path"`
}

// URL is what the probe gets.
func (t Target) URL() string {
	return strings.ToLower(string(t.Scheme)) + "://" + t.address(t.Host) + config.Rooted(t.Path)
}

// address returns the host with the target's port.
func (t Target) address(host string) string { return net.JoinHostPort(host, strconv.Itoa(int(t.Port))) }

// onLoopback counts 0.0.0.0 and :: too, since a connection to either goes there.
func (t Target) onLoopback() bool {
	address, err := netip.ParseAddr(t.Host)
	return t.Host == "localhost" || err == nil && (address.IsLoopback() || address.IsUnspecified())
}

// RecordedTargets returns a guard's targets by operand. An unreadable record is none, which counts as drift.
func RecordedTargets(guard *corev1.Pod) map[string]Target {
	if guard == nil {
		return nil
	}
	return decodeTargets(guard.Annotations[config.ProbesAnnotation])
}

var decodeTargets = kube.Memoize(func(text string) (targets map[string]Target) {
	if json.Unmarshal([]byte(text), &targets) != nil {
		return nil
	}
	return targets
})

// resolveTarget works out where to probe the operand on m. A missing operand pod changes nothing for an
// existing guard and does not stop a new one, since the sickest member needs its guard most.
// The Host is empty if the member has no address at all.
func resolveTarget(operand config.Operand, m *Member, members []*Member, pods map[string]*corev1.Pod) Target {
	probe, pod, nodeIP := operand.Probe, pods[m.Name], nodeAddress(m.Node)
	recorded := RecordedTargets(m.Guard)[operand.Name]
	if probe.FromOperand {
		if own, found := declaredTarget(pod); found {
			own.Host = cmp.Or(own.Host, pod.Status.PodIP, recorded.Host, nodeIP)
			return own
		}
		if recorded.Host != "" {
			return recorded
		}
		for _, sibling := range members {
			if borrowed, found := declaredTarget(pods[sibling.Name]); found {
				if !borrowed.onLoopback() || kube.NodeHasAddress(sibling.Node, borrowed.Host) {
					borrowed.Host = nodeIP
				}
				return borrowed
			}
		}
	}
	resolved := Target{Scheme: probe.Scheme, Port: probe.Port, Path: probe.Path}
	switch probe.Host {
	case config.PodIP:
		if pod != nil {
			resolved.Host = pod.Status.PodIP
		}
		resolved.Host = cmp.Or(resolved.Host, recorded.Host, nodeIP)
	case config.NodeIP:
		resolved.Host = cmp.Or(nodeIP, recorded.Host)
	case config.Loopback:
		resolved.Host = "127.0.0.1"
		if address, err := netip.ParseAddr(nodeIP); err == nil && address.Is6() {
			resolved.Host = "::1"
		}
	}
	return resolved
}

// declaredTarget returns a pod's first HTTP readiness probe or, lacking one, its first HTTP liveness probe.
func declaredTarget(pod *corev1.Pod) (Target, bool) {
	if pod == nil {
		return Target{}, false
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
				return Target{Scheme: scheme, Host: get.Host, Port: port, Path: config.Rooted(get.Path)}, true
			}
		}
	}
	return Target{}, false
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

// withOurAnnotations returns a guard that library-go made, with the record of its image and target.
func withOurAnnotations(guard *corev1.Pod) *corev1.Pod {
	recorded := *guard
	known := labels.Set{config.ImageAnnotation: guard.Spec.Containers[0].Image}
	if probe := guard.Spec.Containers[0].ReadinessProbe; probe != nil && probe.HTTPGet != nil {
		get := probe.HTTPGet
		probed := Target{Scheme: get.Scheme, Host: get.Host, Port: get.Port.IntVal, Path: get.Path}
		known[config.ProbesAnnotation] = kube.JSON(map[string]Target{config.LibraryGoContainer: probed})
	}
	recorded.Annotations = labels.Merge(known, guard.Annotations)
	return &recorded
}
