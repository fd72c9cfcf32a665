package care

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

func TestTheLeaderIsDefragmentedLast(t *testing.T) {
	members := etcd.Members{runningMember(1), runningMember(2), runningMember(3), runningMember(4)}
	for i := range members {
		members[i].Database = protocol.Database{Size: 500 << 20, InUse: 100 << 20}
	}
	members[0].Leader, members[0].Local, members[3].Learner = true, true, true
	next := func(d Defragmentation, done ...etcd.ID) []string {
		return kube.Map(d.next(members, sets.New(done...)), func(m etcd.Member) string { return m.Name })
	}
	require.Equal(t, []string{"m2", "m3"}, next(Defragmentation{}))
	require.Empty(t, next(Defragmentation{OnlyLocal: true}, 2))
	require.Equal(t, []string{"m1"}, next(Defragmentation{}, 2, 3))
	members[2].Database.Size = 110 << 20
	require.Equal(t, []string{"m1"}, next(Defragmentation{OnlyLocal: true}, 2))
	require.Equal(t, []string{"m3"}, next(Defragmentation{All: true}, 2))
}

func TestNoMemberIsDefragmentedWhileAVoterHasNotCaughtUp(t *testing.T) {
	members := etcd.Members{runningMember(1), runningMember(2), runningMember(3), runningMember(4)}
	members[3].Learner, members[3].Failure = true, errDown
	require.NoError(t, mayDefragment(members))
	members[1].Failure = errDown
	require.ErrorContains(t, mayDefragment(members), "member 2 (m2) is down or has not caught up")
}

func TestAKindOfKeyHasNoObjectsName(t *testing.T) {
	for key, prefix := range map[string]string{
		"/registry/secrets/default/password":         "/registry/secrets/",
		"/registry/minions/m1.example.com":           "/registry/minions/",
		"/registry/example.com/widgets/default/blue": "/registry/example.com/widgets/",
		"/other/name":     "/other/",
		"compact_rev_key": "",
	} {
		require.Equal(t, prefix, prefixOf(key))
	}
}
