package traffic

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/mdlayher/arp"

	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// Responders returns how many hosts on the second network answer an ARP request for the address.
func Responders(address string) (int, error) { return RespondersOn(kubeadm.FrontSwitch, address) }

// RespondersOn is [Responders] for the network of any interface.
func RespondersOn(name, address string) (int, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return 0, err
	}
	client, err := arp.Dial(link)
	if err != nil {
		return 0, err
	}
	defer client.Close() //nolint:errcheck // Nothing is buffered.
	ip := netip.MustParseAddr(address)
	if err := client.Request(ip); err != nil {
		return 0, err
	}
	hosts := map[string]bool{}
	err = client.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	for err == nil {
		var packet *arp.Packet
		if packet, _, err = client.Read(); err == nil && packet.Operation == arp.OperationReply && packet.SenderIP == ip {
			hosts[packet.SenderHardwareAddr.String()] = true
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return len(hosts), err
}
