// Package check is the planeguard check command. It only reads, and needs nothing installed.
//
// command.go reads the cluster. layout.go works out from that, in a pure function, what would be guarded and what to
// set, with etcd.go for where etcd is, reports.go for what an installed guard says, and openshift.go for that platform.
// services.go says what would change for the Services of another load balancer, and endpoint.go what keeps clients from
// the API's virtual IP.
// print.go writes it out as the PlaneGuard to apply, with the rest as comments.
package check

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/loadbalancer"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// snapshot is everything that the advice is based on.
type snapshot struct {
	nodes []*corev1.Node
	// mirrorPods are those of kube-system that are labelled as kubeadm's.
	mirrorPods []*corev1.Pod
	// podSecurity is the level that kube-system enforces, or "".
	podSecurity string
	// tolerated are the keys of the taints that the installed operator tolerates.
	tolerated []string
	// planeGuard is nil if there is none.
	planeGuard *v1alpha1.PlaneGuard
	// services is what the pools would allocate from if they served every Service.
	services loadbalancer.Input
	endpoint endpoint
}

// NewCommand returns the command, which stores its exit code in exitCode.
func NewCommand(exitCode *int) *cobra.Command {
	var cluster connection.Connection
	command := &cobra.Command{
		Use:   "check",
		Short: "Show what would be guarded on this cluster, what cannot be seen, and the PlaneGuard to apply",
		Long: "Show which layout the control plane has, what would be guarded, what cannot be seen, and the " +
			"PlaneGuard to apply. It writes nothing.\nIt exits with 0 if that PlaneGuard is all that is needed, " +
			"with 1 if something is left to you, and with 2 if the cluster cannot be read.",
		Example: "  planeguard check\n" +
			"  planeguard check >planeguard.yaml && kubectl apply --server-side -f planeguard.yaml",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			defer connection.RelayStderr()()
			*exitCode = 2
			if err := cluster.Connect(); err != nil {
				return err
			}
			s, err := observe(command.Context(), &cluster)
			if err != nil {
				return errors.New(cluster.Explain(err))
			}
			found := assess(s)
			if err := found.print(command.OutOrStdout()); err != nil {
				return err
			}
			*exitCode = min(len(found.problems), 1)
			return nil
		},
	}
	cluster.AddFlags(command, manifests.Namespace)
	return command
}

func observe(ctx context.Context, c *connection.Connection) (s snapshot, _ error) {
	ctx, cancel := context.WithTimeout(ctx, connection.ReadTimeout)
	defer cancel()
	nodes, err := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return s, fmt.Errorf("listing Nodes: %w", err)
	}
	s.nodes = kube.Map(nodes.Items, func(node corev1.Node) *corev1.Node { return &node })
	labelled := metav1.ListOptions{LabelSelector: "tier=control-plane,component"}
	pods, err := c.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, labelled)
	if err != nil {
		return s, fmt.Errorf("listing the control plane's pods: %w", err)
	}
	s.mirrorPods = kube.Map(pods.Items, func(pod corev1.Pod) *corev1.Pod { return &pod })
	staticPods, err := observeStaticPods(ctx, c)
	if err != nil {
		return s, err
	}
	namespace, err := c.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return s, fmt.Errorf("reading namespace %s: %w", metav1.NamespaceSystem, err)
	}
	s.podSecurity = namespace.Labels[podSecurityLabel]
	replicas := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(manifests.Deployment().Spec.Selector)}
	operators, err := c.Kube.CoreV1().Pods(c.Namespace).List(ctx, replicas)
	if err != nil {
		return s, fmt.Errorf("listing the operator's pods: %w", err)
	}
	for _, pod := range operators.Items {
		s.tolerated = kube.Map(pod.Spec.Tolerations, func(t corev1.Toleration) string { return t.Key })
	}
	s.planeGuard, err = kube.Get(ctx, c.PlaneGuard.PlaneGuards().Get, v1alpha1.PlaneGuardName)
	if err != nil && !c.IsMissingCRD(ctx, err, "planeguards") {
		return s, fmt.Errorf("reading the PlaneGuard: %w", err)
	}
	pools := &v1alpha1.VirtualIPPoolList{}
	if s.planeGuard != nil {
		if pools, err = c.PlaneGuard.VirtualIPPools("").List(ctx, metav1.ListOptions{}); err != nil {
			return s, fmt.Errorf("listing VirtualIPPools: %w", err)
		} else if s.services, err = observeServices(ctx, c, s, staticPods, pools.Items); err != nil {
			return s, err
		}
	}
	s.endpoint = observeEndpoint(ctx, c, apiAddresses(staticPods, pools.Items, c.Namespace), s.nodes)
	return s, nil
}

// observeStaticPods returns the config of each static pod of planeguard vip-manifest, by its mirror pod's name.
func observeStaticPods(ctx context.Context, c *connection.Connection) (map[string]protocol.Config, error) {
	labelled := metav1.ListOptions{LabelSelector: protocol.Label}
	pods, err := c.Kube.CoreV1().Pods(protocol.StaticNamespace).List(ctx, labelled)
	if err != nil {
		return nil, fmt.Errorf("listing the static pods of virtual IPs: %w", err)
	}
	configs := map[string]protocol.Config{}
	for _, pod := range pods.Items {
		config, err := protocol.Decode(pod.Annotations[protocol.StaticAnnotation])
		if err == nil && kube.IsMirrorPod(&pod) {
			configs[pod.Name] = config
		}
	}
	return configs, nil
}
