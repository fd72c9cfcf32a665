package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestImageRollsOutInPlaceOneAtATime(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.neverDegraded()
	fewest, before := l.watchFewestReady(), l.UIDs()
	l.start(withImage(newImage))
	l.AwaitCondition("ServerGuardProgressing", yes, "RollingOut")
	l.AwaitPods(3, cluster.Runs(newImage))
	l.AwaitCondition("ServerGuardProgressing", no)
	l.AwaitBudget(2, 3)
	require.Equal(t, 2, fewest())
	require.Equal(t, before, l.UIDs())
}

func TestRolloutStepOfADeadControllerExpires(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.members[0].Silence(true)
	l.start(withImage(newImage))
	l.AwaitCondition("ServerGuardDrainAllowed", no, "GuardRestarting", l.a)
	cluster.Eventually(t, func() error { return cluster.Expect(cluster.Asks(newImage)(l.Pods()[l.a]), "the image is the old one") })
	l.stop()
	l.members[0].Silence(false)
	cluster.Eventually(t, func() error {
		return cluster.Expect(len(l.NodesWhere(cluster.Runs(newImage))) == 1, "the guard has not restarted")
	})
	l.RequireEvictable(false, l.b, l.c)
	l.ageHolds()
	cluster.Eventually(t, func() error { return l.Evictable(l.b, true) })
}

func TestImageChangeThatIsRefusedAfterItsDryRunRefusesNoDrain(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.intercept = func(request *http.Request) *http.Response {
		if isImageChange(request) {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: request}
		}
		return nil
	}
	l.start(withImage(newImage))
	l.AwaitCondition("ServerGuardDegraded", yes, "GuardRefused")
	l.AwaitCondition("ServerGuardDrainAllowed", yes)
}

func isImageChange(r *http.Request) bool {
	return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/pods/") && !r.URL.Query().Has("dryRun")
}

func TestOtherDriftIsReplacedOneAtATime(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.neverDegraded()
	fewest := l.watchFewestReady()
	l.start(withCommand)
	l.AwaitPods(3, func(pod *corev1.Pod) bool { return hasCommand(pod) && cluster.Ready(pod) })
	require.Equal(t, 2, fewest())
}

func TestGuardFollowsItsOperandToANewAddress(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	// With its kubelet silent, the operand's pod can be given another member's address.
	l.members[0].Silence(true)
	moved := l.members[1].IP
	l.Run("patch", "pod", "-n", l.Namespace, "server-"+l.a, "--subresource=status", "--type=merge",
		"-p", `{"status": {"podIP": "`+moved+`", "podIPs": [{"ip": "`+moved+`"}]}}`)
	cluster.Eventually(t, func() error {
		pod := l.Pods()[l.a]
		return cluster.Expect(pod != nil && pod.Spec.Containers[0].ReadinessProbe.HTTPGet.Host == moved, "the guard is %v", pod)
	})
	require.NoError(t, l.ConditionIs("ServerGuardProgressing", no))
}

func TestBadImageStopsAtOneGuardAndRecovers(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		also      func(*guard.Config)
		phase     corev1.PodPhase
		condition string
	}{
		"in place": {func(*guard.Config) {}, corev1.PodRunning, "ServerGuardDrainAllowed"},
		"replaced": {withCommand, corev1.PodPending, "ServerGuardProtected"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startLibrary(t)
			fewest := l.watchFewestReady()
			l.start(withImage(badImage), test.also)
			l.AwaitCondition("ServerGuardDegraded", yes, l.a, badImage, "cannot be pulled")
			l.AwaitCondition("ServerGuardProgressing", yes, "RolloutStalled", badImage)
			l.AwaitCondition(test.condition, no, l.a)
			l.AwaitBudget(2, 2)
			l.unchangedFor(3 * time.Second)
			require.Equal(t, test.phase, l.Pods()[l.a].Status.Phase)
			l.RequireEvictable(false, l.b, l.c)

			l.start(withImage(newImage))
			l.AwaitPods(3, cluster.Runs(newImage))
			l.AwaitCondition("ServerGuardDegraded", no)
			require.Equal(t, 2, fewest())
		})
	}
}

func TestWrongPortAtInstallIsCorrectedWithoutBudget(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	l.start(withPort(operandPort+7), impatient)
	l.AwaitCondition("ServerGuardDegraded", yes, "ProbeFailing", ":28450/healthz")
	l.AwaitBudget(2, 0)

	// A member that is really down must not hold up the repair of the others.
	l.members[0].operand.SetHealthy(false)
	l.start(withPort(operandPort))
	l.AwaitPods(3, probesPort(operandPort))
	l.members[0].operand.SetHealthy(true)
	l.AwaitBudget(2, 3)
	l.AwaitCondition("ServerGuardDegraded", no)
}

func TestWrongPortStopsAtOneGuardAndRecovers(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, impatient)
	l.start(withPort(operandPort + 7))
	l.AwaitCondition("ServerGuardProgressing", yes, "RolloutStalled", l.a, "check the probe")

	// An operand's restart is no chance for the bad config to spread.
	l.members[1].operand.SetHealthy(false)
	l.AwaitBudget(2, 1)
	l.unchangedFor(2 * time.Second)
	l.members[1].operand.SetHealthy(true)

	l.start(withPort(operandPort))
	l.AwaitBudget(2, 3)
	l.AwaitCondition("ServerGuardProgressing", no)
}

