package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
)

var onlyTry = []string{metav1.DryRunAll}

func clientOfUser(c *controlplane.ControlPlane, user string, groups ...string) kubernetes.Interface {
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	return kubernetes.NewForConfigOrDie(config)
}

func deniedBy(policy string, err error) error {
	return cluster.Expect(apierrors.IsForbidden(err) && cluster.HasAll(err.Error(), "ValidatingAdmissionPolicy '"+policy+"'", "denied request"),
		"want a refusal by the policy %s, have: %v", policy, err)
}

func TestAKubeletCannotReleaseItsGuard(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	// The kubelet has its rights from the Node authorizer. NodeRestriction is off, since it would answer for the pods.
	own, err := controlplane.Start(ctx, "--authorization-mode=Node")
	require.NoError(t, err)
	t.Cleanup(own.Stop)
	require.NoError(t, own.Install(ctx, planeguard, "--image", oldImage))
	kubelet := clientOfUser(own, "system:node:m1", "system:nodes")
	register := func(annotations map[string]string, dryRun []string) error {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "m1", Annotations: annotations}}
		_, err := kubelet.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	annotate := func(as kubernetes.Interface, key, value string, subresources ...string) error {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, key, value)
		_, err := as.CoreV1().Nodes().Patch(ctx, "m1", types.MergePatchType, patch, metav1.PatchOptions{}, subresources...)
		return err
	}
	const policy = "planeguard-kubelet-nodes"
	t.Run("pod", func(t *testing.T) { testKubeletCannotLabelPod(t, own, kubelet) })
	keys := []string{guard.ReleaseAnnotation, guard.ReturnedAnnotation}
	for _, key := range keys {
		cluster.Eventually(t, func() error { return deniedBy(policy, register(map[string]string{key: "true"}, onlyTry)) })
	}
	require.NoError(t, register(map[string]string{"example.com/other": "a"}, onlyTry))
	require.NoError(t, register(nil, nil))

	for _, key := range keys {
		for _, subresources := range [][]string{nil, {"status"}} {
			require.NoError(t, deniedBy(policy, annotate(kubelet, key, `"true"`, subresources...)))
			require.NoError(t, deniedBy(policy, annotate(kubelet, key, `""`, subresources...)))
			require.NoError(t, annotate(own.Kube, key, `"a"`), "an administrator")
			require.NoError(t, deniedBy(policy, annotate(kubelet, key, `"true"`, subresources...)))
			require.NoError(t, deniedBy(policy, annotate(kubelet, key, "null", subresources...)))
			require.NoError(t, annotate(kubelet, "example.com/other", `"b"`, subresources...), "the kubelet of a released member goes on reporting")
			require.NoError(t, annotate(own.Kube, key, "null"))
			require.NoError(t, annotate(kubelet, "example.com/other", "null", subresources...))
		}
	}
}

func testKubeletCannotLabelPod(t *testing.T, c *controlplane.ControlPlane, kubelet kubernetes.Interface) {
	const policy, release = "planeguard-kubelet-pods", "planeguard.dev/release"
	create := func(labels map[string]string, dryRun []string) error {
		_, err := kubelet.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "guard", Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "guard", Image: oldImage}}},
		}, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	patch := func(as kubernetes.Interface, patch string, subresources ...string) error {
		_, err := as.CoreV1().Pods("default").Patch(t.Context(), "guard", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
		return err
	}
	label := func(value string) string { return fmt.Sprintf(`{"metadata": {"labels": {%q: %s}}}`, release, value) }

	cluster.Eventually(t, func() error { return deniedBy(policy, create(map[string]string{release: "true"}, onlyTry)) })
	require.NoError(t, create(nil, nil))
	require.NoError(t, deniedBy(policy, patch(kubelet, label(`"true"`), "status")))
	require.NoError(t, patch(c.Kube, label(`"false"`)), "an administrator")
	require.NoError(t, deniedBy(policy, patch(kubelet, label(`"true"`), "status")))
	require.NoError(t, deniedBy(policy, patch(kubelet, label("null"), "status")))
	require.NoError(t, patch(kubelet, `{"status": {"phase": "Succeeded"}}`, "status"), "the kubelet of a released guard goes on reporting")
	require.NoError(t, kubelet.CoreV1().Pods("default").Delete(t.Context(), "guard", metav1.DeleteOptions{}))
}

