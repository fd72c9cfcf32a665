package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

const shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"

func TestCleanupOfAPodRescheduledUnderANewName(t *testing.T) {
	c := newCleaner(t)
	c.addLive("old")
	c.addNode("unselected", corev1.ConditionUnknown, func(node *corev1.Node) { node.Labels = nil })
	c.start()
	c.setReady("old", corev1.ConditionUnknown)
	c.awaitReason("old", nodelifecycle.ReasonMachinePresent)
	c.awaitEvent("old", "MachinePresent") // Without it, planeguard status would go on showing an earlier reason.
	c.requireKept("live old")

	began := time.Now()
	c.removePod("old")
	c.addLive("new")
	c.requireWholeWindow(began, "live new")
	c.awaitEvent("old", "NodeDeleted")
	c.kubectl("get node " + c.full("unselected"))
	cluster.Eventually(t, func() error {
		summary := c.summary.Load()
		return cluster.Expect(summary.Deleted == 1 && len(summary.Nodes) == 0, "%+v", summary)
	})
}

func TestCleanupWithAFailingHost(t *testing.T) {
	c := newCleaner(t)
	c.config.Timeout, c.config.ConfirmFor = 2*time.Second, 2*time.Second
	c.addDead("dead")
	c.start()
	c.awaitReason("dead", nodelifecycle.ReasonConfirming)
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for _, fault := range []struct {
		handler http.HandlerFunc
		words   string
	}{
		{status(http.StatusUnauthorized), "provide credentials"},
		{status(http.StatusForbidden), "(get pods"},
		{status(http.StatusInternalServerError), "an error on the server"},
		{http.NotFound, "could not find the requested resource"}, // A proxy's, not the API server's.
		{guestapi.Hang, "no answer within 2s"},
	} {
		c.hostFault.Store(&fault.handler)
		c.awaitReason("dead", nodelifecycle.ReasonProviderFailing, fault.words)
		c.requireKept("dead live")
	}
	c.awaitEvent("dead", "ProviderFailing")
	began := time.Now()
	c.hostFault.Store(nil)
	c.requireWholeWindow(began, "live")
}

func TestCleanupInTheWrongNamespace(t *testing.T) {
	c := newCleaner(t)
	// The machines are elsewhere, so every lookup by name misses.
	c.kubectl("delete node " + c.full("live"))
	c.host.MatchByName = true
	c.addNode("ready", corev1.ConditionTrue, withoutID)
	var all []string
	for i := range 10 {
		all = append(all, fmt.Sprint("n", i))
		c.addNode(all[i], corev1.ConditionUnknown, withoutID)
	}
	c.start()
	c.awaitReason("n9", nodelifecycle.ReasonProviderUnproven, "no Ready Node")
	c.awaitEvent("n0", "ProviderUnproven")
	c.requireKept(strings.Join(all, " ") + " ready")

	c.kubectl("annotate node " + c.full("n0") + " planeguard.dev/node-cleanup=override")
	c.awaitNodes(strings.Join(all[1:], " ") + " ready")

	c.host.Namespace = "no-such-namespace"
	c.start()
	c.awaitReason("n1", nodelifecycle.ReasonProviderFailing, "forbidden")
}

func TestCleanupBudget(t *testing.T) {
	c := newCleaner(t)
	c.config.MaxDeletions, c.config.BudgetPeriod = intstr.FromInt32(2), time.Hour
	c.addDead("d1", "d2", "d3", "d4", "d5", "d6")
	left := func(count int) func() error {
		return func() error { return cluster.Expect(len(c.nodes()) == count+1, "the Nodes are %v", c.nodes()) }
	}
	// Two leaders share the budget, and so does their successor.
	rival := &cleaner{guest: c.guest, config: c.config, host: c.host, stop: func() {}}
	rival.start()
	c.start()
	cluster.Eventually(t, left(4))
	cluster.Consistently(t, 3*confirmFor, left(4))
	rival.stop()
	c.start()
	c.awaitReason(c.nodes()[0], nodelifecycle.ReasonBudgetSpent, "2 Nodes in 1h0m0s", "planeguard.dev/node-cleanup=Override")
	cluster.Consistently(t, confirmFor, left(4))

	c.kubectl("annotate node " + c.full(c.nodes()[0]) + " planeguard.dev/node-cleanup=Override")
	cluster.Eventually(t, left(3))

	c.kubectl(`patch configmap planeguard-node-cleanup -n ` + c.name + ` -p {"data":{"x":"damaged"}}`)
	c.awaitReason(c.nodes()[0], nodelifecycle.ReasonRequestFailing, "is damaged")
	c.kubectl(`patch configmap planeguard-node-cleanup -n ` + c.name + ` -p {"data":{"x":null}}`)

	// However many are dead, they all go in the end.
	c.config.BudgetPeriod = time.Second
	c.start()
	c.awaitNodes("live")
}

