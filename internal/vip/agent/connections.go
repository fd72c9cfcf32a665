package agent

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/connections"
	"github.com/planeguard/planeguard/internal/vip/layer2"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// trackers runs a connections.Tracker on each network that has an address.
type trackers map[segment]*connections.Tracker

// ensure opens and closes trackers to match the configs. One that failed to open is tried again on every pass.
func (t trackers) ensure(configs map[segment]connections.Config) (err error) {
	for on, open := range t {
		if _, isWanted := configs[on]; !isWanted {
			open.Close()
			delete(t, on)
		}
	}
	for on, config := range configs {
		if open := t[on]; open != nil {
			open.Set(config)
		} else if opened, failure := connections.Open(on.linkIndex, on.is4, config); failure == nil {
			t[on] = opened
		} else {
			err = errors.Join(err, fmt.Errorf("cannot follow the connections on %s: %w", on.link, failure))
		}
	}
	return err
}

// releaseAll comes before the node gives up its addresses, so that the others know of its last connections.
func (t trackers) releaseAll(isLeaving bool) {
	for _, open := range t {
		open.Release(isLeaving)
	}
}

func (t trackers) stop() { _ = t.ensure(nil) } // Only opening one can fail.

func (t trackers) warning() string {
	warnings := kube.Map(slices.Collect(maps.Values(t)), (*connections.Tracker).Warning)
	return slices.Max(append(warnings, ""))
}

// trackerConfigs says which addresses each network has, and which of them this node serves.
func (a *agent) trackerConfigs() map[segment]connections.Config {
	configs := map[segment]connections.Config{}
	isUnicast := a.config.Transport == v1alpha1.TransportUnicast
	for on, services := range a.layout.services {
		if state := a.segments.state(on); state != nil && len(services.Addresses) > 0 {
			configs[on] = connections.Config{
				Addresses: kube.Map(services.Addresses, func(address layer2.Address) netip.Addr { return address.IP }),
				Held:      slices.Clip(state.Held), Unicast: isUnicast, Peers: services.Peers,
			}
		}
	}
	for _, i := range a.layout.instances {
		config := configs[i.segment()]
		config.Addresses, config.Unicast, config.Peers = append(config.Addresses, i.IP), isUnicast, i.Peers
		if a.network.serves(i.IP) {
			config.Held = append(config.Held, i.IP)
		}
		config.IsStandby = config.IsStandby || a.addresses.hearsMaster(i)
		configs[i.segment()] = config
	}
	return configs
}