func TestTheRoleForLocksCanChangeNothingElse(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), newNamespace(t)
	g := plane.Guard(t, namespace, "server")
	const locks, policy = "planeguard.dev/locks", "planeguard-maintenance"
	require.NoError(t, plane.Apply(ctx, fmt.Sprintf(`---
{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 2, selector: {matchLabels: {a: b}}},
 metadata: {namespace: %[1]s, name: guards, labels: {planeguard.dev/guard: server}, annotations: {planeguard.dev/members: "3"}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: %[1]s, name: bare, labels: {planeguard.dev/guard: bare}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: %[1]s, name: database}, spec: {minAvailable: 2}}
`, namespace)))
	// Both have the role. The owner can also edit one budget, and the updater has only rights of its own.
	maintainer, owner, updater := namespace+"-maintainer", namespace+"-owner", namespace+"-updater"
	g.Run("create", "clusterrolebinding", maintainer, "--clusterrole=planeguard-maintenance", "--user", maintainer, "--user", owner)
	g.Run("create", "role", "owner", "-n", namespace, "--resource=pdb", "--resource-name=database", "--verb=update,patch")
	g.Run("create", "rolebinding", "owner", "-n", namespace, "--role=owner", "--user", owner)
	g.Run("create", "role", "updater", "-n", namespace, "--resource=pdb", "--verb=get,update")
	g.Run("create", "rolebinding", "updater", "-n", namespace, "--role=updater", "--user", updater)

	type edit = func(*policyv1.PodDisruptionBudget)
	update := func(as kubernetes.Interface, name string, change edit, dryRun []string) error {
		budgets := as.PolicyV1().PodDisruptionBudgets(namespace)
		for {
			budget, err := budgets.Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			change(budget)
			if _, err = budgets.Update(ctx, budget, metav1.UpdateOptions{DryRun: dryRun}); !apierrors.IsConflict(err) {
				return err
			}
		}
	}
	annotate := func(key, value string) edit {
		return func(b *policyv1.PodDisruptionBudget) { metav1.SetMetaDataAnnotation(&b.ObjectMeta, key, value) }
	}
	lower := func(b *policyv1.PodDisruptionBudget) { b.Spec.MinAvailable = new(intstr.FromInt32(0)) }
	limited := clientOfUser(plane, maintainer)
	cluster.Eventually(t, func() error { return deniedBy(policy, update(limited, "guards", lower, onlyTry)) })

	for name, change := range map[string]edit{
		"the selector":       func(b *policyv1.PodDisruptionBudget) { b.Spec.Selector = nil },
		"a label":            func(b *policyv1.PodDisruptionBudget) { b.Labels = nil },
		"a finalizer":        func(b *policyv1.PodDisruptionBudget) { b.Finalizers = []string{"example.com/a"} },
		"the generateName":   func(b *policyv1.PodDisruptionBudget) { b.GenerateName = "a" },
		"a lost annotation":  func(b *policyv1.PodDisruptionBudget) { b.Annotations = nil },
		"a new annotation":   annotate("example.com/a", ""),
		"another annotation": annotate("planeguard.dev/members", "1"),
	} {
		require.NoError(t, deniedBy(policy, update(limited, "guards", change, nil)), name)
	}
	// An owner that does not exist would have the garbage collector delete the budget. This API server, unlike most,
	// refuses that to whoever cannot delete it, before the policy is asked.
	require.True(t, apierrors.IsForbidden(update(limited, "guards", func(b *policyv1.PodDisruptionBudget) {
		b.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: "a", UID: "a"}}
	}, nil)))
	for name, change := range map[string]edit{
		"the spec": lower, "the locks": annotate(locks, "[]"),
		"a guard's label": func(b *policyv1.PodDisruptionBudget) { b.Labels = map[string]string{guard.NameLabel: "a"} },
	} {
		require.NoError(t, deniedBy(policy, update(limited, "database", change, nil)), name)
	}

	for _, name := range []string{"guards", "bare"} {
		require.NoError(t, update(limited, name, annotate(locks, "[]"), nil))
		require.NoError(t, update(limited, name, annotate(locks, "[{}]"), nil))
		require.NoError(t, update(limited, name, func(b *policyv1.PodDisruptionBudget) { delete(b.Annotations, locks) }, nil))
	}
	cluster.Eventually(t, func() error {
		_, err := limited.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	require.Equal(t, "yes", strings.TrimSpace(g.Run("auth", "can-i", "get", "nodes", "-A", "--as", maintainer)))

	cluster.Eventually(t, func() error { return update(clientOfUser(plane, owner), "database", lower, onlyTry) })
	require.NoError(t, deniedBy(policy, update(clientOfUser(plane, owner), "guards", lower, onlyTry)))
	cluster.Eventually(t, func() error { return update(clientOfUser(plane, updater), "database", lower, onlyTry) })
	require.NoError(t, update(plane.Kube, "guards", lower, onlyTry), "an administrator")
	// The operator is not limited even if the role is given to every service account.
	g.Run("create", "rolebinding", "accounts", "-n", namespace, "--clusterrole=planeguard-maintenance", "--group=system:serviceaccounts")
	require.NoError(t, plane.AwaitRight(ctx, cluster.OperatorNamespace, "planeguard", "update-only-locks", "pdb", "-n", namespace))
	require.NoError(t, update(kubernetes.NewForConfigOrDie(operatorConfig), "guards", lower, onlyTry))
}
