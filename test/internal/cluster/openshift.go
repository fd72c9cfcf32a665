package cluster

import (
	"context"
	"path/filepath"

	"github.com/planeguard/planeguard/test/internal/repo"
)

// CRDs of openshift/api, by their path in that module.
const (
	ClusterOperatorCRD = "config/v1/zz_generated.crd-manifests/0000_00_cluster-version-operator_01_clusteroperators.crd.yaml"
	InfrastructureCRD  = "config/v1/zz_generated.crd-manifests/0000_10_config-operator_01_infrastructures-Default.crd.yaml"
	KubeSchedulerCRD   = "operator/v1/zz_generated.crd-manifests/0000_25_kube-scheduler_01_kubeschedulers.crd.yaml"
)

// InstallOpenShiftCRDs applies CRDs from the openshift/api module.
func (c *Cluster) InstallOpenShiftCRDs(ctx context.Context, crds ...string) error {
	dir, err := repo.ModuleDir(".", "github.com/openshift/api")
	if err != nil {
		return err
	}
	args := []string{"apply", "--server-side"}
	for _, crd := range crds {
		args = append(args, "-f", filepath.Join(dir, crd))
	}
	if _, err := c.Kubectl(ctx, args...); err != nil {
		return err
	}
	return c.AwaitCRDs(ctx)
}

// SetTopology sets the control-plane topology of Infrastructure/cluster, which it creates if need be.
func (c *Cluster) SetTopology(ctx context.Context, topology string) error {
	if err := c.Apply(ctx, `{"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure", "metadata": {"name": "cluster"}, "spec": {}}`); err != nil {
		return err
	}
	_, err := c.Kubectl(ctx, "patch", "infrastructure", "cluster", "--subresource=status", "--type=merge", "-p", `{"status":{"controlPlaneTopology":"`+topology+`"}}`)
	return err
}
