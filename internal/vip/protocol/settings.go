package protocol

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// Settings are the parts of a pool's spec that pass to its agents as they are.
type Settings struct {
	Interface                  string                `json:"interface,omitempty"`
	Transport                  v1alpha1.Transport    `json:"transport"`
	AdvertIntervalMilliseconds int32                 `json:"advertIntervalMilliseconds"`
	Healthcheck                *v1alpha1.Healthcheck `json:"healthcheck,omitempty"`
	SkipDuplicateCheck         bool                  `json:"skipDuplicateCheck,omitempty"`
}

// SettingsOf fills in the defaults, and names each fault below path.
func SettingsOf(spec v1alpha1.VirtualIPPoolSpec, path *field.Path) (Settings, field.ErrorList) {
	s := Settings{
		Interface: spec.Interface, Transport: spec.Transport, SkipDuplicateCheck: spec.SkipDuplicateCheck,
		AdvertIntervalMilliseconds: spec.AdvertIntervalMilliseconds, Healthcheck: spec.Healthcheck,
	}.withDefaults()
	return s, s.validate(path)
}

func (s Settings) withDefaults() Settings {
	s.Transport = cmp.Or(s.Transport, v1alpha1.TransportMulticast)
	s.AdvertIntervalMilliseconds = cmp.Or(s.AdvertIntervalMilliseconds, 100)
	if s.Healthcheck == nil {
		return s
	}
	check := s.Healthcheck.DeepCopy()
	s.Healthcheck = check
	check.PeriodMilliseconds = cmp.Or(check.PeriodMilliseconds, 100)
	check.TimeoutMilliseconds = cmp.Or(check.TimeoutMilliseconds, 2000)
	check.FailureThreshold = cmp.Or(check.FailureThreshold, 2)
	// A move breaks connections, so a node must be well for a second before it takes an address back.
	check.SuccessThreshold = cmp.Or(check.SuccessThreshold, 10)
	if get := check.HTTPGet; get != nil {
		get.Host = cmp.Or(get.Host, v1alpha1.CheckHostNodeIP)
		get.Scheme = cmp.Or(get.Scheme, corev1.URISchemeHTTPS)
		// The first slash is optional, as in the kubelet's probes.
		get.Path = "/" + strings.TrimPrefix(cmp.Or(get.Path, "/healthz"), "/")
	}
	if socket := check.TCPSocket; socket != nil {
		socket.Host = cmp.Or(socket.Host, v1alpha1.CheckHostNodeIP)
	}
	return s
}

// TargetOf returns what a check connects to, or the zero value for no check.
func TargetOf(check *v1alpha1.Healthcheck) v1alpha1.TCPSocketCheck {
	switch {
	case check != nil && check.HTTPGet != nil:
		return check.HTTPGet.TCPSocketCheck
	case check != nil && check.TCPSocket != nil:
		return *check.TCPSocket
	}
	return v1alpha1.TCPSocketCheck{}
}

// APIServerPort is where every installer puts the API server.
const APIServerPort = 6443

// ChecksAPIServer reports whether addresses with this check are an API server's.
func ChecksAPIServer(check *v1alpha1.Healthcheck) bool { return TargetOf(check).Port == APIServerPort }

var interfaceName = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9_.]{0,14}$`)

// SafeInterface reports whether keepalived would read the name as one plain word. Linux allows far more.
func SafeInterface(name string) bool { return interfaceName.MatchString(name) }

func (s Settings) validate(path *field.Path) field.ErrorList {
	transports := []v1alpha1.Transport{v1alpha1.TransportMulticast, v1alpha1.TransportUnicast}
	errs := kube.RequireOneOf(path.Child("transport"), s.Transport, transports...)
	if s.Interface != "" && !SafeInterface(s.Interface) {
		rule := "must be at most 15 letters, digits, dashes, underscores and dots, starting with a letter or digit"
		errs = append(errs, field.Invalid(path.Child("interface"), s.Interface, rule))
	}
	interval := path.Child("advertIntervalMilliseconds")
	errs = append(errs, inRange(interval, s.AdvertIntervalMilliseconds, 20, 10_000)...)
	if s.AdvertIntervalMilliseconds%10 != 0 {
		errs = append(errs, field.Invalid(interval, s.AdvertIntervalMilliseconds, "must be a multiple of 10"))
	}
	if s.Healthcheck != nil {
		errs = append(errs, validateHealthcheck(*s.Healthcheck, path.Child("healthcheck"))...)
	}
	return errs
}

func validateHealthcheck(check v1alpha1.Healthcheck, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		inRange(path.Child("periodMilliseconds"), check.PeriodMilliseconds, 50, 60_000),
		inRange(path.Child("timeoutMilliseconds"), check.TimeoutMilliseconds, 50, 60_000),
		inRange(path.Child("failureThreshold"), check.FailureThreshold, 1, 1000),
		inRange(path.Child("successThreshold"), check.SuccessThreshold, 1, 1000))
	socket := func(target v1alpha1.TCPSocketCheck, path *field.Path) field.ErrorList {
		return append(inRange(path.Child("port"), target.Port, 1, 65535),
			kube.RequireOneOf(path.Child("host"), target.Host, v1alpha1.CheckHostNodeIP, v1alpha1.CheckHostLoopback)...)
	}
	get := check.HTTPGet
	if (get == nil) == (check.TCPSocket == nil) {
		return append(errs, field.Required(path, "set either httpGet or tcpSocket"))
	}
	if get == nil {
		return append(errs, socket(*check.TCPSocket, path.Child("tcpSocket"))...)
	}
	path = path.Child("httpGet")
	if _, err := url.ParseRequestURI(get.Path); err != nil || strings.ContainsAny(get.Path, " #") {
		rule := "must be a URL's path and query, with any space, # or % escaped"
		errs = append(errs, field.Invalid(path.Child("path"), get.Path, rule))
	}
	return slices.Concat(errs, socket(get.TCPSocketCheck, path),
		kube.RequireOneOf(path.Child("scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS))
}

func inRange(path *field.Path, value, lowest, highest int32) field.ErrorList {
	if value < lowest || value > highest {
		return field.ErrorList{field.Invalid(path, value, fmt.Sprintf("must be from %d to %d", lowest, highest))}
	}
	return nil
}
