package vip

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

var specPath = field.NewPath("spec")

// request is what a spec with no fault of its own asks for.
type request struct {
	addresses []netip.Addr
	pinned    map[netip.Addr]v1alpha1.RouterID
	excluded  []v1alpha1.RouterID
}

// parseSpec finds every fault that needs no look at the cluster.
func parseSpec(spec v1alpha1.VirtualIPPoolSpec) (request, field.ErrorList) {
	r := request{pinned: map[netip.Addr]v1alpha1.RouterID{}}
	path := specPath.Child("addresses")
	if len(spec.Addresses) > protocol.MaxAddresses {
		return r, field.ErrorList{field.TooMany(path, len(spec.Addresses), protocol.MaxAddresses)}
	}
	_, errs := protocol.SettingsOf(spec, specPath)
	if len(spec.Addresses) == 0 {
		errs = append(errs, field.Required(path, ""))
	}
	for i, text := range spec.Addresses {
		ip, err := protocol.ParseAddress(text)
		if err != nil {
			errs = append(errs, field.Invalid(path.Index(i), text, err.Error()))
		} else if first := slices.Index(r.addresses, ip); first >= 0 {
			errs = append(errs, field.Invalid(path.Index(i), text, "is the same address as "+path.Index(first).String()))
		}
		r.addresses = append(r.addresses, ip)
	}
	errs = append(errs, metav1validation.ValidateLabels(spec.NodeSelector, specPath.Child("nodeSelector"))...)
	for i, toleration := range spec.Tolerations {
		errs = append(errs, validateToleration(toleration, specPath.Child("tolerations").Index(i))...)
	}
	if spec.VirtualRouterIDs != nil {
		errs = append(errs, r.parseRouterIDs(*spec.VirtualRouterIDs, specPath.Child("virtualRouterIDs", "pinned"))...)
	}
	return r, errs
}

func (r *request) parseRouterIDs(ids v1alpha1.VirtualRouterIDs, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	r.excluded = ids.Excluded
	for i, pin := range ids.Pinned {
		ip, err := protocol.ParseAddress(pin.Address)
		switch {
		case err != nil || !slices.Contains(r.addresses, ip):
			errs = append(errs, field.Invalid(path.Index(i).Child("address"), pin.Address, "must be one of spec.addresses"))
		case r.pinned[ip] != 0:
			errs = append(errs, field.Duplicate(path.Index(i).Child("address"), pin.Address))
		case pin.ID < 1 || pin.ID > protocol.MaxAddresses:
			errs = append(errs, field.Invalid(path.Index(i).Child("id"), pin.ID, "must be from 1 to 255"))
		case slices.ContainsFunc(ids.Pinned[:i], func(other v1alpha1.PinnedRouterID) bool { return other.ID == pin.ID }):
			errs = append(errs, field.Duplicate(path.Index(i).Child("id"), pin.ID))
		}
		r.pinned[ip] = pin.ID
	}
	return errs
}

// validateToleration finds what the API server would refuse in the DaemonSet, after the spec had been accepted.
func validateToleration(t corev1.Toleration, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if t.Key != "" {
		errs = metav1validation.ValidateLabelName(t.Key, path.Child("key"))
	}
	switch t.Operator {
	case corev1.TolerationOpExists:
		if t.Value != "" {
			errs = append(errs, field.Invalid(path.Child("value"), t.Value, "must be empty with operator Exists"))
		}
	case corev1.TolerationOpEqual, "":
		if t.Key == "" {
			errs = append(errs, field.Required(path.Child("key"), "unless the operator is Exists"))
		}
		for _, problem := range validation.IsValidLabelValue(t.Value) {
			errs = append(errs, field.Invalid(path.Child("value"), t.Value, problem))
		}
	default:
		errs = append(errs, field.NotSupported(path.Child("operator"), t.Operator, []corev1.TolerationOperator{corev1.TolerationOpEqual, corev1.TolerationOpExists}))
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if t.Effect != "" && !slices.Contains(effects, t.Effect) {
		errs = append(errs, field.NotSupported(path.Child("effect"), t.Effect, effects))
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		errs = append(errs, field.Invalid(path.Child("effect"), t.Effect, "must be NoExecute with tolerationSeconds"))
	}
	return errs
}
