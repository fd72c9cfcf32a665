package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// Guest is one GuestCluster, as a test sees it. Its Secret has the same name.
type Guest struct {
	*Cluster
	T               testing.TB
	Namespace, Name string
}

// Guest names a GuestCluster, which is deleted by force when the test ends.
func (c *Cluster) Guest(t testing.TB, namespace, name string) Guest {
	g := Guest{Cluster: c, T: t, Namespace: namespace, Name: name}
	t.Cleanup(func() {
		ctx, client := context.Background(), c.PlaneGuard.PlaneguardV1alpha1().GuestClusters(namespace)
		if t.Failed() {
			out, _ := c.Kubectl(ctx, "get", "guest", name, "-n", namespace, "-o", "yaml") // A failure shows in the output.
			t.Log(out)
		}
		if err := client.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			require.NoError(t, err)
			_, err = client.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
			require.True(t, err == nil || apierrors.IsNotFound(err), err)
		}
	})
	return g
}

// Manifest returns the GuestCluster with these fields of its spec, in YAML's flow style.
func (g Guest) Manifest(fields ...string) string {
	return fmt.Sprintf("apiVersion: planeguard.dev/v1alpha1\nkind: GuestCluster\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", g.Name, g.Namespace, strings.Join(fields, ", "))
}

// Set applies Manifest.
func (g Guest) Set(fields ...string) {
	g.T.Helper()
	require.NoError(g.T, g.Apply(g.T.Context(), g.Manifest(fields...)))
}

// SecretRef is the field that names the guest's Secret.
func (g Guest) SecretRef() string { return "kubeconfigSecretRef: {name: " + g.Name + "}" }

// PoolRef is the field that names a pool as a guest's infrastructure.
func PoolRef(name string) string {
	return "infrastructureRef: {apiGroup: planeguard.dev, kind: VirtualIPPool, name: " + name + "}"
}

// SetKubeconfig creates or rotates the Secret.
func (g Guest) SetKubeconfig(kubeconfig string) {
	g.T.Helper()
	secrets := g.Kube.CoreV1().Secrets(g.Namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: g.Name}, StringData: map[string]string{"value": kubeconfig}}
	_, err := secrets.Update(g.T.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(g.T.Context(), secret, metav1.CreateOptions{})
	}
	require.NoError(g.T, err)
}

// Get reads the GuestCluster.
func (g Guest) Get() (*v1alpha1.GuestCluster, error) {
	return g.PlaneGuard.PlaneguardV1alpha1().GuestClusters(g.Namespace).Get(g.T.Context(), g.Name, metav1.GetOptions{})
}

// Await waits for a status that passes the check, and returns it.
func (g Guest) Await(check func(v1alpha1.GuestClusterStatus) error) (status v1alpha1.GuestClusterStatus) {
	g.T.Helper()
	Eventually(g.T, func() error {
		guest, err := g.Get()
		if err != nil {
			return err
		}
		status = guest.Status
		return check(status)
	})
	return status
}

// AwaitCondition waits for the condition's status, with all the words in its reason or message.
func (g Guest) AwaitCondition(conditionType string, wanted metav1.ConditionStatus, words ...string) v1alpha1.GuestClusterStatus {
	g.T.Helper()
	return g.Await(func(status v1alpha1.GuestClusterStatus) error {
		return conditionIs(status.Conditions, conditionType, wanted, words)
	})
}

// AwaitPhase waits for the phase, with all the words in the reason or message of InfrastructureReady.
func (g Guest) AwaitPhase(phase v1alpha1.GuestPhase, words ...string) v1alpha1.GuestClusterStatus {
	g.T.Helper()
	return g.Await(func(status v1alpha1.GuestClusterStatus) error {
		c := meta.FindStatusCondition(status.Conditions, v1alpha1.GuestInfrastructureReady)
		return Expect(status.Phase == phase && c != nil && HasAll(c.Reason+": "+c.Message, words...), "the phase is %s with %+v; want %s with %q", status.Phase, c, phase, words)
	})
}

// Delete starts the deletion.
func (g Guest) Delete(flags ...string) {
	g.T.Helper()
	_, err := g.Kubectl(g.T.Context(), append([]string{"delete", "guest", g.Name, "-n", g.Namespace, "--wait=false"}, flags...)...)
	require.NoError(g.T, err)
}

// AwaitGone waits until the GuestCluster is.
func (g Guest) AwaitGone() {
	g.T.Helper()
	Eventually(g.T, func() error {
		guest, err := g.Get()
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("it is still there: %+v", guest.Status.Conditions))
	})
}
