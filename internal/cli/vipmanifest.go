package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/cli/manifests"
)

func vipManifestCommand() *cobra.Command {
	var o manifests.StaticVIPOptions
	command := &cobra.Command{
		Use:   "vip-manifest",
		Short: "Print a static pod that serves a virtual IP with no API server",
		Long: `Print a static pod that serves a virtual IP with no API server, for kubeadm's controlPlaneEndpoint.
Put the same file on every control-plane node. By default the address follows a healthy kube-apiserver.`,
		Example: `  planeguard vip-manifest --image example.com/planeguard:v1 --address 198.51.100.100 \
    >/etc/kubernetes/manifests/planeguard-vip.yaml`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("%q belongs to no flag: give each flag a value, and join lists with commas", args[0])
			}
			return manifests.WriteStaticVIP(command.OutOrStdout(), o)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.Image, "image", "", "The planeguard image. Required.")
	flags.StringVar(&o.Name, "name", "planeguard-vip", "The pod's name.")
	flags.StringVar(&o.Interface, "interface", "", "The interface. The default is the one on the address's subnet.")
	// pflag's own lists would read 051 as octal, and drop all that follows a line break.
	flags.StringArrayVar(&o.Addresses, "address", nil, "The virtual `IPs`, separated by commas. Required.")
	flags.StringArrayVar(&o.RouterIDs, "virtual-router-id", nil,
		"The VRRP router `IDs`, in decimal, one for each address. The default is the address's last byte.")
	flags.StringArrayVar(&o.Peers, "unicast-peers", nil, "The `IPs` of all the nodes. The default is multicast.")
	flags.DurationVar(&o.AdvertInterval, "advert-interval", 0, "The time between VRRP adverts. The default is 100ms.")
	flags.StringVar(&o.Healthcheck, "healthcheck", "https://:6443/readyz",
		"An http, https or tcp URL, or none. Leave the host out for the node's own address, or write localhost.")
	return command
}