func TestCleanupCountsANodeWithAFinalizerOnce(t *testing.T) {
	c := newCleaner(t)
	c.config.MaxDeletions = intstr.FromString("50%")
	for _, short := range []string{"d1", "d2", "d3"} {
		c.addNode(short, corev1.ConditionUnknown, func(node *corev1.Node) { node.Finalizers = []string{"example.com/hold"} })
	}
	c.start()
	twoDeleted := func() error { return cluster.Expect(c.summary.Load().Deleted == 2, "%+v", c.summary.Load()) }
	cluster.Eventually(t, twoDeleted)
	cluster.Consistently(t, 3*confirmFor, twoDeleted)
}

func TestCleanupIsNotBlockedByAnUndeletableNode(t *testing.T) {
	c := newCleaner(t)
	c.config.MaxDeletions, c.config.BudgetPeriod = intstr.FromInt32(1), time.Hour
	c.beforeRequest = func(request *http.Request) {
		if request.Method == http.MethodDelete && strings.HasSuffix(request.URL.Path, "stuck") {
			request.Header.Set("Impersonate-User", "nobody") // The API server forbids that.
		}
	}
	c.addDead("stuck")
	c.start()
	c.awaitReason("stuck", nodelifecycle.ReasonRequestFailing, "cannot be deleted: HTTP 403")
	c.addDead("dead")
	c.awaitNodes("live stuck")
}

func TestCleanupDropsAndRefundsADeletionWhoseAnswerHasGrownOld(t *testing.T) {
	c := newCleaner(t)
	c.config.MaxDeletions, c.config.BudgetPeriod, c.config.Timeout = intstr.FromInt32(1), time.Hour, 3*time.Second
	const delay = 1600 * time.Millisecond // Each of the two requests is in time, and together they are not.
	comeBack := sync.OnceFunc(func() { c.addPod("back", "") })
	c.beforeRequest = func(request *http.Request) {
		switch path := request.URL.Path; {
		case request.Method == http.MethodGet && strings.HasSuffix(path, "/nodes/"+c.full("back")):
			time.Sleep(delay)
		case request.Method == http.MethodPost && strings.HasSuffix(path, "/configmaps"):
			comeBack()
			time.Sleep(delay)
		}
	}
	c.addDead("back")
	c.start()
	c.awaitReason("back", nodelifecycle.ReasonMachinePresent)
	c.addDead("dead")
	c.awaitNodes("back live")
}

func TestCleanupReadsTheFirstFormatOfItsRecord(t *testing.T) {
	c := newCleaner(t)
	c.config.MaxDeletions = intstr.FromInt32(1)
	c.kubectl(fmt.Sprintf(`create configmap planeguard-node-cleanup -n %s --from-literal=uid={"node":"w1","time":%q}`, c.name, time.Now().UTC().Format(time.RFC3339)))
	c.addDead("dead")
	c.start()
	c.awaitReason("dead", nodelifecycle.ReasonBudgetSpent)
}

// Each change comes at the worst moments: while the last answer is delayed, and between the last read and the delete.
func TestCleanupRaces(t *testing.T) {
	changes := map[string]func(*cleaner){
		"replaced under the same name": func(c *cleaner) {
			c.kubectl("delete node " + c.full("w1"))
			c.addPod("w1", "")
			c.addNode("w1", corev1.ConditionUnknown)
		},
		"turns Ready": func(c *cleaner) { c.setReady("w1", corev1.ConditionTrue) },
		"opts out":    func(c *cleaner) { c.kubectl("annotate node " + c.full("w1") + " planeguard.dev/node-cleanup=Keep") },
	}
	for name, change := range changes {
		for _, moment := range []string{"answer", "delete"} {
			t.Run(name+" at the "+moment, func(t *testing.T) {
				c := newCleaner(t)
				c.config.RecheckPeriod, c.config.Timeout = time.Hour, time.Minute
				reached, resume := make(chan struct{}), make(chan struct{})
				pause := sync.OnceFunc(func() {
					close(reached)
					<-resume
				})
				var answers atomic.Int32
				c.afterAnswer = func(_ context.Context, node *corev1.Node) {
					if moment == "answer" && node.Name == c.full("w1") && answers.Add(1) == 2 {
						pause()
					}
				}
				c.beforeRequest = func(request *http.Request) {
					if moment == "delete" && request.Method == http.MethodDelete {
						pause()
					}
				}
				c.addDead("w1")
				c.start()
				select {
				case <-reached:
				case <-time.After(cluster.Patience):
					t.Fatal("the moment never came")
				}
				func() {
					defer close(resume)
					change(c)
				}()
				c.requireKept("live w1")
			})
		}
	}
}

