package pods_test

import (
	"errors"
	"testing"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

type cluster = guardtest.Cluster

func firstMember(c *cluster) *pods.Member {
	return pods.NewPlanner(c.State(), pods.Memory{}, c.Now).Members[0]
}

func TestEveryRenderedSettingIsDrift(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*cluster)
		want   string
	}{
		"nothing":        {func(*cluster) {}, "keep"},
		"labels":         {func(c *cluster) { c.Guard.Labels = map[string]string{"a": "b"} }, "keep"},
		"address":        {func(c *cluster) { c.Pod("server-m1").Status.PodIP = "192.0.2.9" }, "move"},
		"image":          {func(c *cluster) { c.Guard.Image = "other" }, "patch"},
		"command":        {func(c *cluster) { c.Guard.Command = []string{"x"} }, "replace"},
		"pull secret":    {func(c *cluster) { c.Guard.ImagePullSecrets = []string{"x"} }, "replace"},
		"host network":   {func(c *cluster) { c.Guard.HostNetwork = true }, "replace"},
		"user namespace": {func(c *cluster) { c.Guard.UserNamespace = true }, "replace"},
		"owner":          {func(c *cluster) { c.Guard.OwnedByNode = true }, "replace"},
		"port":           {func(c *cluster) { c.Guard.Operands[0].Probe.Port++ }, "replace"},
		"timing":         {func(c *cluster) { c.Guard.Operands[0].Probe.TimeoutSeconds = 9 }, "replace"},
		"host":           {func(c *cluster) { c.Guard.Operands[0].Probe.Host = config.Loopback }, "replace"},

		"an image edited by hand": {func(c *cluster) { c.GuardOn("m1").Spec.Containers[0].Image = "edited" }, "patch"},
		"an image rewritten by admission": {func(c *cluster) {
			c.GuardOn("m1").Spec.Containers[0].Image = "mirror"
			c.GuardOn("m1").Annotations[config.AdmittedAnnotation] = kube.Digest(`["mirror"]`)
		}, "keep"},
	} {
		c := guardtest.New(guardtest.Server(), 1)
		c.GuardOn("m1").Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "server"}}
		test.change(c)
		got := "keep"
		switch m := firstMember(c); {
		case m.CanPatchImage():
			got = "patch"
		case m.Outdated():
			got = "replace"
		case m.Differs():
			got = "move"
		}
		require.Equal(t, test.want, got, name)
	}
}

func TestAGuardFollowsItsMembersTurn(t *testing.T) {
	// putBack leaves a drained m1 with a guard that the budget does not count.
	putBack := func(c *cluster) {
		c.Cordon("m1")
		c.GuardOn("m1").Labels = c.Guard.OwnLabels()
		delete(c.GuardOn("m1").Annotations, config.AdmittedAnnotation)
	}
	for name, test := range map[string]struct {
		change func(*cluster)
		want   pods.Kind
	}{
		"a member in service gets a guard":                              {func(c *cluster) { c.Delete(c.GuardOn("m1").Name) }, pods.Create},
		"which gets back a label that it lost":                          {func(c *cluster) { c.GuardOn("m1").Labels = c.Guard.OwnLabels() }, pods.Relabel},
		"and loses that of a deletion that failed":                      {func(c *cluster) { c.GuardOn("m1").Labels[config.ReleaseLabel] = "by-controller" }, pods.Relabel},
		"a cordon alone takes no guard away":                            {func(c *cluster) { c.Cordon("m1") }, ""},
		"a drained member has none while it may go":                     {func(c *cluster) { c.Drain("m1") }, ""},
		"it gets one back when another member fails":                    {func(c *cluster) { c.Drain("m1"); c.Fail("m2", protocol.Etcd) }, pods.Create},
		"or when etcd gains a voter":                                    {func(c *cluster) { c.Drain("m1"); c.AddVoter("new", "") }, pods.Create},
		"it keeps that guard while the answer is no":                    {func(c *cluster) { putBack(c); c.Fail("m2", protocol.Etcd) }, ""},
		"and while a new leader has yet to probe":                       {func(c *cluster) { putBack(c); c.Probes = nil }, ""},
		"and loses it when the answer is yes again":                     {putBack, pods.Delete},
		"a locked member keeps its guard":                               {func(c *cluster) { c.Lock("m1", turn.Granted) }, ""},
		"which leaves the budget if it is still in":                     {func(c *cluster) { c.Record(c.Turn(turn.Lock, "m1", turn.Granted)) }, pods.Relabel},
		"and is replaced when the work is over":                         {func(c *cluster) { c.Lock("m1", turn.Ended) }, pods.Replace},
		"a released member loses its guard in any case":                 {func(c *cluster) { c.Release("m1"); c.Fail("m2", protocol.Etcd) }, pods.Delete},
		"a node that has lost its label keeps its guard while it votes": {func(c *cluster) { c.Nodes = c.Nodes[1:] }, ""},
		"or while the voters are not known": {func(c *cluster) {
			c.Nodes = c.Nodes[1:]
			c.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Members, e.Complete = e.Members[1:], false })
		}, ""},
		"and loses it when its voter is removed": {func(c *cluster) {
			c.Nodes = c.Nodes[1:]
			c.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Members = e.Members[1:] })
		}, pods.Delete},
		"a crashed agent's guard is not replaced": {func(c *cluster) { c.CrashAgent("m1") }, ""},
		"nor an outdated one that is not Ready yet, while another member is down": {func(c *cluster) {
			c.Guard.Command = []string{"other"}
			guardtest.SetReady(c.GuardOn("m1"), false)
			c.Fail("m2", protocol.Etcd)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := guardtest.New(guardtest.ControlPlane(), 3)
			test.change(c)
			state := c.State()
			actions, keepAll := pods.NewPlanner(state, pods.Memory{}, c.Now).Plan(state.Record)
			actions = kube.Filter(actions, func(a pods.Action) bool { return a.Kind != pods.CreatePlaceholder })
			require.False(t, keepAll, "the webhook refuses, so the budget need not")
			if test.want == "" {
				require.Empty(t, actions)
			} else {
				require.Equal(t, []pods.Kind{test.want}, kube.Map(actions, func(a pods.Action) pods.Kind { return a.Kind }))
			}
		})
	}
}

