package hostpod

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// ProviderName is the value of --cloud-provider, and the scheme of provider IDs.
const ProviderName = "hostpod"

// Config says where the machines are.
type Config struct {
	// Namespace contains their pods. No other is ever read, whatever a provider ID says.
	Namespace string `json:"namespace"`
	// MatchByName matches a Node with no provider ID to the pod of the same name. Such a Node is then gone if there
	// is no such pod, so use it only where every Node is a pod.
	MatchByName bool `json:"matchByName"`
	// LoadBalancer, if set, gives each Service of type LoadBalancer that has no class an address from the host.
	// It needs [LoadBalancerRules].
	LoadBalancer *LoadBalancerConfig `json:"loadBalancer"`
}

func (c Config) validate() field.ErrorList {
	errs := kube.RequireDNSLabel(field.NewPath("namespace"), c.Namespace)
	if c.LoadBalancer != nil {
		path := field.NewPath("loadBalancer", "podSelector")
		errs = append(errs, metav1validation.ValidateLabels(c.LoadBalancer.PodSelector, path)...)
	}
	return errs
}

// Provider is a cloudprovider.Interface, and a [nodelifecycle.Provider].
type Provider struct {
	config Config
	host   kubernetes.Interface
	// schemes are those of the provider IDs that are matched by name too.
	schemes []string
}

// New returns a provider that reads the host through the client, or an error that names every bad field.
func New(config Config, host kubernetes.Interface) (*Provider, error) {
	errs := append(config.validate(), kube.RequireFields(nil, map[string]bool{"host": host != nil})...)
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return &Provider{config: config, host: host}, nil
}

var schemePattern = regexp.MustCompile(`^[a-z][-+.a-z0-9]*$`)

// WithMatchByNameSchemes returns a provider whose [Config.MatchByName] also covers the Nodes with a provider ID of one
// of these schemes, such as "k3s" for k3s://NAME.
func (p *Provider) WithMatchByNameSchemes(schemes []string) (*Provider, error) {
	path := field.NewPath("matchByNameSchemes")
	if len(schemes) > 0 && !p.config.MatchByName {
		return nil, field.Forbidden(path, "it needs matchByName: true")
	}
	for i, scheme := range schemes {
		if !schemePattern.MatchString(scheme) {
			return nil, field.Invalid(path.Index(i), scheme, "must be the part of a provider ID before ://, as in k3s")
		} else if scheme == ProviderName {
			return nil, field.Invalid(path.Index(i), scheme, "such a provider ID names its pod already")
		}
	}
	return &Provider{config: p.config, host: p.host, schemes: slices.Clone(schemes)}, nil
}

// NamespaceRules returns the rights that the provider needs in the host namespace. Node cleanup needs no others.
func NamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "pods", "get"), kube.Rule("apps", "statefulsets", "get")}
}

// ClusterRules returns the rights on the host that [Provider.InstanceMetadata] needs besides, for zones.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "nodes", "get")}
}

func (p *Provider) idPrefix() string { return ProviderName + "://" + p.config.Namespace + "/" }

// podName returns the pod that is the Node's machine, or why there is none of ours.
func (p *Provider) podName(node *corev1.Node) (string, error) {
	name, ours := strings.CutPrefix(node.Spec.ProviderID, p.idPrefix())
	scheme, _, hasScheme := strings.Cut(node.Spec.ProviderID, "://")
	isListed := hasScheme && slices.Contains(p.schemes, strings.ToLower(scheme))
	if p.config.MatchByName && (node.Spec.ProviderID == "" || isListed) {
		name, ours = node.Name, true
	} else if node.Spec.ProviderID == "" {
		const format = "node %s has no provider ID: give its kubelet --provider-id=%sPOD, or set matchByName"
		return "", fmt.Errorf(format, node.Name, p.idPrefix())
	}
	if !ours || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("the provider ID of node %s is not of the form %sPOD", node.Name, p.idPrefix())
	}
	return name, nil
}

// State reads the host afresh.
func (p *Provider) State(ctx context.Context, node *corev1.Node) (nodelifecycle.State, error) {
	name, err := p.podName(node)
	if err != nil {
		return nodelifecycle.NotMine, nil
	}
	pod, err := p.livePod(ctx, name)
	if err != nil {
		return "", err
	} else if pod != nil {
		return nodelifecycle.Present, nil
	}
	wanted, err := p.wantedByStatefulSet(ctx, name)
	if err != nil {
		return "", err
	} else if wanted {
		return nodelifecycle.Stopped, nil
	}
	return nodelifecycle.Gone, nil
}

// livePod returns nil if the pod is missing or finished.
func (p *Provider) livePod(ctx context.Context, name string) (*corev1.Pod, error) {
	pod, err := kube.Get(ctx, p.host.CoreV1().Pods(p.config.Namespace).Get, name)
	if err != nil {
		return nil, fmt.Errorf("reading host pod %s/%s: %w", p.config.Namespace, name, err)
	}
	if pod == nil || kube.IsPodFinished(pod) {
		return nil, nil
	}
	return pod, nil
}

// wantedByStatefulSet goes by the name, since a missing pod has no owner reference to follow.
func (p *Provider) wantedByStatefulSet(ctx context.Context, pod string) (bool, error) {
	dash := strings.LastIndex(pod, "-")
	ordinal, err := strconv.Atoi(pod[dash+1:])
	if dash < 0 || err != nil || strconv.Itoa(ordinal) != pod[dash+1:] {
		return false, nil
	}
	name := pod[:dash]
	set, err := kube.Get(ctx, p.host.AppsV1().StatefulSets(p.config.Namespace).Get, name)
	if err != nil {
		return false, fmt.Errorf("reading host StatefulSet %s/%s: %w", p.config.Namespace, name, err)
	} else if set == nil {
		return false, nil
	}
	if set.Spec.Ordinals != nil {
		ordinal -= int(set.Spec.Ordinals.Start)
	}
	return set.DeletionTimestamp == nil && ordinal >= 0 && ordinal < int(ptr.Deref(set.Spec.Replicas, 1)), nil
}
