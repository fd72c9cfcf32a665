package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

// rack is a kind of infrastructure that only the tests know. Each test has its own API group.
type rack struct {
	*manager
	group string
}

func newRack(t *testing.T) rack {
	t.Helper()
	t.Parallel()
	m := startManager(t)
	return rack{manager: m, group: m.name + ".example.com"}
}

// define serves v1 and v2. The contract label, if any, names only v1.
func (r rack) define(contract string) {
	r.t.Helper()
	labels := ""
	if contract != "" {
		labels = "cluster.x-k8s.io/" + contract + ": v1alpha9_v1"
	}
	const version = "served: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
	r.must(plane.Apply(r.t.Context(), fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: racks.%[1]s, labels: {%[2]s}}
spec: {group: %[1]s, scope: Namespaced, names: {kind: Rack, plural: racks}, versions: [{name: v1, storage: true, %[3]s}, {name: v2, storage: false, %[3]s}]}`,
		r.group, labels, version)))
}

func (r rack) grant(verbs string) {
	r.t.Helper()
	r.must(plane.Apply(r.t.Context(), fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s, labels: {planeguard.dev/aggregate-to-infrastructure: "true"}}
rules: [{apiGroups: [%[1]s], resources: [racks], verbs: [%[2]s]}]`, r.group, verbs)))
}

func (r rack) install(contract string) {
	r.t.Helper()
	r.define(contract)
	r.grant("get, list, watch, patch, delete")
	cluster.Eventually(r.t, func() error {
		_, err := plane.Kubectl(r.t.Context(), "get", "racks."+r.group, "-n", r.name, "--as=system:serviceaccount:planeguard-system:planeguard")
		return err
	})
}

// set applies a Rack with more metadata and other fields, in YAML.
func (r rack) set(name, metadata, fields string) {
	r.t.Helper()
	cluster.Eventually(r.t, func() error {
		return plane.Apply(r.t.Context(), fmt.Sprintf("apiVersion: %s/v1\nkind: Rack\nmetadata: {name: %s, namespace: %s, %s}\n%s", r.group, name, r.name, metadata, fields))
	})
}

func (r rack) ref(name string) string {
	return fmt.Sprintf("infrastructureRef: {apiGroup: %s, kind: Rack, name: %s}", r.group, name)
}

// adopted returns a guest that owns a Rack of the same name.
func (r rack) adopted(name string, more ...string) cluster.Guest {
	r.t.Helper()
	r.set(name, "", "")
	g := r.cluster(name)
	g.Set(append(more, r.ref(name))...)
	g.AwaitPhase(v1alpha1.PhaseProvisioning)
	return g
}

// describe returns the Rack's owners and whether it is being deleted, and fails if it is gone.
func (r rack) describe(name string) string {
	r.t.Helper()
	return r.host("get racks." + r.group + "/" + name + " -o jsonpath={.metadata.ownerReferences[*].name}{.metadata.deletionGracePeriodSeconds}")
}

