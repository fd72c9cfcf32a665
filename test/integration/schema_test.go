package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

// crdCopy is one of our CRDs under another group and name, so that a test can change its schema and store what it
// likes without disturbing the operator of another test. Its one object is named cluster.
type crdCopy struct {
	t                *testing.T
	crd              *unstructured.Unstructured
	apiVersion, kind string
	crds, objects    dynamic.ResourceInterface
}

func copyCRD(t *testing.T, plural, prefix string) crdCopy {
	crd := bindata.MustDecode[unstructured.Unstructured]("crds/planeguard.dev_" + plural + ".yaml")
	resource := schema.GroupVersionResource{Group: "schema.example.com", Version: "v1alpha1", Resource: prefix + plural}
	kind := "Copy" + resource.Resource + "item"
	crd.SetName(resource.GroupResource().String())
	crd.SetLabels(nil)
	spec := crd.Object["spec"].(map[string]any)
	spec["group"] = resource.Group
	spec["scope"] = "Cluster"
	spec["names"] = map[string]any{"kind": kind, "plural": resource.Resource}

	client := dynamic.NewForConfigOrDie(plane.Config)
	crds := client.Resource(crd.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions"))
	t.Cleanup(func() { require.NoError(t, crds.Delete(context.Background(), crd.GetName(), metav1.DeleteOptions{})) })
	return crdCopy{
		t: t, crd: crd, apiVersion: resource.GroupVersion().String(), kind: kind,
		crds: crds, objects: client.Resource(resource),
	}
}

var applyOptions = metav1.ApplyOptions{FieldManager: "administrator", Force: true}

func (c crdCopy) install(crd *unstructured.Unstructured) {
	c.t.Helper()
	_, err := c.crds.Apply(c.t.Context(), crd.GetName(), crd, applyOptions)
	require.NoError(c.t, err)
	cluster.Eventually(c.t, func() error {
		_, err := c.objects.List(c.t.Context(), metav1.ListOptions{})
		return err
	})
}

// withoutChecks returns the CRD with no check of any value, so it stores all that an earlier release did.
func (c crdCopy) withoutChecks() *unstructured.Unstructured {
	crd := c.crd.DeepCopy()
	cluster.DeleteKeys(crd.Object, "x-kubernetes-validations", "pattern", "enum", "maxItems", "maxProperties")
	return crd
}

// object returns an object with these top-level fields, given in YAML's flow style.
func (c crdCopy) object(fields string) *unstructured.Unstructured {
	c.t.Helper()
	object := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: cluster}, %s}", c.apiVersion, c.kind, fields)
	require.NoError(c.t, yaml.Unmarshal([]byte(text), object))
	return object
}

func (c crdCopy) apply(spec string) error {
	_, err := c.objects.Apply(c.t.Context(), "cluster", c.object("spec: {"+spec+"}"), applyOptions)
	return err
}

// try returns the API server's answer to a new object with this spec, and stores nothing.
func (c crdCopy) try(spec string) error {
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := c.objects.Create(c.t.Context(), c.object("spec: {"+spec+"}"), dryRun)
	return err
}

