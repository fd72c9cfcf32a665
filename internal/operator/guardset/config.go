package guardset

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// ManagedLabels tell the operator's objects from those of other operators that vendor the library.
var ManagedLabels = labels.Set{"app.kubernetes.io/managed-by": "planeguard"}

var presets = map[v1alpha1.Preset]func(name, image string) guard.Config{
	v1alpha1.PresetKubeadm: guard.Kubeadm, v1alpha1.PresetRKE2: guard.RKE2, v1alpha1.PresetK3s: guard.K3s,
}

// ConfigOf translates an entry of spec.guards, and names each of its faults below path.
func ConfigOf(entry v1alpha1.Guard, defaultImage string, path *field.Path) (guard.Config, field.ErrorList) {
	var errs field.ErrorList
	selector := func(from *metav1.LabelSelector, path *field.Path) labels.Selector {
		if from == nil {
			return nil
		}
		parsed, err := metav1.LabelSelectorAsSelector(from)
		if err != nil {
			var strict metav1validation.LabelSelectorValidationOptions
			errs = append(errs, metav1validation.ValidateLabelSelector(from, strict, path)...)
			return ManagedLabels.AsSelector() // Any valid one, so that the fault is not reported twice.
		}
		return parsed
	}

	config := guard.Config{
		Name: entry.Name, Image: cmp.Or(entry.Image, defaultImage),
		UnhealthyPodEvictionPolicy: entry.UnhealthyPodEvictionPolicy,
	}
	// A preset has its own policy. The schema refuses another, but an entry from before that must keep its guard.
	if preset := presets[entry.Preset]; preset != nil {
		config = preset(config.Name, config.Image)
		// The guard's own image may be one that only waits.
		config.Agent.Image = defaultImage
		config.Agent.Port, config.Agent.FleetLockPort = entry.MemberAgentPort, entry.FleetLockPort
		etcd := etcdOf(ptr.Deref(entry.Etcd, v1alpha1.Etcd{}), entry.Preset)
		// The entry has this field elsewhere than a Config does, so its faults are named here, and only here.
		if errs = etcd.Validate(path.Child("etcd")); len(errs) == 0 {
			config.Agent.Etcd = etcd
		}
		resources := resourcesOf(entry.MemberAgentResources)
		faults := kube.ValidateResources(path.Child("memberAgentResources"), resources.Requests, resources.Limits)
		if errs = append(errs, faults...); len(faults) == 0 {
			config.Agent.Resources = resources
		}
	}
	config.AlwaysCordoned = entry.AlwaysCordoned
	config.Namespace = cmp.Or(entry.Namespace, config.Namespace)
	config.Labels = ManagedLabels
	config.Command, config.Resources = entry.Command, resourcesOf(entry.Resources)
	config.ExpectedMembers = entry.ExpectedMembers
	config.ActiveProbe = ptr.Deref(entry.ActiveProbe, true)
	config.HostNetwork = ptr.Deref(entry.HostNetwork, config.HostNetwork && !entry.UserNamespace)
	config.UserNamespace = entry.UserNamespace
	config.OwnedByNode, config.OwnedByBudget = entry.OwnedByNode, !entry.OwnedByNode
	config.MinReady = time.Duration(entry.MinReadySeconds) * time.Second
	config.DegradedAfter = time.Duration(entry.DegradedAfterSeconds) * time.Second
	for _, secret := range entry.ImagePullSecrets {
		config.ImagePullSecrets = append(config.ImagePullSecrets, secret.Name)
	}
	for i := range entry.NodeSelectors {
		parsed := selector(&entry.NodeSelectors[i], path.Child("nodeSelectors").Index(i))
		config.NodeSelectors = append(config.NodeSelectors, parsed)
	}
	for i, operand := range entry.Operands {
		config.Operands = append(config.Operands, guard.Operand{
			Name:     operand.Name,
			Selector: selector(operand.Selector, path.Child("operands").Index(i).Child("selector")),
			Probe: guard.Probe{
				Scheme:           operand.Probe.Scheme,
				Host:             guard.Host(operand.Probe.Host),
				Port:             operand.Probe.Port,
				Path:             operand.Probe.Path,
				PeriodSeconds:    operand.Probe.PeriodSeconds,
				TimeoutSeconds:   operand.Probe.TimeoutSeconds,
				FailureThreshold: operand.Probe.FailureThreshold,
				SuccessThreshold: operand.Probe.SuccessThreshold,
			},
		})
	}
	// The API server takes any text for an image. Only the kubelet would object, with a guard already changed.
	if _, err := reference.ParseNormalizedNamed(config.Image); err != nil {
		errs = append(errs, field.Invalid(path.Child("image"), config.Image, err.Error()))
	}
	return config, append(errs, config.Validate(path)...)
}

func resourcesOf(entry *v1alpha1.Resources) corev1.ResourceRequirements {
	resources := ptr.Deref(entry, v1alpha1.Resources{})
	return corev1.ResourceRequirements{Requests: resources.Requests, Limits: resources.Limits}
}

// InstallerCertificates returns where the preset's installer leaves a client certificate for its own etcd.
func InstallerCertificates(preset v1alpha1.Preset) v1alpha1.HostCertificates {
	files := map[v1alpha1.Preset]etcd.Installer{
		v1alpha1.PresetKubeadm: etcd.Kubeadm, v1alpha1.PresetRKE2: etcd.RKE2, v1alpha1.PresetK3s: etcd.K3s,
	}[preset]
	return v1alpha1.HostCertificates{CA: files.CAFile, Cert: files.CertFile, Key: files.KeyFile}
}

func etcdOf(entry v1alpha1.Etcd, preset v1alpha1.Preset) guard.Etcd {
	var usual v1alpha1.HostCertificates
	if len(entry.Care) > 0 && !strings.HasPrefix(entry.Endpoint, "http://") {
		usual = InstallerCertificates(preset)
	}
	return guard.Etcd{
		External: entry.External, Endpoint: entry.Endpoint,
		HostCertificates: guard.HostCertificates(ptr.Deref(entry.HostCertificates, usual)),
		Care: guard.Care{
			Defragment:         slices.Contains(entry.Care, v1alpha1.CareDefragment),
			RemoveStaleMembers: slices.Contains(entry.Care, v1alpha1.CareRemoveStaleMembers),
			RecoverSpace:       slices.Contains(entry.Care, v1alpha1.CareRecoverSpace),
		},
	}
}
