package guardset

import (
	"cmp"
	"time"

	"github.com/distribution/reference"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// ManagedLabels tell the operator's objects from those of other operators that vendor the library.
var ManagedLabels = labels.Set{"app.kubernetes.io/managed-by": "planeguard"}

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

	config := guard.Config{Name: entry.Name, Image: cmp.Or(entry.Image, defaultImage)}
	if entry.Preset == v1alpha1.PresetKubeadm {
		config = guard.Kubeadm(config.Name, config.Image)
	}
	config.Namespace = cmp.Or(entry.Namespace, config.Namespace)
	config.Labels = ManagedLabels
	config.Command = entry.Command
	config.ExpectedMembers = entry.ExpectedMembers
	config.UnhealthyPodEvictionPolicy = entry.UnhealthyPodEvictionPolicy
	config.ActiveProbe = ptr.Deref(entry.ActiveProbe, config.ActiveProbe)
	config.HostNetwork = ptr.Deref(entry.HostNetwork, config.HostNetwork && !entry.UserNamespace)
	config.UserNamespace = entry.UserNamespace
	config.OwnedByNode = entry.OwnedByNode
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
