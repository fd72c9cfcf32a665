// Package etcd does to a test's own etcd what an administrator would with etcdctl.
package etcd

import (
	"context"
	"crypto/tls"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// Client talks to one member. Its methods fail the test.
type Client struct {
	t          testing.TB
	connection *grpc.ClientConn
}

// Connect uses TLS unless the config is nil.
func Connect(t testing.TB, address string, config *tls.Config) Client {
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	connection, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return Client{t, connection}
}

// try repeats a request, since etcd refuses a change of members until all have been connected for five seconds. It
// also works in a test's clean-up.
func (c Client) try(request func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
	defer cancel()
	require.NoError(c.t, cluster.Poll(ctx, cluster.Patience, func() error { return request(ctx) }))
}

func (c Client) status() (status *etcdserverpb.StatusResponse) {
	c.t.Helper()
	c.try(func(ctx context.Context) (err error) {
		status, err = etcdserverpb.NewMaintenanceClient(c.connection).Status(ctx, &etcdserverpb.StatusRequest{})
		return err
	})
	return status
}

// ID returns the member's, as etcdctl prints it.
func (c Client) ID() string { return strconv.FormatUint(c.status().Header.MemberId, 16) }

// Size returns that of the member's file, in bytes.
func (c Client) Size() int64 { return c.status().DbSize }

// IsLeader reports whether the member leads the cluster.
func (c Client) IsLeader() bool {
	status := c.status()
	return status.Leader == status.Header.MemberId
}

// HandOverTo moves the leadership to the other member, if this one has it.
func (c Client) HandOverTo(other Client) {
	c.t.Helper()
	c.try(func(ctx context.Context) (err error) {
		if c.IsLeader() {
			request := &etcdserverpb.MoveLeaderRequest{TargetID: other.status().Header.MemberId}
			_, err = etcdserverpb.NewMaintenanceClient(c.connection).MoveLeader(ctx, request)
		}
		return err
	})
}

// AddMember adds one that never starts, and returns its ID.
func (c Client) AddMember(peerURL string, learner bool) (id string) {
	c.t.Helper()
	c.try(func(ctx context.Context) error {
		added, err := etcdserverpb.NewClusterClient(c.connection).MemberAdd(ctx, &etcdserverpb.MemberAddRequest{PeerURLs: []string{peerURL}, IsLearner: learner})
		if err == nil {
			id = strconv.FormatUint(added.Member.ID, 16)
		}
		return err
	})
	return id
}

// RemoveMember removes the members whose peer URL contains the text, if there are any.
func (c Client) RemoveMember(peer string) {
	c.t.Helper()
	members := etcdserverpb.NewClusterClient(c.connection)
	c.try(func(ctx context.Context) error {
		list, err := members.MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: true})
		for _, member := range list.GetMembers() {
			if strings.Contains(member.PeerURLs[0], peer) {
				_, err = members.MemberRemove(ctx, &etcdserverpb.MemberRemoveRequest{ID: member.ID})
			}
		}
		return err
	})
}

// SetNoSpace raises or disarms the alarm that etcd raises when its database is full.
func (c Client) SetNoSpace(raised bool) { c.SetAlarm(etcdserverpb.AlarmType_NOSPACE, raised) }

// SetAlarm raises or disarms one in the name of a member that does not exist.
func (c Client) SetAlarm(alarm etcdserverpb.AlarmType, raised bool) {
	c.t.Helper()
	request := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: 1, Alarm: alarm}
	if raised {
		request.Action = etcdserverpb.AlarmRequest_ACTIVATE
	}
	c.try(func(ctx context.Context) error {
		_, err := etcdserverpb.NewMaintenanceClient(c.connection).Alarm(ctx, request)
		return err
	})
}
