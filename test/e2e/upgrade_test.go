//go:build full

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

func init() { labOptions.Releases = repo.Releases }

// ownResources are the product's custom resources.
var ownResources = []string{"planeguards", "virtualippools", "guestclusters"}

// longestHandover is less than the 1.5 s in which a standby would take over from an agent that has simply vanished.
const longestHandover = time.Second

// firstReleaseWithLocks is the first of repo.Releases that has planeguard maintenance.
const firstReleaseWithLocks = "8bafad9"

func TestUpgradeFromEachRelease(t *testing.T) {
	if lab == nil {
		t.Skip("it needs the network and images of the tests' own cluster")
	}
	for _, commit := range repo.Releases {
		t.Run(commit, func(t *testing.T) { upgradeFrom(t, commit) })
	}
}

func upgradeFrom(t *testing.T, commit string) {
	require.NoError(t, uninstall(t.Context()))
	oldProgram, oldImage := lab.Release(commit)
	g := setUpFrom(t, oldProgram, oldImage, keepWriting)
	f := newPoolTest(t, g)
	f.Set([]string{front4(101), front6(102)}, anyTaint, healthcheck, slowAdverts)
	guest := startGuest(t, "upgrade-"+commit)
	// While the agent on the API server's node is replaced, the guest's address is on another node.
	for _, node := range lab.Others(guest.node) {
		traffic.Relay(t, node, guest.node, guestPort)
	}
	pools := []cluster.Pool{f.Pool, guest.pool}
	var addresses [][]v1alpha1.AddressStatus
	for _, pool := range pools {
		addresses = append(addresses, pool.AwaitSettled(3).Addresses)
	}
	guest.requireNodeCleanup("stale-before")
	g.AwaitCondition("GuestClusterCleanupPending", no)
	guest.AwaitCondition(v1alpha1.GuestReachable, yes)
	awaitEverythingRuns(g, oldImage, pools)

	before := storedResources(t)
	budget, err := g.Budget()
	require.NoError(t, err)
	fewest := g.WatchFewestReady(t, g.Namespace, "planeguard.dev/guard="+g.Name)
	changes := watchConditions(t)
	defer func() {
		for _, change := range changes() {
			t.Log(change)
		}
	}()
	client4, _ := f.probe(front4(101))
	client6, _ := f.probe(front6(102))

	// As docs/install.md has it: the new manifests are applied, and nothing else.
	require.NoError(t, g.Install(t.Context(), planeguard, "--image", image))
	awaitEverythingRuns(g, image, pools)
	cluster.Eventually(t, func() error {
		version := g.Run("get", "planeguard", "cluster", "-o", "jsonpath={.status.version}")
		return cluster.Expect(version != "" && version != commit, "status.version is %q", version)
	})
	require.NotContains(t, g.Run("get", "pods", "-A", "-o", "jsonpath={.items[*].spec.containers[*].image}"), oldImage)

	g.AwaitPods(3, func(pod *corev1.Pod) bool { return len(pod.Spec.Containers) == 1 })
	g.AwaitCondition("Protected", yes)
	assert.GreaterOrEqual(t, fewest(), 2, "the fewest Ready guards during the upgrade")
	for _, client := range []*traffic.Client{client4, client6} {
		client.Await(failoverPatience, traffic.IsNot(""))
		t.Logf("served by %v in turn, with a longest outage of %s", client.Servers(), client.Outage())
		assert.Less(t, client.Outage(), longestHandover, "an address was down")
	}
	for _, change := range changes() {
		assert.False(t, change.isFlap(), "a condition flapped: %s", change)
	}
	guest.requireNodeCleanup("stale-after")

	after := storedResources(t)
	delete(after, "VirtualIPPool "+cluster.OperatorNamespace+"/planeguard-vip") // The static pod gets it.
	require.Len(t, after, len(before))
	for name, old := range before {
		require.Contains(t, after, name)
		assert.Equal(t, old.GetUID(), after[name].GetUID(), name)
		assert.Subset(t, after[name].GetFinalizers(), old.GetFinalizers(), name)
		assert.Equal(t, old.GetOwnerReferences(), after[name].GetOwnerReferences(), name)
		// A new field may appear with its default, but none may go or change.
		oldSpec, newSpec := old.Object["spec"], after[name].Object["spec"]
		assert.True(t, equality.Semantic.DeepDerivative(oldSpec, newSpec), "the spec of %s was %v, and is %v", name, oldSpec, newSpec)
	}
	for i, pool := range pools {
		for _, old := range addresses[i] {
			assert.Equal(t, old.VirtualRouterID, cluster.Entry(pool.Status(), old.Address).VirtualRouterID, old.Address)
		}
	}
	newBudget, err := g.Budget()
	require.NoError(t, err)
	assert.Equal(t, budget.UID, newBudget.UID, "the budget was deleted for a time")
	// The new schemas accept what the old ones stored.
	g.Run("annotate", strings.Join(ownResources, ","), "--all", "-A", "--dry-run=server", "e2e=upgraded")
	assert.Equal(t, v1alpha1.PhaseProvisioned, guest.AwaitCondition(v1alpha1.GuestReachable, yes).Phase)
}

