package guard

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// DropInWithPolicy returns the Config of a guard that takes the place of library-go's, and can hand back to it, without
// replacing a pod. The arguments are those that the static pod builder gets. The image needs bash, sleep and xargs.
//
// Like library-go's, it ignores managementState, and gives a member no guard until that has an operand pod. Unlike
// library-go's, it probes the operands itself, and so notices a power cut within seconds. Where a network policy keeps
// it from them, it does without.
// Append any extra node selector to NodeSelectors.
func DropInWithPolicy(
	namespace, staticPodName, image string, operandPods labels.Selector, port int32, path string,
	policy *policyv1.UnhealthyPodEvictionPolicyType,
) Config {
	return Config{
		UnhealthyPodEvictionPolicy: ptr.Deref(policy, ""),

		DropIn: true, Name: staticPodName, Namespace: namespace, Image: image, UserNamespace: true,
		ActiveProbe:   true,
		NodeSelectors: []labels.Selector{labels.Set{kube.MasterLabel: ""}.AsSelector()},
		Operands: []Operand{{
			Name: config.LibraryGoContainer, Selector: operandPods,
			Probe: Probe{Port: port, Path: path, PeriodSeconds: 5, TimeoutSeconds: 5, FailureThreshold: 3},
		}},
	}
}