func TestASecondKindGoesThroughEveryPhase(t *testing.T) {
	const finalizer, endpoint = "finalizers: [example.com/wait]", "spec: {controlPlaneEndpoint: {host: api.example.com, port: 443}}\n"
	const failure = "failureReason: Quota, failureMessage: no power"
	for contract, status := range map[string]struct{ provisioned, failed string }{
		"v1beta1": {"ready: true", failure},
		"v1beta2": {"initialization: {provisioned: true}", "deprecated: {v1beta1: {" + failure + "}}"},
	} {
		t.Run(contract, func(t *testing.T) {
			r := newRack(t)
			g := r.cluster("blue")
			g.Set(r.ref("one"), "clusterNetwork: {pods: {cidrBlocks: [10.244.0.0/16, 'fd00::/56']}, serviceDomain: cluster.local}")
			g.AwaitPhase(v1alpha1.PhasePending, "UnknownKind")
			r.install(contract)
			g.AwaitPhase(v1alpha1.PhasePending, "Rack one does not exist")
			r.set("one", finalizer, "")
			g.AwaitPhase(v1alpha1.PhaseProvisioning, "no valid spec.controlPlaneEndpoint")
			require.Equal(t, "blue", r.describe("one"))

			r.set("one", finalizer, endpoint+"status: {"+status.provisioned+"}")
			require.Equal(t, &v1alpha1.APIEndpoint{Host: "api.example.com", Port: 443}, g.AwaitPhase(v1alpha1.PhaseProvisioned, "AsExpected").ControlPlaneEndpoint)
			r.set("one", finalizer, endpoint+"status: {"+status.provisioned+", "+status.failed+"}")
			require.Equal(t, "no power", g.AwaitPhase(v1alpha1.PhaseFailed, "Quota").FailureMessage)
			r.set("one", finalizer, endpoint+"status: {"+status.provisioned+`, conditions: [{type: Ready, status: "False", reason: Hot}]}`)
			g.AwaitPhase(v1alpha1.PhaseProvisioned, "NotReady", "Hot")
			require.NotRegexp(t, "Quota|no power", r.host("get guest blue -o yaml"))
			r.set("one", finalizer, endpoint)
			require.Nil(t, g.AwaitPhase(v1alpha1.PhaseProvisioning).ControlPlaneEndpoint)

			r.awaitWatching("racks", true)
			g.Delete()
			require.Equal(t, v1alpha1.PhaseDeleting, g.AwaitCondition(v1alpha1.GuestDeleting, yes, "example.com/wait").Phase)
			r.set("one", "", "")
			g.AwaitGone()
			r.awaitWatching("racks", false)
			r.awaitWatching("customresourcedefinitions", false)
			require.Contains(t, r.written(), "DELETE /apis/"+r.group+"/v1/namespaces/"+r.name+"/racks/one")
		})
	}
}

func TestWhatIsSomeoneElsesIsNeitherTakenNorDeleted(t *testing.T) {
	r := newRack(t)
	r.install("v1beta2")
	r.adopted("first")
	r.adopted("kept", "deletionPolicy: Orphan")
	owner := "ownerReferences: [{apiVersion: v1, kind: ServiceAccount, name: default, uid: " + r.host("get serviceaccount default -o jsonpath={.metadata.uid}") + "}]"
	r.set("owned", owner, "")
	r.set("labelled", "labels: {cluster.x-k8s.io/cluster-name: red}", "")
	for name, owners := range map[string]string{"first": "first", "kept": "", "owned": "default", "labelled": ""} {
		g := r.cluster("wants-" + name)
		g.Set(r.ref(name))
		g.AwaitPhase(v1alpha1.PhaseFailed, "OwnedByAnother")
		g.Delete()
		g.AwaitGone()
		require.Equal(t, owners, r.describe(name))
	}

	shared := r.adopted("shared")
	r.set("shared", owner, "")
	shared.Delete()
	shared.AwaitGone()
	require.Equal(t, "default", r.describe("shared"))

	// The record names an object that has since been replaced.
	replaced := r.adopted("replaced")
	r.stop()
	r.host("delete racks." + r.group + " replaced")
	r.set("replaced", "", "")
	replaced.Delete()
	r.start()
	replaced.AwaitGone()
	require.Empty(t, r.describe("replaced"))
	require.NotContains(t, strings.Join(r.written(), " "), "DELETE")
}

func TestOrphaningAndPausing(t *testing.T) {
	r := newRack(t)
	r.install("v1beta2")
	byPolicy, byFlag, paused := r.adopted("by-policy"), r.adopted("by-flag"), r.adopted("paused")
	inForeground := r.adopted("in-foreground", "deletionPolicy: Orphan")
	inForeground.Delete("--cascade=foreground")
	inForeground.AwaitGone()
	byPolicy.Set(r.ref("by-policy"), "deletionPolicy: Orphan")
	cluster.Eventually(t, func() error { return cluster.Expect(r.describe("by-policy") == "", "it still has an owner") })
	paused.Set(r.ref("paused"), "paused: true")
	paused.Delete()
	byPolicy.Delete()
	byFlag.Delete("--cascade=orphan")
	byPolicy.AwaitGone()
	byFlag.AwaitGone()
	paused.AwaitCondition(v1alpha1.GuestDeleting, yes, "spec.paused")
	time.Sleep(time.Second)
	require.Empty(t, r.describe("by-policy")+r.describe("by-flag")+r.describe("in-foreground"))
	require.Equal(t, "paused", r.describe("paused"))
	paused.Set(r.ref("paused"))
	paused.AwaitGone()
	require.NotContains(t, r.host("get racks."+r.group), "paused")
}

