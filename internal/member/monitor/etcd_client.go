package monitor

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// EtcdEndpoint is where the administrator has said that etcd is. The three files are set together, or not at all.
type EtcdEndpoint struct{ URL, CAFile, CertFile, KeyFile string }

// etcdClient reads etcd at its client port. It asks for no key's value, and writes nothing.
type etcdClient struct {
	endpoint   EtcdEndpoint
	connection *grpc.ClientConn
	// dialFailure is why the last dial failed, or nil. gRPC's own text differs from one attempt to the next.
	dialFailure atomic.Pointer[probe.Result]
	corrupt     atomic.Bool
}

// newEtcdClient returns a source whose connection lasts until the context ends.
func newEtcdClient(ctx context.Context, endpoint EtcdEndpoint) etcdSource {
	c := &etcdClient{endpoint: endpoint}
	retry := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second}
	// dial does the TLS, so that it can read the files again each time. This fails only for a bad option or target.
	connection, err := grpc.NewClient("passthrough:///etcd",
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(c.dial),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: CheckTimeout}))
	utilruntime.Must(err)
	c.connection = connection
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	return etcdSource{check: check{endpoint.URL, c.health}, read: c.read}
}

func (c *etcdClient) dial(ctx context.Context, _ string) (connection net.Conn, err error) {
	defer func() {
		c.dialFailure.Store(nil)
		if err != nil {
			c.dialFailure.Store(new(probe.NoAnswer(err)))
		}
	}()
	address, err := url.Parse(c.endpoint.URL)
	if err != nil {
		return nil, probe.Error("is not a valid URL")
	}
	authorities, err := cert.NewPool(c.endpoint.CAFile)
	if err != nil {
		return nil, probe.Error(fmt.Sprint("cannot be verified, because the ca file cannot be used: ", err))
	}
	certificate, err := tls.LoadX509KeyPair(c.endpoint.CertFile, c.endpoint.KeyFile)
	if err != nil {
		return nil, probe.Error(fmt.Sprint("cannot be asked, because the cert and key files cannot be used: ", err))
	}
	config := &tls.Config{
		RootCAs: authorities, Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2"},
	}
	return (&tls.Dialer{NetDialer: localDialer, Config: config}).DialContext(ctx, "tcp", address.Host)
}

// health reads through the quorum, as etcdctl endpoint health does.
func (c *etcdClient) health(ctx context.Context) probe.Result {
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	request := &etcdserverpb.RangeRequest{Key: []byte("health"), CountOnly: true}
	_, err := etcdserverpb.NewKVClient(c.connection).Range(ctx, request)
	// etcd checks rights only after the quorum has answered.
	if err != nil && status.Code(err) != codes.PermissionDenied {
		return c.failure(err)
	}
	if c.corrupt.Load() {
		return probe.Result{Failure: "has a CORRUPT alarm", StatusCode: http.StatusServiceUnavailable}
	}
	return probe.Result{StatusCode: http.StatusOK}
}

func (c *etcdClient) failure(err error) probe.Result {
	answer := status.Convert(err)
	switch dialFailure := c.dialFailure.Load(); {
	case strings.HasPrefix(answer.Message(), "etcdserver: "):
		failure := "answers " + strconv.Quote(answer.Message())
		return probe.Result{Failure: failure, StatusCode: http.StatusServiceUnavailable}
	case answer.Code() == codes.DeadlineExceeded:
		return probe.NoAnswer(context.DeadlineExceeded)
	case dialFailure != nil:
		return *dialFailure
	}
	return probe.Result{Failure: "closes the connection, as it does if it does not accept the client certificate"}
}

func (c *etcdClient) read(ctx context.Context) (*protocol.EtcdCluster, probe.Result) {
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	local, err := etcdserverpb.NewMaintenanceClient(c.connection).Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil {
		return nil, c.failure(err)
	}
	localID := local.GetHeader().GetMemberId()
	cluster := &protocol.EtcdCluster{LocalID: hexID(localID), Alarms: alarmsIn(strings.Join(local.Errors, " "))}
	c.corrupt.Store(slices.Contains(cluster.Alarms, "CORRUPT"))
	if local.IsLearner { // It would refuse to list the members.
		cluster.Members = []protocol.EtcdMember{{ID: cluster.LocalID, Learner: true}}
		return cluster, probe.Result{}
	}
	list, err := etcdserverpb.NewClusterClient(c.connection).MemberList(ctx, &etcdserverpb.MemberListRequest{})
	if err != nil {
		return nil, c.failure(err)
	}
	cluster.Complete = true
	for _, listed := range list.Members {
		member := protocol.EtcdMember{ID: hexID(listed.ID), Name: listed.Name, Learner: listed.IsLearner}
		member.Leader = listed.ID == localID && local.Leader == localID
		if peer, err := url.Parse(cmp.Or(listed.PeerURLs...)); err == nil {
			member.PeerHost = peer.Hostname()
		}
		if listed.Name == "" { // A member gets its name when it first starts.
			member.Connection = protocol.Disconnected
		}
		cluster.Members = append(cluster.Members, member)
	}
	slices.SortFunc(cluster.Members, func(a, b protocol.EtcdMember) int { return cmp.Compare(a.ID, b.ID) })
	return cluster, probe.Result{}
}

func hexID(id uint64) string { return strconv.FormatUint(id, 16) }
