package integration

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestManifestsApplyWithNoWarning(t *testing.T) {
	const podFlags = " --image example.com/a:1 --image-pull-secrets a,b --requests cpu=1 --limits memory=1Gi --tolerate dedicated"
	for _, args := range []string{
		"--image example.com/a:1", podFlags, "--image example.com/a:1 --guard-namespaces kube-system",
		"cloud-controller-manager" + podFlags, "cloud-host --namespace default --load-balancer", "guest-account",
	} {
		manifests, err := exec.CommandContext(t.Context(), planeguard, strings.Fields("manifests "+args)...).Output()
		require.NoError(t, err, args)
		_, err = plane.KubectlWithInput(t.Context(), string(manifests), "apply", "--server-side", "--dry-run=server", "--warnings-as-errors", "-f", "-")
		require.NoError(t, err, args)
	}
}

// OpenShift's admission asks the authorizer these questions, about the pod's account and about its creator.
func TestInstallGrantsTheConstraintsThatOpenShiftAsksFor(t *testing.T) {
	mayUse := func(accountNamespace, account, constraint, namespace string) bool {
		user := serviceaccount.UserInfo(accountNamespace, account, "")
		review, err := plane.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user.GetName(), Groups: user.GetGroups(), ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: "use", Group: "security.openshift.io", Resource: "securitycontextconstraints", Name: constraint, Namespace: namespace,
			}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		return review.Status.Allowed
	}
	const own = cluster.OperatorNamespace
	require.True(t, mayUse(own, "planeguard", "nonroot-v2", "default"), "a guard")
	require.True(t, mayUse(own, "api-vip", "privileged", own), "a pool's agent")
	require.False(t, mayUse(own, "planeguard", "privileged", "default"))
	require.False(t, mayUse("default", "api-vip", "privileged", "default"), "a tenant's agent")

	namespace, err := plane.Kube.CoreV1().Namespaces().Get(t.Context(), own, metav1.GetOptions{})
	require.NoError(t, err)
	require.Subset(t, namespace.Annotations, map[string]string{"openshift.io/node-selector": ""})
}

func TestOperatorsPullSecretsReachItsGuardsAndAgents(t *testing.T) {
	in := newInstallation(t)
	in.apply(in.entry("server", ""))
	operator, err := plane.StartAs(t.Context(), "planeguard", planeguard, "operator", "--image", oldImage, "--image-pull-secrets=a", "--image-pull-secrets=b")
	require.NoError(t, err)
	t.Cleanup(operator.Kill)
	in.AwaitPods(3, func(pod *corev1.Pod) bool { return len(pod.Spec.ImagePullSecrets) == 2 })
	p := in.pool("pulled")
	p.Set([]string{"198.51.100.7"})
	in.awaitOutput("a b", "get", "daemonset", "pulled-vip", "-n", p.Namespace, "-o", "jsonpath={.spec.template.spec.imagePullSecrets[*].name}")
}
