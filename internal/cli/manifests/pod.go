package manifests

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/planeguard/planeguard/internal/kube"
)

// podOptions are the flags that change the pods of a Deployment. Each list has the values of one flag, and each value
// may have several items with commas.
type podOptions struct {
	resourceOptions
	image               string
	pullSecrets, taints []string
}

func (o *podOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.image, "image", "", "The planeguard image.")
	flags.StringArrayVar(&o.pullSecrets, "image-pull-secrets", nil,
		"Pull the image with the Secrets `A,B`, which must be in each namespace that runs it.")
	o.resourceOptions.addFlags(flags)
	flags.StringArrayVar(&o.taints, "tolerate", nil,
		"Run on nodes that have taints with the keys `A,B`, besides the usual ones. "+
			"planeguard check says which the operator needs.")
}

// applyTo returns an error that names every bad flag.
func (o *podOptions) applyTo(pod *corev1.PodSpec) error {
	secrets, secretsErr := parseSecrets(o.pullSecrets)
	tolerations, taintsErr := parseTaints(o.taints)
	pod.ImagePullSecrets, pod.Tolerations = kube.References(secrets), append(pod.Tolerations, tolerations...)
	pod.Containers[0].Image = o.image
	return errors.Join(validateImage(o.image), secretsErr, o.resourceOptions.applyTo(&pod.Containers[0]), taintsErr)
}

// resourceOptions are the flags that change a container's requests and limits.
type resourceOptions struct{ requests, limits []string }

func (o *resourceOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.requests, "requests", nil, "Request these resources, as in `cpu=100m,memory=128Mi`.")
	flags.StringArrayVar(&o.limits, "limits", nil,
		"Limit these resources, as in `memory=512Mi`. A low limit on CPU can make healthy nodes look dead.")
}

func (o *resourceOptions) applyTo(container *corev1.Container) error {
	requests, requestsErr := parseResources("--requests", o.requests)
	limits, limitsErr := parseResources("--limits", o.limits)
	errs := []error{requestsErr, limitsErr}
	kube.SetResources(container, requests, nil)
	for name, limit := range limits {
		if request := container.Resources.Requests[name]; request.Cmp(limit) > 0 {
			errs = append(errs, fmt.Errorf("--limits %s=%s is below the request of %s; raise it, or lower --requests",
				name, &limit, &request))
		}
	}
	kube.SetResources(container, nil, limits)
	return errors.Join(errs...)
}

func parseSecrets(values []string) ([]string, error) {
	names := splitLists(values)
	for _, name := range names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("--image-pull-secrets %q: give the names of Secrets, as in registry,mirror", name)
		}
	}
	return names, nil
}

func parseResources(flag string, values []string) (corev1.ResourceList, error) {
	resources := corev1.ResourceList{}
	for _, item := range splitLists(values) {
		text, amount, _ := strings.Cut(item, "=")
		name := corev1.ResourceName(strings.ToLower(strings.TrimSpace(text)))
		quantity, err := resource.ParseQuantity(strings.TrimSpace(amount))
		switch {
		case name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage:
			return nil, fmt.Errorf("%s %q: name cpu, memory or ephemeral-storage, as in cpu=100m", flag, item)
		case err != nil || quantity.Sign() < 0:
			return nil, fmt.Errorf("%s %q: give an amount such as 100m for cpu, or 128Mi for the others", flag, item)
		case name != corev1.ResourceCPU && quantity.CmpInt64(1<<20) < 0:
			return nil, fmt.Errorf("%s %q is less than a mebibyte: give the unit as Mi or Gi", flag, item)
		}
		resources[name] = quantity
	}
	return resources, nil
}

// parseTaints takes a key, or a whole taint as kubectl writes it. An empty key would tolerate every taint.
func parseTaints(values []string) (tolerations []corev1.Toleration, _ error) {
	for _, taint := range splitLists(values) {
		key, _, _ := strings.Cut(taint, ":")
		key, _, _ = strings.Cut(key, "=")
		if len(validation.IsQualifiedName(key)) > 0 {
			return nil, fmt.Errorf("--tolerate %q: give the keys of taints, as in dedicated,example.com/a", taint)
		}
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return tolerations, nil
}