func (c crdCopy) patch(patch string, subresources ...string) {
	c.t.Helper()
	ctx := c.t.Context()
	_, err := c.objects.Patch(ctx, "cluster", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	require.NoError(c.t, err)
}

func listedPool(spec string) string { return "virtualIPPools: [{name: p, spec: {" + spec + "}}]" }

func guardWith(nodeSelector, operandSelector string) string {
	return fmt.Sprintf("guards: [{name: g, namespace: ns, nodeSelectors: [{%s}], operands: [%s]}]",
		nodeSelector, "{name: o, probe: {port: 1}, selector: {"+operandSelector+"}}")
}

func TestSchemaRefusesBadAddressesAndSelectors(t *testing.T) {
	t.Parallel()
	pools := copyCRD(t, "virtualippools", "new")
	planeGuards := copyCRD(t, "planeguards", "new")
	guests := copyCRD(t, "guestclusters", "new")
	for _, c := range []crdCopy{pools, planeGuards, guests} {
		c.install(c.crd)
	}
	expect := func(t *testing.T, err error, cause string) {
		t.Helper()
		if cause == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, cause)
		}
	}
	expectOfPool := func(spec, cause string) {
		t.Run(spec, func(t *testing.T) {
			expect(t, pools.try(spec), cause)
			expect(t, planeGuards.try(listedPool(spec)), cause)
		})
	}

	for cause, addresses := range map[string][]string{
		"": {
			"198.51.100.1", " 198.51.100.1\n", "\t\u00a0198.51.100.255\u2003", "240.0.0.1", "2001:DB8::A", "fd00::ffff",
			"2001:0db8:0000:0000:0000:0000:0000:0001", "64:ff9b::198.51.100.1", "::198.51.100.1",
			"::ffff:198.51.100.1", "::FFFF:c633:6401", "0:0:0:0:0:fFfF:198.51.100.255",
			"198.51.100.1-198.51.100.9", " 198.51.100.1 - 198.51.100.9\n", "2001:db8::1-2001:DB8::F",
			"198.51.100.200/30", "198.51.100.100/32 ", "2001:db8::100/120", "198.51.100.0/24", "2001:db8:1:2:0:0:0:0/64",
			"ff:1::5", "fe8::1", "::10", "223.255.255.255", "169.253.0.1", "2001:db8::256", "2001:db8::0300-2001:db8::9999",
		},
		"is not a whole range":   {"198.51.100.1 - 9", "2001:db8::1-f"},
		"is a list":              {"198.51.100.1,198.51.100.2", "198.51.100.1 198.51.100.2", "2001:db8::1, 2001:db8::2"},
		"could mean one address": {"198.51.100.100/24", "2001:db8::1/64"},
		"is not a CIDR":          {"198.51.100.0/33"},
		"is a hostname":          {"api.example.com", "my-api", "01.example.com", "api.example.com:6443"},
		"has a port":             {"198.51.100.1:6443", "[2001:db8::1]:6443"},
		"is in brackets":         {"[2001:db8::1]"},
		"has a leading zero":     {"198.051.100.1", "010.0.0.1", "198.51.100.01", "::ffff:198.51.100.01"},
		"is a URL":               {"https://198.51.100.1"},
		"has a zone":             {"2001:db8::1%eth0", "2001:db8::1%eth0\n}"},
		"is empty":               {"", " "},
		"is not an IPv4 or IPv6": {"198.51.100", "198.51.100.256", "2001:db8:::1", "::fffff:1"},
		"is a loopback, multicast, link-local, broadcast or unspecified address": {
			"127.0.0.1", "::1", "224.0.0.18", "ff02::12", "169.254.1.1", "fe80::1", "255.255.255.255", "0.1.2.3", "::",
		},
	} {
		for _, address := range addresses {
			_, err := protocol.ParseRange(address)
			require.Equal(t, cause == "", err == nil, "the controller disagrees with the schema about %q", address)
			quoted, err := json.Marshal(address)
			require.NoError(t, err)
			message := cause
			if cause != "" {
				message = string(quoted) + " " + cause
			}
			expectOfPool(fmt.Sprintf("addresses: [203.0.113.1, %s]", quoted), message)
			if strings.ContainsAny(address, "/-") {
				expectOfPool(fmt.Sprintf("services: {addresses: [%s]}", quoted), message)
			}
		}
	}

	expect(t, guests.try("clusterNetwork: {pods: {cidrBlocks: [10.244.0.0/16, '2001:db8::/48']}}"), "")
	expect(t, guests.try("clusterNetwork: {pods: {cidrBlocks: [10.244.0.0]}}"), "must be of type cidr")
	expect(t, guests.try("nodeCleanup: {matchByNameSchemes: [k3s]}"), "needs matchByName")
	expect(t, guests.try("nodeCleanup: {matchByName: true, matchByNameSchemes: ['k3s://']}"), "should match")

	longest := strings.Repeat("a", 63)
	for labels, cause := range map[string]string{
		`{node-role.kubernetes.io/control-plane: "", A_b.c: D-e_f.0}`: "",
		`{example.com/` + longest + `: ` + longest + `}`:              "",
		`{"role=edge": ""}`:        "label key",
		`{Example.com/role: a}`:    "label key",
		`{a` + longest + `: a}`:    "label key",
		`{role: "edge, core"}`:     `Invalid value: "edge, core"`,
		`{role: a` + longest + `}`: "should match",
	} {
		expectOfPool("addresses: [203.0.113.1], nodeSelector: "+labels, cause)
		expect(t, guests.try("nodeCleanup: {nodeSelector: "+labels+"}"), cause)
		expect(t, planeGuards.try(guardWith("matchLabels: "+labels, "")), cause)
		expect(t, planeGuards.try(guardWith("", "matchLabels: "+labels)), cause)
	}
	for expression, cause := range map[string]string{
		`{key: a, operator: In, values: [b, ""]}`:        "",
		`{key: a/b, operator: Exists, values: []}`:       "",
		`{key: a, operator: DoesNotExist}`:               "",
		`{key: a, operator: Near}`:                       `Unsupported value: "Near"`,
		`{key: a, operator: NotIn}`:                      "In and NotIn need values",
		`{key: a, operator: Exists, values: [b]}`:        "Exists and DoesNotExist take none",
		`{key: "a b", operator: Exists}`:                 `key: Invalid value: "a b"`,
		`{key: a, operator: In, values: ["one, other"]}`: `values[0]: Invalid value: "one, other"`,
	} {
		expect(t, planeGuards.try(guardWith("matchExpressions: ["+expression+"]", "")), cause)
		expect(t, planeGuards.try(guardWith("", "matchExpressions: ["+expression+"]")), cause)
	}
	for toleration, cause := range map[string]string{
		`{operator: Exists, key: "", value: "", effect: ""}`:    "",
		`{key: a/b, operator: "", value: c, effect: NoExecute}`: "",
		`{operator: exists}`:             `Unsupported value: "exists"`,
		`{key: a, effect: NoScheduling}`: `Unsupported value: "NoScheduling"`,
		`{key: "a:NoSchedule"}`:          `key: Invalid value: "a:NoSchedule"`,
	} {
		expectOfPool("addresses: [203.0.113.1], tolerations: ["+toleration+"]", cause)
	}

	// The largest PlaneGuard must stay within the API server's budget for CEL.
	var entries []string
	for i := range 32 {
		addresses := hostRange("2001:0db8:0000:0000:0000:0000:198.151.100.", 255)
		entries = append(entries, fmt.Sprintf("{name: p%d, spec: {addresses: %s}}", i, cluster.List(addresses...)))
	}
	require.NoError(t, planeGuards.try("virtualIPPools: ["+strings.Join(entries, ", ")+"]"))
}

