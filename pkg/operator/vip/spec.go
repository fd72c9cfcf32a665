package vip

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

type poolSpec = v1alpha1.VirtualIPPoolSpec

var specPath = field.NewPath("spec")

// request is what a spec with no fault of its own asks for.
type request struct {
	addresses []netip.Addr
	// entries has the index in spec.addresses of each address.
	entries  map[netip.Addr]int
	pinned   routerIDs
	excluded []v1alpha1.RouterID
	// serviceRanges has one for each entry of spec.services.addresses.
	serviceRanges []netipx.IPRange
}

// parseSpec finds every fault that needs no look at the cluster. The CRD refuses most of them too, but not in a pool
// that was stored before it did.
func parseSpec(spec poolSpec) (request, field.ErrorList) {
	r := request{entries: map[netip.Addr]int{}, pinned: routerIDs{}}
	path := specPath.Child("addresses")
	if len(spec.Addresses) > protocol.MaxAddresses {
		return r, field.ErrorList{field.TooMany(path, len(spec.Addresses), protocol.MaxAddresses)}
	}
	_, errs := protocol.SettingsOf(spec, specPath)
	switch servesItself := len(spec.Addresses) > 0 || spec.Services != nil; {
	case !servesItself && spec.StaticPod == "":
		errs = append(errs, field.Required(path, "unless services or staticPod is set"))
	case servesItself && spec.StaticPod != "":
		errs = append(errs, field.Forbidden(specPath.Child("staticPod"), "cannot be set with addresses or services"))
	}
	ranges, rangeErrs := parseRanges(spec.Addresses, path)
	errs = append(errs, rangeErrs...)
	for i, entry := range ranges {
		for ip := range protocol.AddressesIn(protocol.MaxAddresses+1, entry) {
			r.addresses, r.entries[ip] = append(r.addresses, ip), i
		}
		if len(r.addresses) > protocol.MaxAddresses {
			return r, append(errs, field.Invalid(path.Index(i), spec.Addresses[i], "makes more than 255 addresses; "+
				"for those of LoadBalancer Services, use spec.services"))
		}
	}
	if services := spec.Services; services != nil {
		path := specPath.Child("services")
		r.serviceRanges, rangeErrs = parseRanges(services.Addresses, path.Child("addresses"))
		errs = slices.Concat(errs, rangeErrs, metav1validation.ValidateLabelSelector(services.NamespaceSelector,
			metav1validation.LabelSelectorValidationOptions{}, path.Child("namespaceSelector")))
	}
	errs = append(errs, metav1validation.ValidateLabels(spec.NodeSelector, specPath.Child("nodeSelector"))...)
	for i, toleration := range spec.Tolerations {
		errs = append(errs, validateToleration(toleration, specPath.Child("tolerations").Index(i))...)
	}
	if resources := spec.Resources; resources != nil {
		path := specPath.Child("resources")
		errs = append(errs, kube.ValidateResources(path, resources.Requests, resources.Limits)...)
	}
	if spec.VirtualRouterIDs != nil {
		r.excluded = spec.VirtualRouterIDs.Excluded
		errs = append(errs, r.parsePins(spec.VirtualRouterIDs.Pinned)...)
	}
	return r, errs
}

// parseRanges returns a range for each text. That of a bad one is empty.
func parseRanges(texts []string, path *field.Path) (ranges []netipx.IPRange, errs field.ErrorList) {
	for i, text := range texts {
		r, err := protocol.ParseRange(text)
		if err != nil {
			errs = append(errs, field.Invalid(path.Index(i), text, err.Error()))
		} else if first := slices.IndexFunc(ranges, r.Overlaps); first >= 0 {
			errs = append(errs, field.Invalid(path.Index(i), text, "repeats "+path.Index(first).String()))
		}
		ranges = append(ranges, r)
	}
	return ranges, errs
}

// serviceRangesOf returns those that can be read. The spec may be nil.
func serviceRangesOf(spec *poolSpec) *netipx.IPSet {
	if spec == nil || spec.Services == nil {
		return protocol.SetOf()
	}
	return protocol.ParseSet(spec.Services.Addresses)
}

func (r *request) parsePins(pins []v1alpha1.PinnedRouterID) (errs field.ErrorList) {
	for i, pin := range pins {
		path := specPath.Child("virtualRouterIDs", "pinned").Index(i)
		ip, err := protocol.ParseAddress(pin.Address)
		switch {
		case err != nil || !slices.Contains(r.addresses, ip):
			errs = append(errs, field.Invalid(path.Child("address"), pin.Address, "must be one of spec.addresses"))
		case r.pinned[ip] != 0:
			errs = append(errs, field.Duplicate(path.Child("address"), pin.Address))
		case pin.ID < 1 || pin.ID > protocol.MaxAddresses:
			errs = append(errs, field.Invalid(path.Child("id"), pin.ID, "must be from 1 to 255"))
		case slices.ContainsFunc(pins[:i], func(other v1alpha1.PinnedRouterID) bool { return other.ID == pin.ID }):
			errs = append(errs, field.Duplicate(path.Child("id"), pin.ID))
		}
		r.pinned[ip] = pin.ID
	}
	return errs
}

// validateToleration finds what the API server would refuse in the DaemonSet, after the spec had been accepted.
func validateToleration(t corev1.Toleration, path *field.Path) (errs field.ErrorList) {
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
		errs = append(errs, kube.Invalid(path.Child("value"), t.Value, validation.IsValidLabelValue(t.Value))...)
	default:
		errs = append(errs, field.NotSupported(path.Child("operator"), t.Operator, []string{"Equal", "Exists"}))
	}
	errs = append(errs, kube.RequireOneOf(path.Child("effect"), t.Effect, "", corev1.TaintEffectNoSchedule,
		corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)...)
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		errs = append(errs, field.Invalid(path.Child("effect"), t.Effect, "must be NoExecute with tolerationSeconds"))
	}
	return errs
}
