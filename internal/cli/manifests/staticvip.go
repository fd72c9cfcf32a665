package manifests

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// StaticVIPOptions are the flags of vip-manifest.
type StaticVIPOptions struct {
	Name, Image, Interface, Healthcheck string
	Addresses, Peers                    []string
	RouterIDs                           []int32
	AdvertInterval                      time.Duration
}

// WriteStaticVIP writes a static pod that serves the addresses, or nothing if the options are bad.
func WriteStaticVIP(out io.Writer, o StaticVIPOptions) error {
	config, err := o.config()
	if err := errors.Join(validateImage(o.Image), validateDNSLabel("--name", o.Name), err); err != nil {
		return err
	}
	document, err := toYAML(protocol.StaticPod(o.Name, o.Image, config))
	if err == nil {
		_, err = out.Write(document)
	}
	return err
}

func (o StaticVIPOptions) config() (protocol.Config, error) {
	var config protocol.Config
	addresses, addressErr := parseAddresses("--address", o.Addresses, protocol.MaxAddresses)
	peers, peerErr := parseAddresses("--unicast-peers", o.Peers, protocol.MaxNodes)
	check, checkErr := parseHealthcheck(o.Healthcheck)
	errs := []error{addressErr, peerErr, checkErr}
	if len(o.Addresses) == 0 {
		errs = append(errs, errors.New("--address is required"))
	}
	if len(o.RouterIDs) > 0 && len(o.RouterIDs) != len(o.Addresses) {
		errs = append(errs, errors.New("--virtual-router-id needs one ID for each --address"))
	}
	if o.AdvertInterval < 0 || o.AdvertInterval > time.Hour || o.AdvertInterval%time.Millisecond != 0 {
		errs = append(errs, fmt.Errorf("--advert-interval %s: must be from 50ms to 10s, in steps of 10ms", o.AdvertInterval))
	}
	if err := errors.Join(errs...); err != nil {
		return config, err
	}

	spec := v1alpha1.VirtualIPPoolSpec{Interface: o.Interface, AdvertIntervalMilliseconds: int32(o.AdvertInterval.Milliseconds()), Healthcheck: check}
	if config.Peers = peers; len(peers) > 0 {
		spec.Transport = v1alpha1.TransportUnicast
	}
	config.Settings, _ = protocol.SettingsOf(spec, nil) // Validate finds the same faults.
	for i, ip := range addresses {
		address := protocol.Address{IP: ip, RouterID: protocol.NaturalRouterID(ip)}
		if len(o.RouterIDs) > 0 {
			address.RouterID = v1alpha1.RouterID(o.RouterIDs[i])
		}
		config.Addresses = append(config.Addresses, address)
		if slices.Contains(peers, ip) {
			errs = append(errs, fmt.Errorf("--address %s: is a node's own address, according to --unicast-peers", ip))
		} else if len(peers) > 0 && !slices.ContainsFunc(peers, func(peer netip.Addr) bool { return peer.Is4() == ip.Is4() }) {
			errs = append(errs, fmt.Errorf("--unicast-peers: has no address of the family of %s", ip))
		}
	}
	for _, fault := range config.Validate() {
		errs = append(errs, fmt.Errorf("%s: %s", flagOf(fault), fault.ErrorBody()))
	}
	return config, errors.Join(errs...)
}

func flagOf(fault *field.Error) string {
	switch name, _, _ := strings.Cut(fault.Field, "."); name {
	case "interface", "healthcheck":
		return "--" + name
	case "advertIntervalMilliseconds":
		return "--advert-interval, in milliseconds"
	}
	return "--virtual-router-id"
}

func parseAddresses(flag string, texts []string, limit int) ([]netip.Addr, error) {
	if len(texts) > limit {
		return nil, fmt.Errorf("%s: has %d addresses, and the limit is %d", flag, len(texts), limit)
	}
	var addresses []netip.Addr
	var errs []error
	for _, text := range texts {
		if ip, err := protocol.ParseAddress(text); err != nil {
			errs = append(errs, fmt.Errorf("%s %q: %w", flag, text, err))
		} else if slices.Contains(addresses, ip) {
			errs = append(errs, fmt.Errorf("%s %q: is given twice", flag, text))
		} else {
			addresses = append(addresses, ip)
		}
	}
	return addresses, errors.Join(errs...)
}

func parseHealthcheck(text string) (*v1alpha1.Healthcheck, error) {
	if text = strings.TrimSpace(text); strings.EqualFold(text, "none") {
		return nil, nil
	}
	refuse := func(why string) (*v1alpha1.Healthcheck, error) {
		return nil, fmt.Errorf("--healthcheck %q: %s", text, why)
	}
	parsed, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https", "tcp"}, parsed.Scheme) {
		return refuse("must be none, or a URL such as https://:6443/readyz or tcp://localhost:80")
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	if err != nil {
		return refuse("needs a port from 1 to 65535")
	}
	target := v1alpha1.TCPSocketCheck{Port: int32(port)}
	if strings.EqualFold(parsed.Hostname(), "localhost") {
		target.Host = v1alpha1.CheckHostLoopback
	} else if parsed.Hostname() != "" {
		return refuse("each node checks itself, so the host must be left out or be localhost")
	}
	if parsed.Scheme == "tcp" {
		return &v1alpha1.Healthcheck{TCPSocket: &target}, nil
	}
	scheme := corev1.URIScheme(strings.ToUpper(parsed.Scheme))
	return &v1alpha1.Healthcheck{HTTPGet: &v1alpha1.HTTPGetCheck{TCPSocketCheck: target, Scheme: scheme, Path: parsed.RequestURI()}}, nil
}
