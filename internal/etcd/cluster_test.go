package etcd

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// fakeMember answers as etcd does in states that a real one cannot be held in.
type fakeMember struct {
	etcdserverpb.UnimplementedKVServer
	etcdserverpb.UnimplementedClusterServer
	etcdserverpb.UnimplementedMaintenanceServer
	header              etcdserverpb.ResponseHeader
	listed              []*etcdserverpb.Member
	isBehind, isBlocked bool
	// failures are its answers to the first reads.
	failures chan error
}

func (f *fakeMember) MemberList(context.Context, *etcdserverpb.MemberListRequest) (*etcdserverpb.MemberListResponse, error) {
	return &etcdserverpb.MemberListResponse{Header: &f.header, Members: f.listed}, nil
}

func (f *fakeMember) Status(context.Context, *etcdserverpb.StatusRequest) (*etcdserverpb.StatusResponse, error) {
	return &etcdserverpb.StatusResponse{Header: &f.header, DbSize: 1, DbSizeQuota: 2}, nil
}

func (f *fakeMember) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	if f.isBlocked || f.isBehind && !request.Serializable {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	select {
	case err := <-f.failures:
		return nil, err
	default:
		return &etcdserverpb.RangeResponse{}, nil
	}
}

// listen gives the fakes their IDs and ports. They answer once serve has been called.
func listen(t *testing.T, fakes []*fakeMember) (listed []*etcdserverpb.Member, serve func()) {
	var listeners []net.Listener
	for i, fake := range fakes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		fake.header.MemberId, listeners = uint64(i+1), append(listeners, listener)
		listed = append(listed, &etcdserverpb.Member{ID: uint64(i + 1), Name: "m", ClientURLs: []string{"http://" + listener.Addr().String()}})
	}
	return listed, func() {
		for i, fake := range fakes {
			server := grpc.NewServer()
			etcdserverpb.RegisterKVServer(server, fake)
			etcdserverpb.RegisterClusterServer(server, fake)
			etcdserverpb.RegisterMaintenanceServer(server, fake)
			go server.Serve(listeners[i]) //nolint:errcheck // It ends with the test.
			t.Cleanup(server.Stop)
		}
	}
}

func TestObserveDoesNotTakeAnElectionOrTheEndOfADefragmentationForAFault(t *testing.T) {
	for name, failures := range map[string][]error{
		"no read is answered":                     {rpctypes.ErrGRPCTimeout, rpctypes.ErrGRPCNoLeader},
		"one read meets the new leader":           {rpctypes.ErrGRPCLeaderChanged, nil},
		"one member has only just ended its wait": {status.Error(codes.DeadlineExceeded, ""), nil},
	} {
		t.Run(name, func(t *testing.T) {
			fakes := []*fakeMember{{failures: make(chan error, 1)}, {failures: make(chan error, 1)}}
			listed, serve := listen(t, fakes)
			listed = append(listed, &etcdserverpb.Member{ID: 3})
			for i, fake := range fakes {
				fake.listed = listed
				if failures[i] != nil {
					fake.failures <- failures[i]
				}
			}
			serve()
			members, err := NewCluster(t.Context(), listed[0].ClientURLs, Credentials{}).Observe(t.Context())
			require.NoError(t, err)
			require.Len(t, members.Healthy(), 2)
		})
	}
}

func TestObserveTellsApartTheWaysInWhichAMemberIsUnhealthy(t *testing.T) {
	fakes := []*fakeMember{{isBehind: true}, {}, {isBlocked: true}}
	listed, serve := listen(t, fakes)
	listed = append(listed, &etcdserverpb.Member{ID: 4, Name: "m", ClientURLs: listed[1].ClientURLs}, &etcdserverpb.Member{ID: 5})
	for _, fake := range fakes {
		if fake.listed = listed; fake.isBehind {
			fake.listed = listed[:4]
		}
	}
	serve()

	members, err := NewCluster(t.Context(), listed[0].ClientURLs, Credentials{}).Observe(t.Context())
	require.NoError(t, err)
	require.Len(t, members, 5, "the list must be a healthy member's")
	require.True(t, members[0].Local && members[0].Running && !members[0].IsHealthy() && !members[0].Defragmenting, "%+v", members[0])
	require.NoError(t, members[1].Failure)
	require.True(t, members[2].Running && members[2].Defragmenting)
	require.ErrorContains(t, members[3].Failure, "leads to member 2")
	require.ErrorContains(t, members[4].Failure, "never started")
	require.False(t, members[3].Running || members[4].Running)
}
