package agent

import (
	"errors"
	"fmt"
	"slices"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/layer2"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// segments runs a layer2.Segment on each network that has an address.
type segments struct {
	open    map[segment]*layer2.Segment
	changed mailbox[struct{}]
}

// ensure opens and closes segments to match the configs. One that failed to open is tried again on every pass.
func (s segments) ensure(configs map[segment]layer2.Config) error {
	for on, open := range s.open {
		// A segment sends from the MAC address that the interface had when it was opened.
		if config, isWanted := configs[on]; !isWanted || open.MAC != config.OwnMACs[on.link] {
			open.Close(true)
			delete(s.open, on)
		}
	}
	var problems []string
	for on, config := range configs {
		var err error
		if s.open[on] == nil && config.LinkUp {
			err = s.start(on)
		}
		if open := s.open[on]; open != nil {
			err = open.Set(config)
		}
		// Where there is no ARP, no other machine can answer it.
		if err != nil && (config.Services != nil || !errors.Is(err, layer2.ErrNotEthernet)) {
			problems = append(problems, fmt.Sprintf("cannot use ARP or NDP on %s: %v", on.link, err))
		}
	}
	slices.Sort(problems)
	if len(problems) > 0 {
		return errors.New(problems[0])
	}
	return nil
}

func (s segments) start(on segment) error {
	opened, err := layer2.Open(on.linkIndex, on.is4, func() {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	})
	if err == nil {
		s.open[on] = opened
	}
	return err
}

// state returns nil for a segment that is not open.
func (s segments) state(on segment) *layer2.State {
	if open := s.open[on]; open != nil {
		return open.State()
	}
	return nil
}

// stop closes every segment, as [layer2.Segment.Close] does.
func (s segments) stop(isLeaving bool) {
	for _, open := range s.open {
		open.Close(isLeaving)
	}
	clear(s.open)
}

// segmentConfigs says what to do on each network. keepalived's addresses are checked while they wait to start, and
// while this node serves them.
func (a *agent) segmentConfigs() map[segment]layer2.Config {
	configs := map[segment]layer2.Config{}
	penalty := a.servicePenalty()
	configOf := func(on segment) layer2.Config {
		return layer2.Config{
			LinkUp: !a.network.down[on.link], OwnMACs: a.network.macs, Penalty: penalty,
			Services: a.layout.services[on], Checked: configs[on].Checked, Served: configs[on].Served,
			Rivals: a.network.rivals,
		}
	}
	for on := range a.layout.services {
		configs[on] = configOf(on)
	}
	for _, i := range a.layout.instances {
		config := configOf(i.segment())
		isServed := a.network.serves(i.IP)
		if isServed && i.Device != i.Interface {
			config.Served = append(config.Served, i.IP)
		}
		if isServed && !a.config.SkipDuplicateCheck || slices.Contains(a.waiting, i.IP) {
			config.Checked = append(config.Checked, i.IP)
		}
		configs[i.segment()] = config
	}
	return configs
}

func (a *agent) servicePenalty() (penalty layer2.Penalty) {
	node := kube.Find(a.services.Nodes, func(node protocol.ServiceNode) bool { return node.Name == a.nodeName })
	for cause, applies := range map[layer2.Penalty]bool{
		layer2.Excluded:    node.Excluded,
		layer2.NoKubeProxy: a.kubeProxy.state != kubeProxyWorks,
		layer2.LastResort:  a.config.Node(a.nodeName).Role == v1alpha1.RoleLastResort,
		layer2.Unchecked:   a.health.refused,
		layer2.Unhealthy:   a.health.isDown() || a.kubeProxy.state == kubeProxyFails || node.NotForwarding,
		layer2.Incomplete:  a.layout.lacksService,
	} {
		if applies {
			penalty |= cause
		}
	}
	return penalty
}