func TestCleanupAsksAgainBeforeItDeletes(t *testing.T) {
	c := newCleaner(t)
	c.config.RecheckPeriod = time.Hour
	c.afterAnswer = func(_ context.Context, node *corev1.Node) {
		if node.Name == c.full("live") {
			c.addPod("w1", "") // The window has passed.
		}
	}
	c.addDead("w1")
	c.start()
	c.awaitReason("w1", nodelifecycle.ReasonMachinePresent)
}

func TestCleanupRestartedMidWindow(t *testing.T) {
	c := newCleaner(t)
	c.config.ConfirmFor = 4 * time.Second
	// The pod went while no controller ran, so no event tells of it.
	c.addDead("dead")
	c.start()
	c.awaitReason("dead", nodelifecycle.ReasonConfirming)
	time.Sleep(time.Second)
	began := time.Now()
	c.start()
	c.requireWholeWindow(began, "live")
}

func TestCleanupSparesANodeThatHasJustJoined(t *testing.T) {
	c := newCleaner(t)
	c.config.MinimumNodeAge = time.Hour
	c.start()
	c.addNode("new", "")
	c.awaitReason("new", nodelifecycle.ReasonTooYoung)
	c.requireKept("live new")
	c.addPod("new", "")
	c.awaitReason("new", nodelifecycle.ReasonMachinePresent)
}

func TestCleanupHeedsARenewingLease(t *testing.T) {
	c := newCleaner(t)
	c.config.ConfirmFor = 3 * time.Second
	c.addDead("alive")
	c.must(c.renewLease("alive", 5))
	ctx, silence := context.WithCancel(t.Context())
	defer silence()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_ = c.renewLease("alive", 5) // The next makes up for it.
		}
	}()
	c.start()
	c.awaitReason("alive", nodelifecycle.ReasonLeaseRenewing)
	// A provider that is wrong about one is not believed about another.
	c.addDead("dead")
	c.awaitReason("dead", nodelifecycle.ReasonProviderUnproven, c.full("alive"))
	c.requireKept("alive dead live")
	silence()
	c.awaitNodes("live")
}

func TestCleanupWithNoProviderID(t *testing.T) {
	c := newCleaner(t)
	c.addNode("bare", corev1.ConditionUnknown, withoutID)
	c.addNode("foreign", corev1.ConditionUnknown, func(node *corev1.Node) { node.Spec.ProviderID = "aws:///zone/i-1" })
	c.start()
	c.awaitReason("bare", nodelifecycle.ReasonNotMine, "no provider ID")
	c.awaitEvent("bare", "NotThisProviders")
	c.requireKept("bare foreign live")
	c.host.MatchByName = true
	c.start()
	c.awaitNodes("foreign live")
	c.requireKept("foreign live")
}

func TestCleanupOfNodesWithAnotherSchemeIsReportedAndCanBeTurnedOn(t *testing.T) {
	c := newCleaner(t)
	c.kubectl("delete node " + c.full("live"))
	withScheme := func(scheme string) func(*corev1.Node) {
		return func(node *corev1.Node) { node.Spec.ProviderID = scheme + "://" + node.Name }
	}
	c.addNode("live", corev1.ConditionTrue, withScheme("k3s"))
	c.addNode("dead", corev1.ConditionUnknown, withScheme("k3s"))
	c.addNode("foreign", corev1.ConditionUnknown, withScheme("k3s-other"))
	c.host.MatchByName = true
	c.start()
	c.awaitReason("dead", nodelifecycle.ReasonNoNodeRecognized, "matchByNameSchemes")
	require.True(t, nodelifecycle.ReasonNoNodeRecognized.HoldsBack())
	c.requireKept("dead foreign live")

	c.schemes = []string{"k3s"}
	c.start()
	c.awaitNodes("foreign live")
	c.awaitReason("foreign", nodelifecycle.ReasonNotMine)
}

func TestCleanupShutdownTaint(t *testing.T) {
	c := newCleaner(t)
	c.setStatefulSet("set", 0, 1)
	c.addNode("set-0", corev1.ConditionUnknown, func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "theirs", Effect: corev1.TaintEffectNoExecute}}
	})
	c.start()
	c.awaitTaints("set-0", "theirs "+shutdownTaint)
	c.requireKept("live set-0")
	c.addPod("set-0", "")
	c.awaitTaints("set-0", "theirs")
	c.removePod("set-0")
	c.awaitTaints("set-0", "theirs "+shutdownTaint)
	c.kubectl("label node " + c.full("set-0") + " " + guestapi.Label + "-")
	c.setReady("set-0", corev1.ConditionTrue)
	c.awaitTaints("set-0", "theirs")
	c.kubectl("label node " + c.full("set-0") + " " + guestapi.Label + "=" + c.name)
	c.setReady("set-0", corev1.ConditionUnknown)
	c.setStatefulSet("set", 0, 0)
	c.awaitNodes("live")
}

