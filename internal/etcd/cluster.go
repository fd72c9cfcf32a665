package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// AnswerTimeout is how long a member may take over a question. It outlasts most of etcd's elections.
	AnswerTimeout = 3 * time.Second
	// headStart is how long one endpoint has before the next is asked too.
	headStart = 200 * time.Millisecond
	// electionLimit is how long members that run may take to elect a leader. A split vote takes a second round.
	electionLimit = 10 * time.Second
)

// ID is a member's.
type ID uint64

// String is in hexadecimal, as etcdctl prints it.
func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// AlarmsIn returns the alarms that etcd names in a text.
func AlarmsIn(text string) []string {
	alarms := []string{protocol.AlarmCorrupt, protocol.AlarmNoSpace}
	return kube.Filter(alarms, func(name string) bool { return strings.Contains(text, name) })
}

// Member is a voter or a learner at one moment.
type Member struct {
	ID ID
	// Name is "" until the member has first started.
	Name    string
	PeerURL string
	Learner bool
	// Local is whether it is the member behind the endpoint that answered.
	Local bool
	// Client is nil if it has never started.
	Client *Client

	// Failure is nil if it has answered a read through the quorum, and so is a voter that has caught up.
	Failure error
	// Running is whether it has answered at all. Defragmenting is whether it does, but cannot read its database.
	Running, Defragmenting bool
	// The rest is known if it has given its status.
	Leader   bool
	Version  string
	Revision int64
	Database protocol.Database
	Alarms   []string
}

func (m Member) String() string {
	if m.Name == "" {
		return "member " + m.ID.String()
	}
	return fmt.Sprintf("member %s (%s)", m.ID, message.Clip(m.Name))
}

// IsHealthy reports whether it has no Failure.
func (m Member) IsHealthy() bool { return m.Failure == nil }

// IsJoining reports whether it is a learner, or has never started.
func (m Member) IsJoining() bool { return m.Learner || m.Name == "" }

// PeerHost returns the host of its PeerURL, or "".
func (m Member) PeerHost() string {
	if peer, err := url.Parse(m.PeerURL); err == nil {
		return peer.Hostname()
	}
	return ""
}

// Members are sorted by ID.
type Members []Member

// Find returns the one with this ID.
func (all Members) Find(id ID) (_ Member, found bool) {
	m := kube.Find(all, func(m Member) bool { return m.ID == id })
	return m, m.ID != 0
}

// Voters leaves out the learners.
func (all Members) Voters() Members {
	return kube.Filter(all, func(m Member) bool { return !m.Learner })
}

// Healthy is empty if etcd has no quorum.
func (all Members) Healthy() Members { return kube.Filter(all, Member.IsHealthy) }

// HasAlarm reports whether any member knows of the alarm.
func (all Members) HasAlarm(name string) bool {
	return slices.ContainsFunc(all, func(m Member) bool { return slices.Contains(m.Alarms, name) })
}

// Cluster reaches every member, starting from some endpoints.
type Cluster struct {
	endpoints []string
	connect   func(url string) *Client

	mu      sync.Mutex
	clients map[string]*Client
}

// NewCluster returns one whose connections last until the context ends.
func NewCluster(ctx context.Context, endpoints []string, credentials Credentials) *Cluster {
	connect := func(url string) *Client { return Connect(ctx, url, credentials, &net.Dialer{Timeout: AnswerTimeout}) }
	return &Cluster{endpoints: endpoints, connect: connect, clients: map[string]*Client{}}
}

func (c *Cluster) client(url string) *Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients[url] == nil {
		c.clients[url] = c.connect(url)
	}
	return c.clients[url]
}

// listing is one member's list of them all.
type listing struct {
	*etcdserverpb.MemberListResponse
	from *Client
}

func list(ctx context.Context, from *Client) (listing, error) {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()
	listed, err := from.Cluster.MemberList(ctx, &etcdserverpb.MemberListRequest{})
	return listing{listed, from}, err
}

func (l listing) has(members Members) bool {
	return len(l.Members) == len(members) && !slices.ContainsFunc(l.Members, func(listed *etcdserverpb.Member) bool {
		m, found := members.Find(ID(listed.ID))
		return !found || m.Learner != listed.IsLearner
	})
}

