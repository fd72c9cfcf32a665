package monitor

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// EtcdEndpoint is where the administrator has said that etcd is. The three files are set together, or not at all.
type EtcdEndpoint struct{ URL, CAFile, CertFile, KeyFile string }

// Credentials returns the three files.
func (e EtcdEndpoint) Credentials() etcd.Credentials {
	return etcd.Credentials{CAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile}
}

// etcdClient reads etcd at its client port. It asks for no key's value, and writes nothing.
type etcdClient struct {
	*etcd.Client
	corrupt atomic.Bool
}

// newEtcdClient returns a source whose connection lasts until the context ends.
func newEtcdClient(ctx context.Context, endpoint EtcdEndpoint) etcdSource {
	c := &etcdClient{Client: etcd.Connect(ctx, endpoint.URL, endpoint.Credentials(), localDialer)}
	return etcdSource{check: check{endpoint.URL, c.health}, read: c.read}
}

// health reads through the quorum, as etcdctl endpoint health does.
func (c *etcdClient) health(ctx context.Context) probe.Result {
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	result := etcd.ResultOf(c.ReadThroughQuorum(ctx))
	if result.Passed() && c.corrupt.Load() {
		return probe.Result{Failure: "has a CORRUPT alarm", StatusCode: http.StatusServiceUnavailable}
	}
	return result
}

func (c *etcdClient) read(ctx context.Context) (*protocol.EtcdCluster, probe.Result) {
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	local, err := c.Maintenance.Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil {
		return nil, etcd.ResultOf(err)
	}
	localID := local.GetHeader().GetMemberId()
	cluster := &protocol.EtcdCluster{
		LocalID: etcd.ID(localID).String(), Alarms: etcd.AlarmsIn(strings.Join(local.Errors, " ")),
		Database: c.Database(ctx, local),
	}
	c.corrupt.Store(slices.Contains(cluster.Alarms, protocol.AlarmCorrupt))
	if local.IsLearner { // It would refuse to list the members.
		cluster.Members = []protocol.EtcdMember{{ID: cluster.LocalID, Learner: true}}
		return cluster, probe.Result{}
	}
	list, err := c.Cluster.MemberList(ctx, &etcdserverpb.MemberListRequest{})
	if err != nil {
		return nil, etcd.ResultOf(err)
	}
	cluster.Complete = true
	for _, listed := range list.Members {
		member := protocol.EtcdMember{ID: etcd.ID(listed.ID).String(), Name: listed.Name, Learner: listed.IsLearner}
		member.Leader = listed.ID == localID && local.Leader == localID
		member.PeerHost = etcd.Member{PeerURL: cmp.Or(listed.PeerURLs...)}.PeerHost()
		if listed.Name == "" { // A member gets its name when it first starts.
			member.Connection = protocol.Disconnected
		}
		cluster.Members = append(cluster.Members, member)
	}
	slices.SortFunc(cluster.Members, func(a, b protocol.EtcdMember) int { return cmp.Compare(a.ID, b.ID) })
	return cluster, probe.Result{}
}
