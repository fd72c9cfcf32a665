package view

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// FormerMember is a node that matches no selector any more, and may still run a voter of etcd. It keeps a pod, whose
// eviction the agents refuse. Its agent's config is kept too, as the only record of which voter runs there.
type FormerMember struct {
	Name string
	// Pods are its guard and its placeholder, as far as they exist and are not terminating.
	Pods []*corev1.Pod
}

// findFormerMembers takes their pods out of the Strays.
func (s *State) findFormerMembers() {
	for _, node := range s.nodesThatLeft() {
		isItsPod := func(pod *corev1.Pod) bool {
			return NodeOfPod(s.Guard, s.AgentConfigs, pod.Name) == node && pod.DeletionTimestamp == nil
		}
		if s.mayVote(node) && !slices.Contains(s.DeletedOrReleased, node) {
			s.FormerMembers = append(s.FormerMembers, FormerMember{Name: node, Pods: kube.Filter(s.Strays, isItsPod)})
			s.Strays = slices.DeleteFunc(s.Strays, isItsPod)
		}
	}
}

// NodeOfPod returns the member or former member whose guard or placeholder has this name, or "". The pod need not
// exist.
func NodeOfPod(guard config.Guard, agentConfigs map[string]string, pod string) string {
	for node := range agentConfigs {
		if pod == guard.PodName(node) || pod == guard.PlaceholderName(node) {
			return node
		}
	}
	return ""
}

func (s *State) mayVote(node string) bool {
	stored := decodeConfig(s.AgentConfigs[node])
	if stored == nil {
		return false
	}
	mayBeIt := func(e *EtcdMember) bool { return e.ID == stored.EtcdID || stored.EtcdID == "" && e.Host == nil }
	return s.readsEtcd() && !s.Etcd.Complete || slices.ContainsFunc(s.Etcd.Voters(), mayBeIt)
}

// nodesThatLeft returns those that still have an agent's config, and are no members.
func (s Snapshot) nodesThatLeft() []string {
	return kube.Filter(slices.Sorted(maps.Keys(s.AgentConfigs)), func(name string) bool {
		return !slices.ContainsFunc(s.Nodes, func(node *corev1.Node) bool { return node.Name == name })
	})
}

// readDeletedOrReleased asks the API server, since a cache may have only the Nodes of members. A Node counts as deleted
// only once Kubernetes has collected its pods, since it may register again.
func (s Snapshot) readDeletedOrReleased(
	ctx context.Context, client kubernetes.Interface, guard config.Guard,
) (names []string, _ error) {
	for _, name := range s.nodesThatLeft() {
		hasPod := slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool {
			return guard.Owns(pod) && pod.Spec.NodeName == name && pod.DeletionTimestamp == nil
		})
		node, err := kube.Get(ctx, client.CoreV1().Nodes().Get, name)
		if err != nil {
			return nil, err
		} else if node == nil && !hasPod || node != nil && IsReleased(node, guard.Name) {
			names = append(names, name)
		}
	}
	return names, nil
}
