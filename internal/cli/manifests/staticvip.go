package manifests

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// staticVIP has the flags of vip-manifest.
type staticVIP struct {
	resourceOptions
	Name, Image, Interface, Healthcheck string
	// Each value of these may be a list with commas.
	Addresses, Peers, RouterIDs []string
	AdvertInterval              time.Duration
	NodeIP                      netip.Addr
	SkipDuplicateCheck          bool
}

// NewStaticVIPCommand returns planeguard vip-manifest.
func NewStaticVIPCommand() *cobra.Command {
	var o staticVIP
	command := printCommand("vip-manifest", "Print a static pod that serves a virtual IP with no API server", o.pod)
	command.Long = command.Short + ", for kubeadm's controlPlaneEndpoint.\n" +
		"Put the same file on every control-plane node. By default the address follows a healthy kube-apiserver."
	command.Example = `  planeguard vip-manifest --image example.com/planeguard:v1 --address 198.51.100.100 \
    >/etc/kubernetes/manifests/planeguard-vip.yaml`
	command.Args = cobra.ArbitraryArgs // pod refuses them with a better message than cobra's.
	flags := command.Flags()
	o.addFlags(flags)
	flags.StringVar(&o.Image, "image", "", "The planeguard image. Required.")
	flags.StringVar(&o.Name, "name", "planeguard-vip", "The pod's name.")
	flags.StringVar(&o.Interface, "interface", "", "The interface. The default is the one on the address's subnet.")
	// pflag's own lists would read 051 as octal, and drop all that follows a line break.
	flags.StringArrayVar(&o.Addresses, "address", nil, "The virtual `IPs` or ranges, separated by commas. Required.")
	flags.StringArrayVar(&o.RouterIDs, "virtual-router-id", nil,
		"The VRRP router `IDs`, in decimal, one for each address. The default is the address's last byte.")
	flags.StringArrayVar(&o.Peers, "unicast-peers", nil, "The `IPs` of all the nodes. The default is multicast.")
	flags.DurationVar(&o.AdvertInterval, "advert-interval", 0, "The time between VRRP adverts. The default is 100ms.")
	flags.StringVar(&o.Healthcheck, "healthcheck", "https://:6443/readyz",
		"An http, https or tcp URL, or none. Leave the host out for the node's own address, or write localhost.")
	flags.TextVar(&o.NodeIP, "node-ip", netip.Addr{},
		"The `address` to check, which makes the file one node's. The default is the node's own beside the virtual IP.")
	flags.BoolVar(&o.SkipDuplicateCheck, "skip-duplicate-check", false,
		"Take the addresses even if something answers for them, as a router with proxy ARP may.")
	return command
}

func (o *staticVIP) pod(command *cobra.Command) ([]byte, error) {
	if args := command.Flags().Args(); len(args) > 0 {
		return nil, fmt.Errorf("%q belongs to no flag: give each flag a value, and join lists with commas", args[0])
	}
	config, err := o.config()
	if err := errors.Join(validateImage(o.Image), validateDNSLabel("--name", o.Name), err); err != nil {
		return nil, err
	}
	var args []string
	if o.NodeIP.IsValid() {
		args = []string{"--node-ip=" + o.NodeIP.WithZone("").String()}
	}
	pod := protocol.StaticPod(o.Name, o.Image, config, args...)
	if err := o.applyTo(&pod.Spec.Containers[0]); err != nil {
		return nil, err
	}
	return toYAML(pod)
}

func (o *staticVIP) config() (protocol.Config, error) {
	ips, addressErr := parseAddresses("--address", o.Addresses, protocol.MaxAddresses)
	peers, peerErr := parseAddresses("--unicast-peers", o.Peers, protocol.MaxNodes)
	check, checkErr := parseHealthcheck(o.Healthcheck, ips)
	errs := []error{addressErr, peerErr, checkErr}
	if len(ips) == 0 && addressErr == nil {
		errs = append(errs, errors.New("--address is missing or empty: give the virtual IP, such as 198.51.100.100"))
	}
	const ms = time.Millisecond
	interval := o.AdvertInterval
	if interval != 0 && (interval < 20*ms || interval > 10*time.Second || interval%(10*ms) != 0) {
		errs = append(errs, fmt.Errorf("--advert-interval %s: must be from 20ms to 10s, in steps of 10ms", interval))
	}
	if err := errors.Join(errs...); err != nil {
		return protocol.Config{}, err
	}

	spec := v1alpha1.VirtualIPPoolSpec{Interface: o.Interface, Healthcheck: check}
	spec.AdvertIntervalMilliseconds, spec.SkipDuplicateCheck = int32(interval.Milliseconds()), o.SkipDuplicateCheck
	if len(peers) > 0 {
		spec.Transport = v1alpha1.TransportUnicast
	}
	settings, faults := protocol.SettingsOf(spec, nil)
	for _, fault := range faults {
		flag, _, _ := strings.Cut(fault.Field, ".") // Only the interface and the check's path are still unchecked.
		errs = append(errs, fmt.Errorf("--%s: %s", flag, fault.ErrorBody()))
	}
	for _, ip := range ips {
		if slices.Contains(peers, ip) {
			errs = append(errs, fmt.Errorf("--address %s: is a node's own address, according to --unicast-peers", ip))
		} else if lacksFamily(peers, ip) {
			errs = append(errs, fmt.Errorf("--unicast-peers: needs the nodes' addresses in the IP family of %s", ip))
		}
	}
	addresses, err := assignRouterIDs(ips, splitLists(o.RouterIDs))
	return protocol.Config{Settings: settings, Peers: peers, Addresses: addresses}, errors.Join(append(errs, err)...)
}