func TestRolloutNeverLetsADrainPastASickMember(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.members[1].operand.SetHealthy(false)
	l.AwaitBudget(2, 2)
	l.start(withImage(newImage), withCommand)
	cluster.Consistently(t, 5*time.Second, func() error { return l.Evictable(l.a, false) })
	require.Equal(t, []string{l.a, l.c}, l.NodesWhere(cluster.Runs(oldImage)))
	l.members[1].operand.SetHealthy(true)
	l.AwaitPods(3, cluster.Runs(newImage))
}

func TestDrainThatStartsDuringARolloutStep(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change func(*guard.Config)
		// step matches the request before which the drain starts.
		step    func(*http.Request) bool
		granted bool
	}{
		"wins before the hold":        {withCommand, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "-pdb/status") }, true},
		"loses against a replacement": {withCommand, func(r *http.Request) bool { return r.Method == http.MethodDelete }, false},
		"loses against a restart":     {withImage(newImage), isImageChange, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startLibrary(t)
			fewest := l.watchFewestReady()
			granted := make(chan bool, 1)
			drain := sync.OnceFunc(func() {
				cordoned := l.SetCordon(context.Background(), l.c, true) == nil
				evicted, _ := l.Evict(context.Background(), l.Namespace, l.PodName(l.c), false)
				granted <- cordoned && evicted
			})
			l.intercept = func(request *http.Request) *http.Response {
				if test.step(request) {
					drain()
				}
				return nil
			}
			l.start(test.change)
			require.Equal(t, test.granted, <-granted)
			time.Sleep(2 * time.Second)
			require.Equal(t, 2, fewest())
		})
	}
}

func TestGuardCreatedAsADrainBeginsNeverJoinsTheBudget(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.stop()
	l.DeletePod(l.a)
	drained := make(chan error, 1)
	drain := sync.OnceFunc(func() { drained <- l.SetCordon(context.Background(), l.a, true) })
	l.intercept = func(request *http.Request) *http.Response {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/pods") {
			drain()
		}
		return nil
	}
	l.start()
	require.NoError(t, <-drained)
	cluster.Consistently(t, 3*time.Second, func() error { return l.Evictable(l.b, false) })
	l.AwaitPods(2, cluster.Ready)
}

func TestStuckTerminatingGuardIsWaitedFor(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.members[0].Silence(true)
	l.Run("delete", "pod", "-n", l.Namespace, l.PodName(l.a), "--wait=false")
	l.takeRequests()
	l.start(withCommand)
	l.AwaitCondition("ServerGuardProgressing", yes, l.a+" is terminating")
	l.unchangedFor(3 * time.Second)
	for _, request := range l.takeRequests() {
		require.NotRegexp(t, `^(POST|DELETE) .*/pods`, request)
	}
}

func TestBriefReadinessDoesNotAdvanceTheRollout(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.members[0].operand.SetHealthy(false)
	l.AwaitBudget(2, 2)
	l.start(withCommand, func(config *guard.Config) { config.MinReady = time.Minute })
	cluster.Eventually(t, func() error {
		return cluster.Expect(len(l.NodesWhere(hasCommand)) == 1, "the unready guard is not replaced")
	})
	l.members[0].operand.SetHealthy(true)
	l.AwaitBudget(2, 3)
	l.unchangedFor(3 * time.Second)
	require.Equal(t, []string{l.a}, l.NodesWhere(hasCommand))
}

func TestPodSecurityRefusalKeepsOldGuardsAndNamesTheBareMember(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*guard.Config){"in place": withImage(newImage), "replaced": withCommand} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The baseline level refuses a probe's host only from Kubernetes 1.34, and the host's network always.
			onHostNetwork := func(config *guard.Config) { config.HostNetwork = true }
			l := startLibrary(t, onHostNetwork)
			l.Run("label", "namespace", l.Namespace, "pod-security.kubernetes.io/enforce=baseline")
			fewest := l.watchFewestReady()
			l.start(change)
			l.AwaitCondition("ServerGuardDegraded", yes, "PodSecurityRefused", l.a+" is kept", "host namespaces")
			l.AwaitBudget(2, 3)
			require.Equal(t, 3, fewest())

			l.DeletePod(l.c)
			l.AwaitCondition("ServerGuardProtected", no, "PodSecurityRefused", l.c, "enforce=privileged")

			l.Run("label", "namespace", l.Namespace, "pod-security.kubernetes.io/enforce-")
			l.AwaitCondition("ServerGuardProgressing", no)
			l.AwaitCondition("ServerGuardDegraded", no)
			l.AwaitBudget(2, 3)
		})
	}
}

func TestSomeoneElsesPodWithAGuardsNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	cluster.Eventually(t, func() error {
		_, err := l.Kubectl(t.Context(), "run", l.PodName(l.a), "-n", l.Namespace, "--image", oldImage)
		return err
	})
	l.start()
	l.AwaitCondition("ServerGuardDegraded", yes, l.a, "is not ours")
	l.AwaitBudget(2, 2)
	l.DeletePod(l.a)
	l.AwaitBudget(2, 3)
}

func TestWebhookThatIsDownHoldsNoDrain(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, impatient)
	require.NoError(t, l.Apply(t.Context(), fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: down.example.com
  clientConfig: {url: "https://%[2]s:1"}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  admissionReviewVersions: [v1]
  sideEffects: None
`, l.Namespace, l.members[0].IP)))
	l.start(withImage(newImage))
	l.AwaitCondition("ServerGuardDegraded", yes, "GuardRefused", "down.example.com")
	cluster.Consistently(t, 6*time.Second, func() error { return l.Evictable(l.b, true) })
	l.Run("delete", "validatingwebhookconfiguration", l.Namespace)
	l.AwaitPods(3, cluster.Runs(newImage))
}
