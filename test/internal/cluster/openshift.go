package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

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
	for _, file := range crds {
		var crd map[string]any
		data, err := os.ReadFile(filepath.Join(dir, file))
		if err := errors.Join(err, yaml.Unmarshal(data, &crd)); err != nil {
			return err
		}
		if file == InfrastructureCRD { // Its rules for the platforms' addresses need Kubernetes 1.31.
			DeleteKeys(crd, "x-kubernetes-validations")
		}
		data, err = json.Marshal(crd)
		if err := errors.Join(err, c.Apply(ctx, string(data))); err != nil {
			return err
		}
	}
	return c.AwaitCRDs(ctx)
}

// DeleteKeys deletes the keys at any depth of a decoded object.
func DeleteKeys(node any, keys ...string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			DeleteKeys(item, keys...)
		}
	case map[string]any:
		for _, key := range keys {
			delete(node, key)
		}
		for _, child := range node {
			DeleteKeys(child, keys...)
		}
	}
}

// SetTopology sets the control-plane topology of Infrastructure/cluster, which it creates if need be.
func (c *Cluster) SetTopology(ctx context.Context, topology string) error {
	if err := c.Apply(ctx, `{"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure", "metadata": {"name": "cluster"}, "spec": {}}`); err != nil {
		return err
	}
	_, err := c.Kubectl(ctx, "patch", "infrastructure", "cluster", "--subresource=status", "--type=merge", "-p", `{"status":{"controlPlaneTopology":"`+topology+`"}}`)
	return err
}