func TestCleanupOfTheControlPlaneAndDryRun(t *testing.T) {
	c := newCleaner(t)
	for _, short := range []string{"m1", "m2"} {
		c.addNode(short, corev1.ConditionUnknown, func(node *corev1.Node) { node.Labels["node-role.kubernetes.io/control-plane"] = "" })
	}
	c.setStatefulSet("set", 0, 1)
	c.addDead("dead", "set-0")
	c.config.DryRun = true
	c.start()
	c.awaitReason("m1", nodelifecycle.ReasonControlPlane, "opt-in")
	c.awaitReason("dead", nodelifecycle.ReasonDryRun)
	c.awaitReason("set-0", nodelifecycle.ReasonMachineStopped)
	c.requireKept("dead live m1 m2 set-0")
	c.awaitTaints("set-0", "")
	require.Empty(t, c.kubectl("get configmap planeguard-node-cleanup --ignore-not-found -n "+c.name))

	c.config.DryRun, c.config.ControlPlane = false, true
	c.start()
	oneLeft := func() error { return cluster.Expect(len(c.nodes()) == 3, "the Nodes are %v", c.nodes()) }
	cluster.Eventually(t, oneLeft)
	c.awaitReason(c.nodes()[1], nodelifecycle.ReasonControlPlane, "another control-plane Node")
	cluster.Consistently(t, 3*confirmFor, oneLeft)
}

func TestCleanupIsNotDelayedByASlowAnswer(t *testing.T) {
	c := newCleaner(t)
	c.config.Timeout = time.Hour
	c.afterAnswer = func(ctx context.Context, node *corev1.Node) {
		if strings.Contains(node.Name, "slow") {
			<-ctx.Done()
		}
	}
	c.addLive("slow-ready")
	c.addDead("a-slow", "dead")
	c.start()
	c.awaitNodes("a-slow live slow-ready")
}

func TestCleanupInAnOperator(t *testing.T) {
	c := newCleaner(t)
	c.config.DegradedAfter = time.Second
	c.must(guestPlane.Apply(t.Context(), consumer.Manifest(c.name)))
	operator, err := consumer.NewOperatorClient(t.Context(), guestPlane.Config, c.name)
	c.must(err)
	awaitCondition := func(suffix, status string, words ...string) {
		t.Helper()
		cluster.Eventually(t, func() error {
			_, state, _, err := operator.GetOperatorState()
			if err != nil {
				return err
			}
			text := fmt.Sprint(v1helpers.FindOperatorCondition(state.Conditions, "NodeCleanup"+suffix))
			lacks := slices.ContainsFunc(append(words, " "+status+" "), func(word string) bool { return !strings.Contains(text, word) })
			return cluster.Expect(!lacks, "%s is %s", suffix, text)
		})
	}
	manage := func(state string) {
		cluster.Eventually(t, func() error {
			_, err := guestPlane.Kubectl(t.Context(), "patch", "kubescheduler", c.name, "--type=merge", "-p", `{"spec": {"managementState": "`+state+`"}}`)
			return err
		})
	}
	// This kind allows only Managed.
	c.kubectl(`patch crd kubeschedulers.operator.openshift.io --type=json -p ` +
		`[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/managementState/pattern","value":".*"}]`)
	var failing atomic.Bool
	c.deps.Operator = operator
	c.deps.Conditional.Create = func() (bool, error) { return true, cluster.Expect(!failing.Load(), "no idea") }
	c.setStatefulSet("set", 0, 1)
	c.addDead("dead", "set-0")
	manage("Unmanaged")
	cluster.Eventually(t, func() error {
		spec, _, _, err := operator.GetOperatorState()
		return errors.Join(err, cluster.Expect(err != nil || spec.ManagementState == "Unmanaged", "the cache is behind"))
	})
	c.start()
	awaitCondition("Blocked", yes, "Unmanaged")
	failing.Store(true)
	manage("Managed")
	awaitCondition("Degraded", yes, "no idea")
	c.requireKept("dead live set-0")

	fault := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	c.hostFault.Store(&fault)
	failing.Store(false)
	awaitCondition("Degraded", yes, "ProviderFailing", c.full("dead"))
	c.hostFault.Store(nil)
	c.awaitNodes("live set-0")
	c.awaitTaints("set-0", shutdownTaint)
	for _, suffix := range []string{"Blocked", "Degraded", "Pending"} {
		awaitCondition(suffix, no)
	}

	manage("Removed")
	c.awaitTaints("set-0", "")
	cluster.Eventually(t, func() error {
		return cluster.Expect(c.kubectl("get configmap planeguard-node-cleanup --ignore-not-found -n "+c.name) == "", "the record is still there")
	})
}