func TestAnAPIServerThatSkipsTheWebhookMeetsABudgetThatKeepsAll(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	c.Lock("m1", turn.Granted)
	c.Unready("m2")
	state := c.State()
	_, keepAll := pods.NewPlanner(state, pods.Memory{}, c.Now).Plan(state.Record)
	require.False(t, keepAll)

	state.Member("m3").Agent.Report = new(*state.Member("m3").Agent.Report)
	state.Member("m3").Agent.Report.WebhookFailure = "its API server cannot reach the member agent"
	_, keepAll = pods.NewPlanner(state, pods.Memory{}, c.Now).Plan(state.Record)
	require.True(t, keepAll)
}

func TestWithNoWebhookAGuardThatIsPutBackJoinsOnlyABudgetThatKeepsAll(t *testing.T) {
	c := guardtest.New(guardtest.Server(), 3)
	c.Lock("m1", turn.Granted)
	c.Unready("m2")
	guardtest.SetReady(c.Pod("server-m1"), true)
	plan := func() ([]pods.Action, bool) {
		state := c.State()
		return pods.NewPlanner(state, pods.Memory{}, c.Now).Plan(state.Record)
	}
	actions, keepAll := plan()
	require.True(t, keepAll)
	require.Empty(t, actions, "a counted m1 would let m2 go")

	c.Budget.Spec.MinAvailable.IntVal = 3
	c.Recount()
	actions, _ = plan()
	require.Equal(t, pods.Relabel, actions[0].Kind)
}

// With no webhook, a guard that runs and is not counted would be evicted with no question asked.
func TestAGuardThatIsPutBackOnAnAlwaysCordonedMemberIsCountedFromTheStart(t *testing.T) {
	guard := guardtest.Server()
	guard.AlwaysCordoned = true
	c := guardtest.New(guard, 3)
	c.Budget.Annotations[config.BootsAnnotation] = kube.JSON(map[string]string{"m1": view.BootOf(c.Node("m1"))})
	c.Drain("m1")
	c.Unready("m2")
	guardtest.SetReady(c.Pod("server-m1"), true)
	c.Budget.Spec.MinAvailable.IntVal = 3
	c.Recount()

	state, client := c.State(), fake.NewClientset(c.Node("m1"))
	actions, _ := pods.NewPlanner(state, pods.Memory{}, c.Now).Plan(state.Record)
	writer := pods.Writer{Client: client, Guard: c.Guard, Recorder: events.NewInMemoryRecorder("test", clock.RealClock{})}
	require.NoError(t, writer.Apply(t.Context(), state, actions[0]))
	created, err := client.CoreV1().Pods(guard.Namespace).Get(t.Context(), guard.PodName("m1"), metav1.GetOptions{})
	require.NoError(t, err)
	require.Contains(t, created.Labels, "planeguard.dev/budget")
}

func TestARefusedGuardIsTriedAgainLater(t *testing.T) {
	c := guardtest.New(guardtest.Server(), 3)
	c.Delete(c.GuardOn("m1").Name)
	var memory pods.Memory
	planAfter := func(d time.Duration) []pods.Action {
		c.Now = c.Now.Add(d)
		planner := pods.NewPlanner(c.State(), memory, c.Now)
		memory = planner.Memory
		actions, _ := planner.Plan(nil)
		return actions
	}
	create := planAfter(0)[0]
	memory = memory.After(create, errors.New("over quota"))
	require.Empty(t, planAfter(0))
	require.Len(t, planAfter(pods.RetryRefusalAfter), 1)
}