// mayBeElecting reports whether what the members have answered may be due to an election.
func (all Members) mayBeElecting() bool {
	voters := all.Voters()
	running := kube.Filter(voters, func(m Member) bool { return m.Running })
	sawLeaderChange := func(m Member) bool { return errors.Is(m.Failure, rpctypes.ErrGRPCLeaderChanged) }
	return len(all.Healthy()) == 0 && 2*len(running) > len(voters) || slices.ContainsFunc(all, sawLeaderChange)
}

// Observe asks every member how it is. If one is healthy, the list is the quorum's own. It waits out an election,
// which would look like a lost quorum.
func (c *Cluster) Observe(ctx context.Context) (Members, error) {
	for began := time.Now(); ; {
		members, err := c.observeOnce(ctx)
		if err != nil || !members.mayBeElecting() || time.Since(began) > electionLimit {
			return members, err
		} else if !controller.Sleep(ctx, headStart) {
			return members, ctx.Err()
		}
	}
}

func (c *Cluster) observeOnce(ctx context.Context) (Members, error) {
	first, err := kube.OnAnyServer(ctx, kube.Map(c.endpoints, c.client), headStart, list)
	for listed := first; err == nil; {
		byListed := kube.InParallel(listed.Members, func(member *etcdserverpb.Member) Member {
			return c.observeMember(ctx, member, first)
		})
		members := Members(kube.Map(listed.Members, func(key *etcdserverpb.Member) Member { return byListed[key] }))
		slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
		if len(members.Healthy()) == 0 {
			return members, ctx.Err()
		}
		if listed, err = list(ctx, members.Healthy()[0].Client); err == nil && listed.has(members) {
			return members, nil
		}
	}
	return nil, fmt.Errorf("listing etcd's members: %w", err)
}

func (c *Cluster) observeMember(ctx context.Context, listed *etcdserverpb.Member, first listing) Member {
	m := Member{ID: ID(listed.ID), Name: listed.Name, PeerURL: cmp.Or(listed.PeerURLs...), Learner: listed.IsLearner}
	m.Local = listed.ID == first.Header.MemberId
	clients := kube.Map(listed.ClientURLs, c.client)
	if m.Local {
		clients = []*Client{first.from}
	}
	m.Failure = errors.New("it has never started")
	for _, client := range clients {
		if !m.Running {
			m.Client = client
			m.Failure = m.ask(ctx)
		}
	}
	if !ResultOf(m.Failure).TimedOut {
		return m
	}
	switch answers, isLocked := readLocally(ctx, m.Client); {
	case isLocked:
		m.Running, m.Defragmenting = true, true
		m.Failure = errors.New("it is being defragmented, or its disk has stalled")
	case answers: // A defragmentation may have ended just now.
		m.Failure = m.ask(ctx)
	}
	return m
}

// readLocally reports whether the member answers from its memory, and whether it then does not from its own database.
func readLocally(ctx context.Context, client *Client) (answers, isLocked bool) {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout/3)
	defer cancel()
	if _, err := client.Cluster.MemberList(ctx, &etcdserverpb.MemberListRequest{}); err != nil {
		return false, false
	}
	_, err := client.KV.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health"), Serializable: true})
	return true, ResultOf(err).TimedOut
}

// ask fills in the member's status, and returns its Failure.
func (m *Member) ask(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()
	status, err := m.Client.Maintenance.Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil {
		return err
	} else if other := ID(status.Header.MemberId); other != m.ID { // It may advertise loopback, or a shared address.
		return fmt.Errorf("%s, which it advertises, leads to member %s", message.Clip(m.Client.URL), other)
	}
	m.Running, m.Version, m.Revision = true, status.Version, status.Header.Revision
	m.Database, m.Alarms = m.Client.Database(ctx, status), AlarmsIn(strings.Join(status.Errors, " "))
	if m.Learner {
		return errors.New("it is a learner")
	}
	err = m.Client.ReadThroughQuorum(ctx)
	m.Leader = err == nil && ID(status.Leader) == m.ID
	return err
}