// A held lock stops the guards' rollout, so this is apart from the test above, which is about that rollout.
// It needs etcd 3.6, without which 8bafad9 grants no lock.
func TestHeldLockOutlastsTheUpgradeFromEachRelease(t *testing.T) {
	if lab == nil {
		t.Skip("it needs the images of the tests' own cluster")
	}
	for _, commit := range repo.Releases[slices.Index(repo.Releases, firstReleaseWithLocks):] {
		t.Run(commit, func(t *testing.T) { upgradeWithAHeldLock(t, commit) })
	}
}

func upgradeWithAHeldLock(t *testing.T, commit string) {
	require.NoError(t, uninstall(t.Context()))
	oldProgram, oldImage := lab.Release(commit)
	g := setUpFrom(t, oldProgram, oldImage, keepWriting)
	locked, others := members[1], []string{members[0], members[2]}
	old, current := g.Maintenance(oldProgram), g.Maintenance(planeguard)
	g.RequireMaintenance(old, 0, "begin "+locked+" --owner alice --reason firmware --timeout 2m")
	before, err := old.List(t.Context())
	require.NoError(t, err)

	require.NoError(t, g.Install(t.Context(), planeguard, "--image", image))
	cluster.Eventually(t, func() error {
		g.RequireEvictable(false, others...)
		// It is the new operator that replaces the agents. status.version waits for the guards too.
		agents := g.Run("get", "pods", "-n", g.Namespace, "-l", "planeguard.dev/member-agent",
			"-o", "jsonpath={.items[*].status.containerStatuses[*].image}")
		return cluster.Expect(slices.Equal(strings.Fields(agents), []string{image, image, image}), "the agents run %s", agents)
	})
	g.AwaitCondition(cluster.EvictionsChecked, yes)
	cluster.Consistently(t, 10*time.Second, func() error { return errors.Join(g.Evictable(others[0], false), g.Evictable(others[1], false)) })
	after, err := current.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"Granted", "alice", "firmware"}, []string{after[locked].Phase, after[locked].Owner, after[locked].Reason})
	require.Equal(t, before[locked].GrantedAt, after[locked].GrantedAt)
	g.RequireMaintenance(current, 1, "begin "+others[0], locked, "alice")

	g.RequireMaintenance(current, 0, "end "+locked+" --owner alice --timeout 3m")
	awaitEverythingRuns(g, image, nil)
}

// awaitEverythingRuns waits until the operator, the guards and the pools' agents run the image, and all is settled.
func awaitEverythingRuns(g cluster.Guard, image string, pools []cluster.Pool) {
	g.T.Helper()
	g.AwaitPods(3, cluster.Runs(image))
	for _, pool := range pools {
		cluster.Eventually(g.T, func() error {
			agents := pool.Agents()
			for _, node := range members {
				if agents[node] == nil || !cluster.Runs(image)(agents[node]) {
					return fmt.Errorf("the agent of pool %s on %s does not run %s", pool.Name, node, image)
				}
			}
			return nil
		})
		pool.AwaitSettled(3)
	}
	g.AwaitCalm(3)
	cluster.Eventually(g.T, func() error {
		images := g.Run("get", "pods", "-n", cluster.OperatorNamespace, "-l", "app.kubernetes.io/component=operator",
			"-o", "jsonpath={.items[*].status.containerStatuses[*].image}")
		return cluster.Expect(images == image+" "+image, "the operator runs %s", images)
	})
}

