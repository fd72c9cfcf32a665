package consumer

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// These are the example operator's.
const (
	// ExampleOperand is the namespace, name and label of its static pod.
	ExampleOperand = "openshift-kube-scheduler"
	ExamplePort    = 10260
	// ExampleAccount is in the namespace of the planeguard operator.
	ExampleAccount = "scheduler-operator"
)

// PrepareForExample gives a cluster what examples/README.md asks for, but for the labels of its Nodes.
func PrepareForExample(ctx context.Context, c *cluster.Cluster, planeguard, example string) error {
	role, err := exec.CommandContext(ctx, example, "role").Output()
	return errors.Join(err,
		c.Install(ctx, planeguard, "--crds"),
		c.InstallOpenShiftCRDs(ctx, cluster.KubeSchedulerCRD, cluster.ClusterOperatorCRD, cluster.InfrastructureCRD),
		c.SetTopology(ctx, "HighlyAvailable"), c.Apply(ctx, Manifest("cluster")), c.Apply(ctx, string(role)),
		c.Apply(ctx, fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: %[2]s}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[2]s, name: %[3]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[3]s},
 roleRef: {kind: ClusterRole, name: %[3]s}, subjects: [{kind: ServiceAccount, namespace: %[2]s, name: %[3]s}]}
`, ExampleOperand, cluster.OperatorNamespace, ExampleAccount)),
		c.AwaitRight(ctx, cluster.OperatorNamespace, ExampleAccount, "list", "nodes"))
}
