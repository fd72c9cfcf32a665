package hostpod

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// callTimeout is for upstream's controllers, which set none.
const callTimeout = 30 * time.Second

var _ cloudprovider.Interface = (*Provider)(nil)

// Initialize does nothing: the provider needs no client of the guest.
func (*Provider) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}

// ProviderName returns [ProviderName].
func (*Provider) ProviderName() string { return ProviderName }

// HasClusterID is true: the namespace tells one cluster's machines from another's.
func (*Provider) HasClusterID() bool { return true }

// InstancesV2 returns the provider itself.
func (p *Provider) InstancesV2() (cloudprovider.InstancesV2, bool) { return p, true }

// Instances is not supported.
func (*Provider) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is not supported; InstanceMetadata has the zone.
func (*Provider) Zones() (cloudprovider.Zones, bool) { return nil, false }

// LoadBalancer is supported only with [Config.LoadBalancer], since a guest may have a load balancer of its own.
func (p *Provider) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	if p.config.LoadBalancer == nil {
		return nil, false
	}
	return loadBalancer{p}, true
}

// Clusters is not supported.
func (*Provider) Clusters() (cloudprovider.Clusters, bool) { return nil, false }

// Routes is not supported.
func (*Provider) Routes() (cloudprovider.Routes, bool) { return nil, false }

// InstanceExists is false only for a machine that is gone. It is true for a Node that is not this provider's,
// and beside any error.
func (p *Provider) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	state, err := p.State(ctx, node)
	return state != nodelifecycle.Gone, err
}

// InstanceShutdown is true while a StatefulSet has yet to replace the pod.
func (p *Provider) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	state, err := p.State(ctx, node)
	return state == nodelifecycle.Stopped, err
}

// InstanceMetadata returns the provider ID, the pod's addresses, and the zone and region of the host's node.
//
// Where there is no running pod of ours, a Node that is still to be initialised gets an error, which keeps its
// taint. Any other gets empty metadata, which changes nothing: upstream's controller would panic on nil.
func (p *Provider) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	uninitialized := func(taint corev1.Taint) bool { return taint.Key == cloudproviderapi.TaintExternalCloudProvider }
	unknown := func(why error) (*cloudprovider.InstanceMetadata, error) {
		if slices.ContainsFunc(node.Spec.Taints, uninitialized) {
			return nil, why
		}
		return &cloudprovider.InstanceMetadata{}, nil
	}
	name, err := p.podName(node)
	if err != nil {
		return unknown(err)
	}
	pod, err := p.livePod(ctx, name)
	if err != nil {
		return nil, err
	} else if pod == nil || len(pod.Status.PodIPs) == 0 || pod.Spec.NodeName == "" {
		return unknown(fmt.Errorf("host pod %s/%s is not running, or has no address yet", p.config.Namespace, name))
	}

	metadata := &cloudprovider.InstanceMetadata{ProviderID: cmp.Or(node.Spec.ProviderID, p.idPrefix()+name)}
	for _, podIP := range pod.Status.PodIPs {
		address := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: podIP.IP}
		metadata.NodeAddresses = append(metadata.NodeAddresses, address)
	}
	// A Node gets its zone only once, so a failure must not pass for no zone.
	hostNode, err := kube.Get(ctx, p.host.CoreV1().Nodes().Get, pod.Spec.NodeName)
	if err != nil {
		return nil, fmt.Errorf("reading host node %s: %w", pod.Spec.NodeName, err)
	} else if hostNode != nil {
		metadata.Zone = hostNode.Labels[corev1.LabelTopologyZone]
		metadata.Region = hostNode.Labels[corev1.LabelTopologyRegion]
	}
	return metadata, nil
}
