package view

import (
	"cmp"
	"maps"
	"slices"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Etcd is what the agents know of etcd between them. It has no members if none has ever read it.
type Etcd struct {
	// Members is sorted by ID.
	Members []*EtcdMember
	// Complete is whether Members also has those that are down and were never seen.
	Complete bool
	Alarms   []string
	// presumed are the guard's members that run an etcd whose ID is not known. Each accounts for one voter.
	presumed []*Member
	// Missing are the voters that no member of the guard accounts for.
	Missing []*EtcdMember
}

// EtcdMember is a voter or a learner.
type EtcdMember struct {
	protocol.EtcdMember
	// Host is the guard's member that it is known to run on, or nil.
	Host *Member
}

// Database is zero unless the member's own agent has read it.
func (e *EtcdMember) Database() protocol.Database {
	if e.Host == nil || e.Host.Agent.Report == nil || e.Host.Agent.Report.Etcd == nil {
		return protocol.Database{}
	}
	return e.Host.Agent.Report.Etcd.Database
}

// Voters leaves out the learners.
func (c Etcd) Voters() []*EtcdMember {
	return kube.Filter(c.Members, func(e *EtcdMember) bool { return !e.Learner })
}

// votersOn returns the voter that runs on m or, if it is not known which one that is, all that it may be.
func (c Etcd) votersOn(m *Member) []*EtcdMember {
	return kube.Filter(c.Voters(), func(e *EtcdMember) bool {
		return e.Host == m || e.Host == nil && slices.Contains(c.presumed, m)
	})
}

// connectionOf says whether the other members of etcd hear from the voter on m.
func (c Etcd) connectionOf(m *Member) protocol.Connection {
	connections := kube.Map(c.votersOn(m), func(e *EtcdMember) protocol.Connection { return e.Connection })
	switch {
	case slices.Contains(connections, protocol.Connected):
		return protocol.Connected
	case len(connections) == 0 || slices.Contains(connections, ""):
		return ""
	}
	return protocol.Disconnected
}

// joinEtcd joins the agents' reports.
func (s *State) joinEtcd() {
	if !s.readsEtcd() {
		return
	}
	byID := s.joinReports()
	s.placeEtcdMembers(byID)
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		s.Etcd.Members = append(s.Etcd.Members, byID[id])
	}
}

// expectEtcd works out which members have to run etcd. The others' agents only look for it.
func (s *State) expectEtcd() {
	pods := operandPods(kube.Find(s.Guard.Operands, config.Operand.IsEtcd), s.Pods)
	for _, m := range s.Members {
		// An etcd that cannot be read anywhere is reported as that. It does not make every member unhealthy.
		_, hasProbe := declaredTarget(pods[m.Name])
		isExpected := pods[m.Name] != nil || kube.HasEtcdRole(m.Node)
		isRequired := m.EtcdID != "" || hasProbe || isExpected && len(s.Etcd.Members) > 0
		for i, operand := range m.Agent.Config.Operands {
			m.Agent.Config.Operands[i].Optional = operand.Name == protocol.Etcd && !isRequired
		}
	}
}

// accountForVoters finds those that run on no member, and the nodes that they may run on.
func (s *State) accountForVoters() {
	s.Etcd.presumed = kube.Filter(s.Members, func(m *Member) bool {
		return m.EtcdID == "" && slices.Contains(m.Agent.Operands(), protocol.Etcd)
	})
	s.Etcd.Missing = s.Etcd.votersLeftOver()
	s.findFormerMembers()
}

// votersLeftOver returns those on no member, less one for each presumed member. A member whose etcd is down cannot be
// the one that runs a connected voter.
func (c Etcd) votersLeftOver() []*EtcdMember {
	left := kube.Filter(c.Voters(), func(e *EtcdMember) bool { return e.Host == nil })
	for _, m := range c.presumed {
		isDown := m.Agent.Silent || m.Agent.Fails(protocol.Etcd)
		i := slices.IndexFunc(left, func(e *EtcdMember) bool { return (e.Connection != protocol.Connected) == isDown })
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
func (s *State) joinReports() map[string]*EtcdMember {
	hasReadEtcd := func(m *Member) bool { return m.Agent.Report != nil && m.Agent.Report.Etcd != nil }
	reporting := kube.Filter(s.Members, hasReadEtcd)
	isHealthy := func(m *Member) bool { return m.Agent.Passes(protocol.Etcd) }
	sources := reporting
	if slices.ContainsFunc(reporting, isHealthy) {
		sources = kube.Filter(reporting, isHealthy)
	}
	byID := map[string]*EtcdMember{}
	for _, m := range sources {
		seen := m.Agent.Report.Etcd
		s.Etcd.Complete = s.Etcd.Complete || seen.Complete
		s.Etcd.Alarms = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Etcd.Alarms, seen.Alarms))))
		for _, listed := range seen.Members {
			e := cmp.Or(byID[listed.ID], &EtcdMember{})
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
		seen := m.Agent.Report.Etcd
		own := kube.Find(seen.Members, func(e protocol.EtcdMember) bool { return e.ID == seen.LocalID })
		if e := byID[own.ID]; e != nil && own.Learner && m.Agent.Fails(protocol.Etcd) {
			e.Learner = true
		}
	}
	return byID
}

// placeEtcdMembers finds the node of each member of etcd. A member that is down keeps its node until it is removed.
func (s *State) placeEtcdMembers(byID map[string]*EtcdMember) {
	place := func(e *EtcdMember, m *Member) {
		if e != nil && e.Host == nil && m.EtcdID == "" {
			e.Host, m.EtcdID = m, e.ID
		}
	}
	for _, m := range s.Members {
		id := m.Agent.Config.EtcdID
		if report := m.Agent.Report; report != nil && report.Etcd != nil {
			id = report.Etcd.LocalID
		}
		if id != "" && byID[id] == nil && !s.Etcd.Complete {
			byID[id] = &EtcdMember{EtcdMember: protocol.EtcdMember{ID: id}}
		}
		place(byID[id], m)
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		for _, m := range s.Members {
			if e := byID[id]; kube.NodeRunsEtcdMember(m.Node, e.Name, e.PeerHost) {
				place(e, m)
			}
		}
	}
}