// storedResources returns every object of ownResources, by kind, namespace and name.
func storedResources(t *testing.T) map[string]*unstructured.Unstructured {
	client, objects := dynamic.NewForConfigOrDie(servers[0].Config), map[string]*unstructured.Unstructured{}
	for _, resource := range ownResources {
		list, err := client.Resource(v1alpha1.SchemeGroupVersion.WithResource(resource)).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.NotEmpty(t, list.Items, resource)
		for _, object := range list.Items {
			objects[fullName(&object)] = &object
		}
	}
	return objects
}

func fullName(object *unstructured.Unstructured) string {
	return object.GetKind() + " " + cache.MetaObjectToName(object).String()
}

// conditionChange is a condition whose status has changed. The status of one that is absent is empty.
type conditionChange struct {
	at                          time.Time
	kind, object, conditionType string
	from, to, reason, message   string
}

func (c conditionChange) String() string {
	return fmt.Sprintf("%s %s: %s went from %q to %q (%s: %s)",
		c.at.Format(time.TimeOnly), c.object, c.conditionType, c.from, c.to, c.reason, c.message)
}

// isFlap reports whether an upgrade must not make this change.
func (c conditionChange) isFlap() bool {
	switch {
	case c.from == "":
		// A later release may add a condition, but not one that tells of a fault.
		return strings.HasSuffix(c.conditionType, "Degraded") && c.to == yes || strings.HasSuffix(c.conditionType, "Available") && c.to == no
	case c.kind == "PlaneGuard":
		// A rollout shows as progress, and drains wait while a guard restarts. A member is truly not protected while it
		// gets its agent, and then the guard pod that probes it.
		return !slices.ContainsFunc([]string{"Progressing", "DrainAllowed", "Protected", "EvictionsChecked"}, func(suffix string) bool {
			return strings.HasSuffix(c.conditionType, suffix)
		})
	case c.kind == "VirtualIPPool":
		// A pool is not Ready while it lacks an agent.
		return c.conditionType != v1alpha1.PoolReady
	case c.conditionType == v1alpha1.GuestInfrastructureReady:
		// It repeats the Ready condition of the guest's pool. Any other reason means that the pool is not provisioned.
		return c.to != yes && c.reason != "NotReady"
	}
	return true
}

// watchConditions follows the conditions of ownResources. The function that it returns lists the changes since.
func watchConditions(t *testing.T) func() []conditionChange {
	var mu sync.Mutex
	var changes []conditionChange
	compare := func(oldItem, newItem any) {
		mu.Lock()
		defer mu.Unlock()
		object := newItem.(*unstructured.Unstructured)
		before, after := conditionsOf(oldItem.(*unstructured.Unstructured)), conditionsOf(object)
		for conditionType := range sets.KeySet(before).Union(sets.KeySet(after)) {
			was, is := before[conditionType], after[conditionType]
			if was.Status != is.Status {
				changes = append(changes, conditionChange{
					at:   time.Now(),
					kind: object.GetKind(), object: fullName(object), conditionType: conditionType,
					from: string(was.Status), to: string(is.Status), reason: is.Reason, message: is.Message,
				})
			}
		}
	}
	factory := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(servers[0].Config), 0)
	for _, resource := range ownResources {
		informer := factory.ForResource(v1alpha1.SchemeGroupVersion.WithResource(resource)).Informer()
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: compare})
		require.NoError(t, err)
	}
	factory.Start(t.Context().Done())
	for resource, synced := range factory.WaitForCacheSync(t.Context().Done()) {
		require.True(t, synced, resource)
	}
	return func() []conditionChange {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(changes)
	}
}

// conditionsOf returns an object's conditions by type.
func conditionsOf(object *unstructured.Unstructured) map[string]metav1.Condition {
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	// The schemas of all three resources require conditions of this shape.
	utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
	byType := map[string]metav1.Condition{}
	for _, condition := range typed.Status.Conditions {
		byType[condition.Type] = condition
	}
	return byType
}
