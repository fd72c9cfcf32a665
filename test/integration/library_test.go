package integration

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
)

// library is a guard as an operator author would run it: in process, on shared informers, reporting to a
// KubeScheduler. It has its own namespace and nodes, so these tests run side by side.
type library struct {
	cluster.Guard
	t           *testing.T
	config      guard.Config
	conditional conditional.Pair
	members     []member
	a, b, c     string
	events      events.InMemoryRecorder
	stop        func()
	// intercept may answer a request in the API server's place.
	intercept func(*http.Request) *http.Response

	mu       sync.Mutex
	requests []string
}

// newLibrary sets up three members. The guard is not started yet.
func newLibrary(t *testing.T) *library {
	t.Helper()
	namespace := newNamespace(t)
	l := guardIn(t, namespace, "server", operandPort)
	for range 3 {
		l.addMember()
	}
	l.a, l.b, l.c = l.members[0].Name, l.members[1].Name, l.members[2].Name
	return l
}

// startLibrary returns a guard that has converged on three healthy members.
func startLibrary(t *testing.T, changes ...func(*guard.Config)) *library {
	t.Helper()
	l := newLibrary(t)
	l.start(changes...)
	l.AwaitBudget(2, 3)
	l.AwaitCondition("ServerGuardProgressing", no)
	return l
}

func guardIn(t *testing.T, namespace, name string, port int32) *library {
	l := &library{t: t, stop: func() {}, events: events.NewInMemoryRecorder("test", clock.RealClock{})}
	l.Guard = plane.Guard(t, namespace, name)
	require.NoError(t, plane.Apply(t.Context(), consumer.Manifest(namespace)))
	l.config = guard.Config{
		Name: name, Namespace: namespace, Image: oldImage, MinReady: time.Second,
		NodeSelectors: []labels.Selector{labels.Set{"member-of": namespace}.AsSelector()},
		Operands:      []guard.Operand{operand(name, port)},
	}
	t.Cleanup(func() { l.stop() })
	return l
}

func operand(name string, port int32) guard.Operand {
	return guard.Operand{Name: name, Selector: labels.Set{"app": name}.AsSelector(), Probe: guard.Probe{Port: port}}
}

func (l *library) addMember() member {
	m := addMember(l.t, l.Namespace, fmt.Sprintf("%s-%c", l.Namespace, 'a'+len(l.members)), map[string]string{"member-of": l.Namespace})
	l.members = append(l.members, m)
	return m
}

// start runs the controller with the changes, in place of any that runs.
func (l *library) start(changes ...func(*guard.Config)) {
	l.t.Helper()
	l.stop()
	for _, change := range changes {
		change(&l.config)
	}
	ctx, cancel := context.WithCancel(context.Background())
	operator, err := consumer.NewOperatorClient(ctx, l.recording(plane.Config), l.Namespace)
	require.NoError(l.t, err)
	l.Conditions = func() ([]operatorv1.OperatorCondition, error) {
		_, status, _, err := operator.GetOperatorState()
		if err != nil {
			return nil, err
		}
		return status.Conditions, nil
	}
	client := kubernetes.NewForConfigOrDie(l.recording(operatorConfig))
	shared := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(l.Namespace))
	controller, err := guard.New(l.config, guard.Dependencies{
		Client: client, Operator: operator, Recorder: l.events, Conditional: l.conditional,
		Nodes:           []coreinformers.NodeInformer{shared.Core().V1().Nodes()},
		Pods:            []coreinformers.PodInformer{shared.Core().V1().Pods()},
		Budgets:         shared.Policy().V1().PodDisruptionBudgets(),
		ServiceAccounts: shared.Core().V1().ServiceAccounts(),
	})
	require.NoError(l.t, err)
	shared.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx, 1) })
	l.stop = func() {
		cancel()
		running.Wait()
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (l *library) recording(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	intercept := l.intercept
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			l.mu.Lock()
			l.requests = append(l.requests, request.Method+" "+request.URL.Path)
			l.mu.Unlock()
			if intercept != nil {
				if response := intercept(request); response != nil {
					return response, nil
				}
			}
			return next.RoundTrip(request)
		})
	})
	return config
}

// takeRequests returns the controller's API requests since the last call.
func (l *library) takeRequests() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := l.requests
	l.requests = nil
	return requests
}

func (l *library) awaitEvent(reason, text string) {
	l.t.Helper()
	cluster.Eventually(l.t, func() error {
		return cluster.Expect(slices.ContainsFunc(l.events.Events(), func(event *corev1.Event) bool {
			return event.Reason == reason && strings.Contains(event.Message, text)
		}), "no %s event with %q", reason, text)
	})
}

// neverDegraded makes the test fail if the guard reports Degraded from now on, however briefly.
func (l *library) neverDegraded() {
	l.t.Helper()
	cluster.ForbidCondition(l.t, plane.Cluster, consumer.Resource, l.Namespace, "ServerGuardDegraded")
}

// unchangedFor requires that no guard is replaced or given another image for a while.
func (l *library) unchangedFor(duration time.Duration) {
	l.t.Helper()
	describe := func() string {
		images := map[string]string{}
		for _, pod := range l.Pods() {
			images[string(pod.UID)] = pod.Spec.Containers[0].Image
		}
		return fmt.Sprint(images)
	}
	before := describe()
	cluster.Consistently(l.t, duration, func() error {
		return cluster.Expect(describe() == before, "guards were %s, are %s", before, describe())
	})
}

func (l *library) mayDisrupt(node string) guard.Verdict {
	l.t.Helper()
	verdict, err := guard.MayDisrupt(l.t.Context(), kubernetes.NewForConfigOrDie(operatorConfig), l.config, node)
	require.NoError(l.t, err)
	return verdict
}

func (l *library) watchFewestReady() func() int {
	return l.WatchFewestReady(l.t, l.Namespace, guard.NameLabel+"="+l.Name)
}

func withImage(image string) func(*guard.Config) {
	return func(config *guard.Config) { config.Image = image }
}

func withPort(port int32) func(*guard.Config) {
	return func(config *guard.Config) { config.Operands[0].Probe.Port = port }
}

// withCommand is a change that cannot be made in place.
func withCommand(config *guard.Config) { config.Command = []string{"/pause"} }

func hasCommand(pod *corev1.Pod) bool { return len(pod.Spec.Containers[0].Command) > 0 }

func withActiveProbe(config *guard.Config) { config.ActiveProbe = true }

func alwaysAllow(config *guard.Config) { config.UnhealthyPodEvictionPolicy = "AlwaysAllow" }

func impatient(config *guard.Config) { config.DegradedAfter = 2 * time.Second }