// assignRouterIDs gives each address the ID at its place in ids, or its last byte if there are no ids.
func assignRouterIDs(ips []netip.Addr, ids []string) (addresses []protocol.Address, _ error) {
	if len(ids) > 0 && len(ids) != len(ips) {
		return nil, fmt.Errorf("--virtual-router-id needs one ID for each address: has %d for %d", len(ids), len(ips))
	}
	users := map[v1alpha1.RouterID]netip.Addr{}
	for i, ip := range ips {
		id := protocol.NaturalRouterID(ip)
		if len(ids) > 0 {
			number, err := strconv.Atoi(strings.TrimSpace(ids[i]))
			if err != nil || number < 1 || number > protocol.MaxAddresses {
				return nil, fmt.Errorf("--virtual-router-id %q: must be a decimal number from 1 to 255", ids[i])
			}
			id = v1alpha1.RouterID(number)
		}
		if other, taken := users[id]; taken && len(ids) > 0 {
			return nil, fmt.Errorf("--virtual-router-id %q: is given twice; each address needs its own", ids[i])
		} else if taken {
			return nil, fmt.Errorf("--address: %s and %s would both get router ID %d from their last byte; "+
				"add --virtual-router-id with a different ID for each address", other, ip, id)
		}
		users[id] = ip
		addresses = append(addresses, protocol.Address{IP: ip, RouterID: id})
	}
	return addresses, nil
}

// lacksFamily reports whether there are addresses, and none is of the IP family of ip.
func lacksFamily(addresses []netip.Addr, ip netip.Addr) bool {
	return len(addresses) > 0 && !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Is4() == ip.Is4() })
}

func parseAddresses(flag string, values []string, limit int) (addresses []netip.Addr, _ error) {
	texts := splitLists(slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" }))
	if len(texts) > limit {
		return nil, fmt.Errorf("%s: has %d addresses, and the limit is %d", flag, len(texts), limit)
	}
	var errs []error
	for _, text := range texts {
		switch r, err := protocol.ParseRange(text); {
		case err != nil:
			errs = append(errs, fmt.Errorf("%s %q: %w", flag, text, err))
		case slices.ContainsFunc(addresses, r.Contains):
			errs = append(errs, fmt.Errorf("%s %q: is given twice", flag, text))
		default:
			addresses = slices.AppendSeq(addresses, protocol.AddressesIn(limit+1, r))
		}
		if len(addresses) > limit {
			return nil, fmt.Errorf("%s %q: makes more than the limit of %d addresses", flag, text, limit)
		}
	}
	return addresses, errors.Join(errs...)
}

func parseHealthcheck(text string, ips []netip.Addr) (*v1alpha1.Healthcheck, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "none") {
		return nil, nil
	}
	refuse := func(why string) error { return fmt.Errorf("--healthcheck %q: %s", text, why) }
	parsed, err := url.Parse(text)
	if err != nil && strings.Contains(text, "://") {
		return nil, refuse(errors.Unwrap(err).Error() + "; write a URL such as https://:6443/readyz")
	} else if err != nil || !slices.Contains([]string{"http", "https", "tcp"}, parsed.Scheme) {
		return nil, refuse("must be none, or an http, https or tcp URL such as https://:6443/readyz")
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	target := v1alpha1.TCPSocketCheck{Port: int32(port)}
	host := strings.ToLower(parsed.Hostname())
	switch {
	case !slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, host):
		return nil, refuse("each node checks itself, so leave the host out for its own address, or write localhost")
	case err != nil || port == 0:
		return nil, refuse("needs a port from 1 to 65535, as in https://:6443/readyz")
	case host != "":
		target.Host = v1alpha1.CheckHostLoopback
	}
	// The config can only say Loopback, and the agent takes the IP family of its node, which is likely that of ips.
	if ip, err := netip.ParseAddr(host); err == nil && lacksFamily(ips, ip) {
		return nil, refuse("no --address is of the IP family of " + host + "; write localhost for the node's family")
	}
	if parsed.Scheme == "tcp" {
		return &v1alpha1.Healthcheck{TCPSocket: &target}, nil
	}
	scheme := corev1.URIScheme(strings.ToUpper(parsed.Scheme))
	get := v1alpha1.HTTPGetCheck{TCPSocketCheck: target, Scheme: scheme, Path: parsed.RequestURI()}
	return &v1alpha1.Healthcheck{HTTPGet: &get}, nil
}