func TestAGuestDeletesOnlyWhatItsAuthorMay(t *testing.T) {
	r := newRack(t)
	r.install("v1beta2")
	r.set("theirs", "", "")
	author := r.name + "-author"
	r.host("create role guests --resource=guestclusters --verb=get,create,patch")
	r.host("create rolebinding guests --role=guests --user=" + author)
	g := r.cluster("blue")
	apply := func(fields ...string) error {
		_, err := plane.KubectlWithInput(t.Context(), g.Manifest(append(fields, r.ref("theirs"))...), "apply", "--server-side", "--as="+author, "-f", "-")
		return err
	}
	cluster.Eventually(t, func() error { return apply("deletionPolicy: Orphan") })
	g.AwaitPhase(v1alpha1.PhaseProvisioning)
	require.ErrorContains(t, apply(), "you need the right to delete racks."+r.group)
	require.Empty(t, r.describe("theirs"))

	r.host("create role racks --resource=racks." + r.group + " --resource-name=theirs --verb=delete")
	r.host("create rolebinding racks --role=racks --user=" + author)
	cluster.Eventually(t, func() error { return apply() })
	cluster.Eventually(t, func() error { return cluster.Expect(r.describe("theirs") == "blue", "it is not adopted") })
}

func TestDeletionSticksOnlyOnWhatWasAdopted(t *testing.T) {
	r := newRack(t)
	refused := func(name string, words ...string) {
		t.Helper()
		g := r.cluster(name)
		g.Set(r.ref("free"))
		g.AwaitPhase(v1alpha1.PhasePending, words...)
		g.Delete()
		g.AwaitGone()
	}
	refused("bogus", "UnknownKind")
	r.define("")
	r.set("free", "", "")
	refused("unlabelled", "UnknownKind", "cluster.x-k8s.io/v1beta2")
	r.define("v1beta2")
	refused("forbidden", "Forbidden")
	require.Empty(t, r.describe("free"))

	r.install("v1beta2")
	g, last := r.adopted("adopted"), r.adopted("last")
	r.grant("list, watch")
	cluster.Eventually(t, func() error {
		_, err := plane.Kubectl(t.Context(), "get", "racks."+r.group, "free", "-n", r.name, "--as=system:serviceaccount:planeguard-system:planeguard")
		return cluster.Expect(err != nil, "the right is still there")
	})
	g.Delete()
	g.AwaitCondition(v1alpha1.GuestDeleting, yes, "Forbidden", "Rack adopted")
	// Without its label the kind is still there, and so is the object.
	r.define("")
	r.grant("get, list, watch, patch, delete")
	g.AwaitGone()
	require.NotContains(t, r.host("get racks."+r.group), "adopted")

	r.host("delete crd racks." + r.group)
	last.Delete()
	last.AwaitGone()
}

func TestTheAPIServerRefusesABadGuest(t *testing.T) {
	t.Parallel()
	g := plane.Guest(t, newNamespace(t), "bad")
	g.Set(cluster.PoolRef("one"))
	for want, fields := range map[string][]string{
		"infrastructureRef is immutable":  {cluster.PoolRef("two")},
		"cannot be added or removed":      {},
		"spec.nodeCleanup.confirmFor":     {cluster.PoolRef("one"), "nodeCleanup: {confirmFor: 1d}"},
		"spec.nodeCleanup.minimumNodeAge": {cluster.PoolRef("one"), "nodeCleanup: {minimumNodeAge: 0s}"},
		"spec.nodeCleanup.budgetPeriod":   {cluster.PoolRef("one"), "nodeCleanup: {budgetPeriod: 999999h999999h999999h}"},
		"spec.nodeCleanup.maxDeletions":   {cluster.PoolRef("one"), "nodeCleanup: {maxDeletions: 9999999999}"},
		"a percentage from 1%":            {cluster.PoolRef("one"), "nodeCleanup: {maxDeletions: 0%}"},
		"pods.cidrBlocks[0]":              {cluster.PoolRef("one"), "clusterNetwork: {pods: {cidrBlocks: [10.0.0.0]}}"},
	} {
		require.ErrorContains(t, plane.Apply(context.Background(), g.Manifest(fields...)), want)
	}
}
