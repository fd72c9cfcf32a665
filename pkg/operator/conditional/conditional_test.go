package conditional

import (
	"errors"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/client-go/config/clientset/versioned/fake"
	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errBroken = errors.New("broken")

func requireDecision(t *testing.T, pair Pair, want Decision, wantErr string) {
	t.Helper()
	got, err := pair.Decide()
	require.Equal(t, want, got)
	if wantErr == "" {
		require.NoError(t, err)
	} else {
		require.ErrorContains(t, err, wantErr)
	}
}

func TestDecide(t *testing.T) {
	yes, no := func() (bool, error) { return true, nil }, func() (bool, error) { return false, nil }
	broken := func() (bool, error) { return true, errBroken }
	requireDecision(t, Pair{}, Create, "")
	requireDecision(t, Pair{Create: yes, Delete: no}, Create, "")
	requireDecision(t, Pair{Delete: no}, Create, "")
	requireDecision(t, Pair{Create: no, Delete: yes}, Delete, "")
	requireDecision(t, Pair{Delete: yes}, Delete, "")
	requireDecision(t, Pair{Create: no, Delete: no}, Leave, "")
	requireDecision(t, Pair{Create: no}, Leave, "")
	requireDecision(t, Pair{Create: yes, Delete: yes}, Leave, "both true")
	requireDecision(t, Pair{Create: broken, Delete: yes}, Leave, "create conditional failed: broken")
	requireDecision(t, Pair{Create: no, Delete: broken}, Leave, "delete conditional failed: broken")
}

func TestFromLibraryGo(t *testing.T) {
	answering := func(create, decided bool, err error) Pair {
		return FromLibraryGo(func() (bool, bool, error) { return create, decided, err })
	}
	requireDecision(t, answering(true, true, nil), Create, "")
	requireDecision(t, answering(false, true, nil), Delete, "")
	requireDecision(t, answering(false, false, nil), Leave, "")
	requireDecision(t, answering(true, false, nil), Leave, "")
	requireDecision(t, answering(false, true, errBroken), Leave, "broken")
}

func TestUnlessSingleNode(t *testing.T) {
	for _, test := range []struct {
		object   string
		topology configv1.TopologyMode
		want     Decision
		wantErr  string
	}{
		{"cluster", configv1.HighlyAvailableTopologyMode, Create, ""},
		{"cluster", configv1.HighlyAvailableArbiterMode, Create, ""},
		{"cluster", configv1.DualReplicaTopologyMode, Create, ""},
		{"cluster", configv1.SingleReplicaTopologyMode, Delete, ""},
		{"cluster", configv1.ExternalTopologyMode, Leave, ""},
		{"cluster", "", Leave, "unknown status.controlPlaneTopology"},
		{"cluster", "TripleReplica", Leave, "TripleReplica"},
		{"other", configv1.SingleReplicaTopologyMode, Leave, "not found"},
	} {
		t.Run(test.object+" "+string(test.topology), func(t *testing.T) {
			informers := configinformers.NewSharedInformerFactory(fake.NewClientset(&configv1.Infrastructure{
				ObjectMeta: metav1.ObjectMeta{Name: test.object},
				Status:     configv1.InfrastructureStatus{ControlPlaneTopology: test.topology},
			}), 0)
			pair := UnlessSingleNode(informers.Config().V1().Infrastructures())
			requireDecision(t, pair, Leave, "")
			informers.Start(t.Context().Done())
			informers.WaitForCacheSync(t.Context().Done())
			requireDecision(t, pair, test.want, test.wantErr)
		})
	}
}
