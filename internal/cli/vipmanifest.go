package cli

import (
	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/cli/manifests"
)

func vipManifestCommand() *cobra.Command {
	var o manifests.StaticVIPOptions
	command := &cobra.Command{
		Use:   "vip-manifest",
		Short: "Print a static pod that serves a virtual IP with no API server",
		Long: "Print a static pod that serves a virtual IP with no API server, so that the address can be kubeadm's controlPlaneEndpoint.\n" +
			"Put the same file on every control-plane node. By default the address follows a healthy kube-apiserver.",
		Example: "  planeguard vip-manifest --image example.com/planeguard:v1 --address 198.51.100.100 >/etc/kubernetes/manifests/planeguard-vip.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return manifests.WriteStaticVIP(command.OutOrStdout(), o)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.Image, "image", "", "The planeguard image. Required.")
	flags.StringSliceVar(&o.Addresses, "address", nil, "The addresses. At least one is required.")
	flags.StringVar(&o.Name, "name", "planeguard-vip", "The pod's name.")
	flags.StringVar(&o.Interface, "interface", "", "The interface. The default is the one whose subnet contains the address.")
	flags.Int32SliceVar(&o.RouterIDs, "virtual-router-id", nil, "The VRRP router ID of each address. The default is the address's last byte.")
	flags.StringSliceVar(&o.Peers, "unicast-peers", nil, "The addresses of all the nodes, to send adverts to. The default is multicast.")
	flags.DurationVar(&o.AdvertInterval, "advert-interval", 0, "How often the holder says that it is alive. The default is 100ms.")
	flags.StringVar(&o.Healthcheck, "healthcheck", "https://:6443/readyz",
		"An http, https or tcp URL, or none. Leave the host out for the node's own address, or write localhost.")
	return command
}