func TestSchemaUpgradeStrandsNoStoredObject(t *testing.T) {
	t.Parallel()
	const (
		badPool = `addresses: [198.51.100.1, 198.51.100.9/24], nodeSelector: {"a b": "c d"}, ` +
			`tolerations: [{operator: exists}]`
		halfMended  = `addresses: [198.51.100.1], nodeSelector: {"a b": "c d"}, tolerations: [{operator: exists}]`
		goodPool    = `addresses: [198.51.100.1]`
		badSelector = `matchLabels: {"a b": "c d"}, matchExpressions: [{key: "a b", operator: Near, values: ["c d"]}]`
		condition   = `{type: Example, status: "False", reason: Test, message: m, lastTransitionTime: "2020-01-01T00:00:00Z"}`
	)
	badGuard := guardWith(badSelector, badSelector)
	for plural, story := range map[string]struct {
		stored string
		// edits leave the bad values alone, and then mend them one after another.
		edits []string
		// worse changes a bad value for another.
		worse string
	}{
		"virtualippools": {
			stored: badPool,
			worse:  strings.Replace(badPool, "100.9", "100.8", 1),
			edits:  []string{badPool + ", transport: Unicast", halfMended, goodPool},
		},
		"planeguards": {
			stored: listedPool(badPool) + ", " + badGuard,
			worse:  listedPool(strings.Replace(badPool, "100.9", "100.8", 1)) + ", " + badGuard,
			edits: []string{
				listedPool(badPool) + ", " + badGuard + ", managementState: Removed",
				listedPool(badPool+", transport: Unicast") + ", " + strings.Replace(badGuard, "port: 1", "port: 2", 1),
				"virtualIPPools: [{name: first, spec: {" + goodPool + "}}, {name: p, spec: {" + badPool + "}}], " + badGuard,
				listedPool(halfMended) + ", " + guardWith("", badSelector),
				listedPool(goodPool) + ", " + guardWith("", ""),
			},
		},
		"guestclusters": {
			stored: `nodeCleanup: {nodeSelector: {"a b": "c d"}}`,
			worse:  `nodeCleanup: {nodeSelector: {"a  b": c}}`,
			edits:  []string{`nodeCleanup: {nodeSelector: {"a b": "c d"}, dryRun: true}`, `nodeCleanup: {nodeSelector: {a: c}}`},
		},
	} {
		t.Run(plural, func(t *testing.T) {
			c := copyCRD(t, plural, "old")
			ctx := t.Context()
			storeAndUpgrade := func() {
				c.install(c.withoutChecks())
				cluster.Eventually(t, func() error { return c.apply(story.stored) })
				c.install(c.crd)
				cluster.Eventually(t, func() error {
					err := c.try(story.stored)
					refused := err != nil && strings.Contains(err.Error(), "Invalid value")
					return cluster.Expect(refused, "a new object with the same spec is not refused: %v", err)
				})
			}

			storeAndUpgrade()
			status := c.object("status: {conditions: [" + condition + "]}")
			stored, err := c.objects.ApplyStatus(ctx, "cluster", status, metav1.ApplyOptions{FieldManager: "operator"})
			require.NoError(t, err)
			delete(stored.Object, "status")
			_, err = c.objects.UpdateStatus(ctx, stored, metav1.UpdateOptions{})
			require.NoError(t, err)
			c.patch(`{"status": {"conditions": []}}`, "status")
			c.patch(`{"metadata": {"labels": {"a": "b"}, "finalizers": ["example.com/test"]}}`)
			require.ErrorContains(t, c.apply(story.worse), "Invalid value")
			for _, spec := range story.edits {
				require.NoError(t, c.apply(spec), spec)
			}

			storeAndUpgrade()
			require.NoError(t, c.objects.Delete(ctx, "cluster", metav1.DeleteOptions{}))
			c.patch(`{"metadata": {"finalizers": null}}`)
			left, err := c.objects.List(ctx, metav1.ListOptions{})
			require.NoError(t, err)
			require.Empty(t, left.Items)
		})
	}
}
