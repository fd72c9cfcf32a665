package guard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// etcdCluster is what the agents know of etcd between them. It has no members if none has ever read it.
type etcdCluster struct {
	// members is sorted by ID.
	members []*etcdMember
	// complete is whether members also has those that are down and were never seen.
	complete bool
	alarms   []string
	// presumed are the guard's members that run an etcd whose ID is not known. Each accounts for one voter.
	presumed []*member
	// missing are the voters that no member of the guard accounts for.
	missing []*etcdMember
}

type etcdMember struct {
	protocol.EtcdMember
	// host is the guard's member that it is known to run on, or nil.
	host *member
}

func (c etcdCluster) voters() []*etcdMember {
	return kube.Filter(c.members, func(e *etcdMember) bool { return !e.Learner })
}

func (c etcdCluster) quorum() int { return len(c.voters())/2 + 1 }

// votersOn returns the voter that runs on m or, if it is not known which one that is, all that it may be.
func (c etcdCluster) votersOn(m *member) []*etcdMember {
	return kube.Filter(c.voters(), func(e *etcdMember) bool {
		return e.host == m || e.host == nil && slices.Contains(c.presumed, m)
	})
}

// connectionOf says whether the other members of etcd hear from the voter on m.
func (c etcdCluster) connectionOf(m *member) protocol.Connection {
	connections := kube.Map(c.votersOn(m), func(e *etcdMember) protocol.Connection { return e.Connection })
	switch {
	case slices.Contains(connections, protocol.Connected):
		return protocol.Connected
	case len(connections) == 0 || slices.Contains(connections, ""):
		return ""
	}
	return protocol.Disconnected
}

// readEtcd joins the agents' reports, and works out which members have to run etcd.
func (p *planner) readEtcd() {
	if !p.config.readsEtcd() {
		return
	}
	byID := p.joinReports()
	p.placeEtcdMembers(byID)
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		p.etcd.members = append(p.etcd.members, byID[id])
	}

	pods := operandPods(kube.Find(p.config.Operands, Operand.isEtcd), p.state.pods)
	for _, m := range p.members {
		// An etcd that cannot be read anywhere is reported as that. It does not make every member unhealthy.
		_, hasProbe := declaredTarget(pods[m.name])
		isExpected := pods[m.name] != nil || kube.HasEtcdRole(m.node)
		required := m.etcdID != "" || hasProbe || isExpected && len(byID) > 0
		for i, operand := range m.agent.config.Operands {
			m.agent.config.Operands[i].Optional = operand.Name == protocol.Etcd && !required
		}
		// Either the member is unhealthy until its etcd answers, or its guard probes that etcd directly.
		isCovered := m.usesAgent() && required || !m.usesAgent() && m.targets[protocol.Etcd].Host != ""
		if m.etcdID == "" && isCovered {
			p.etcd.presumed = append(p.etcd.presumed, m)
		}
	}
	p.etcd.missing = p.etcd.votersLeftOver()
}

// votersLeftOver returns those on no member, less one for each presumed member. A member whose etcd is down cannot be
// the one that runs a connected voter.
func (c etcdCluster) votersLeftOver() []*etcdMember {
	left := kube.Filter(c.voters(), func(e *etcdMember) bool { return e.host == nil })
	for _, m := range c.presumed {
		isDown := m.agent.silent || m.agent.fails(protocol.Etcd)
		i := slices.IndexFunc(left, func(e *etcdMember) bool { return (e.Connection != protocol.Connected) == isDown })
		if !isDown {
			i = max(i, 0)
		}
		if i >= 0 && len(left) > 0 {
			left = slices.Delete(left, i, i+1)
		}
	}
	return left
}

// joinReports returns every member that a healthy member of etcd lists. If none is known to be healthy, older reports
// stand in, so that no voter is forgotten when the agents stop.
func (p *planner) joinReports() map[string]*etcdMember {
	hasReadEtcd := func(m *member) bool { return m.agent.report != nil && m.agent.report.Etcd != nil }
	reporting := kube.Filter(p.members, hasReadEtcd)
	isHealthy := func(m *member) bool { return m.agent.passes(protocol.Etcd) }
	sources := reporting
	if slices.ContainsFunc(reporting, isHealthy) {
		sources = kube.Filter(reporting, isHealthy)
	}
	byID := map[string]*etcdMember{}
	for _, m := range sources {
		seen := m.agent.report.Etcd
		p.etcd.complete = p.etcd.complete || seen.Complete
		p.etcd.alarms = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.etcd.alarms, seen.Alarms))))
		for _, listed := range seen.Members {
			e := cmp.Or(byID[listed.ID], &etcdMember{})
			byID[listed.ID] = e
			e.ID, e.Name, e.PeerHost = listed.ID, cmp.Or(e.Name, listed.Name), cmp.Or(e.PeerHost, listed.PeerHost)
			e.Learner = e.Learner || listed.Learner
			if isHealthy(m) && e.Connection != protocol.Connected {
				e.Connection = cmp.Or(listed.Connection, e.Connection)
			}
			e.Leader = e.Leader || listed.Leader && isHealthy(m)
		}
	}
	// A learner is never healthy, and in etcd's metrics only it says what it is.
	for _, m := range reporting {
		seen := m.agent.report.Etcd
		own := kube.Find(seen.Members, func(e protocol.EtcdMember) bool { return e.ID == seen.LocalID })
		if e := byID[own.ID]; e != nil && own.Learner && m.agent.fails(protocol.Etcd) {
			e.Learner = true
		}
	}
	return byID
}

// placeEtcdMembers finds the node of each member of etcd. A member that is down keeps its node until it is removed.
func (p *planner) placeEtcdMembers(byID map[string]*etcdMember) {
	place := func(e *etcdMember, m *member) {
		if e != nil && e.host == nil && m.etcdID == "" {
			e.host, m.etcdID = m, e.ID
		}
	}
	for _, m := range p.members {
		id := m.agent.stored.EtcdID
		if report := m.agent.report; report != nil && report.Etcd != nil {
			id = report.Etcd.LocalID
		}
		if id != "" && byID[id] == nil && !p.etcd.complete {
			byID[id] = &etcdMember{EtcdMember: protocol.EtcdMember{ID: id}}
		}
		place(byID[id], m)
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		for _, m := range p.members {
			if e := byID[id]; e.Name == m.name || e.PeerHost != "" && kube.NodeHasAddress(m.node, e.PeerHost) {
				place(e, m)
			}
		}
	}
}

func (c etcdCluster) status() *EtcdStatus {
	if len(c.members) == 0 {
		return nil
	}
	status := &EtcdStatus{Alarms: c.alarms}
	for _, e := range c.members {
		member := EtcdMemberStatus{ID: e.ID, Name: e.Name, Learner: e.Learner, Leader: e.Leader}
		member.Down = e.Connection == protocol.Disconnected
		if m := e.host; m != nil {
			member.Node = m.name
			member.Down = member.Down || m.agent.silent || m.agent.fails(protocol.Etcd) && !e.Learner
		}
		status.Members = append(status.Members, member)
	}
	return status
}
