package integration

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

// breakStatusWrites puts a webhook in front of the PlaneGuard's status until mend is called. The webhook refuses
// every write, or gives no answer for the 30 s that the API server waits at most.
func (in *installation) breakStatusWrites(hang bool) (mend func()) {
	t := in.t
	mended := make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		if hang && !*review.Request.DryRun {
			select {
			case <-r.Context().Done():
			case <-mended:
			}
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "not today"}}
		_ = json.NewEncoder(w).Encode(review)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()

	const name = "status.test.planeguard.dev"
	webhooks := plane.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	_, err := webhooks.Create(t.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name:                    name,
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: authority},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule: registrationv1.Rule{
					APIGroups: []string{"planeguard.dev"}, APIVersions: []string{"*"}, Resources: []string{"planeguards/status"},
				},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	mend = sync.OnceFunc(func() {
		require.NoError(t, webhooks.Delete(context.Background(), name, metav1.DeleteOptions{}))
		close(mended)
		server.Close()
	})
	t.Cleanup(mend)

	cluster.Eventually(t, func() error {
		_, err := plane.PlaneGuard.PlaneguardV1alpha1().PlaneGuards().Patch(t.Context(), "cluster", types.MergePatchType,
			[]byte(`{"status": {"version": "none"}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		return cluster.Expect(err != nil && strings.Contains(err.Error(), "not today"), "the webhook is not in force: %v", err)
	})
	return mend
}

func TestGuardsRunWhileStatusCannotBeWritten(t *testing.T) {
	for name, hang := range map[string]bool{"refused": false, "hanging": true} {
		t.Run(name, func(t *testing.T) {
			in := startInstallation(t)
			in.operator.Terminate()
			mend := in.breakStatusWrites(hang)
			in.Delete("pdb", "-n", in.Namespace, in.BudgetName())
			in.start(oldImage)
			in.AwaitBudget(2, 3)

			// The status never lists these two. The leader that started the first also removes it.
			server := in.entry("server", "")
			second, third := in.sibling("second"), in.sibling("third")
			in.apply(server, in.entry("second", ""), in.entry("third", ""))
			second.AwaitBudget(2, 3)
			third.AwaitBudget(2, 3)
			in.apply(server, in.entry("third", ""))
			second.AwaitGone()

			// The other leaves the spec while there is no leader, so the next one has only its budget to go by.
			in.operator.Terminate()
			in.apply(server)
			in.start(oldImage)
			third.AwaitGone()
			require.NoError(t, in.BudgetIs(2, 3))

			mend()
			in.awaitOutput("<4 server>", "get", "planeguard", "cluster", "-o", "jsonpath=<{.status.observedGeneration} {.status.guards[*].name}>")
			in.AwaitCondition("Degraded", no)
		})
	}
}

func TestGuardsRunWhileOpenShiftCannotBeDiscovered(t *testing.T) {
	in := startInstallation(t)
	in.operator.Terminate()
	// The Service does not exist, so the API server answers 503 for this API.
	require.NoError(t, in.Apply(t.Context(), `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
		"metadata": {"name": "v1.config.openshift.io"}, "spec": {"group": "config.openshift.io", "version": "v1",
		"groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "default", "name": "absent"}}}`))
	mend := sync.OnceFunc(func() {
		const path = "/apis/apiregistration.k8s.io/v1/apiservices/v1.config.openshift.io"
		require.NoError(t, plane.Kube.Discovery().RESTClient().Delete().AbsPath(path).Do(context.Background()).Error())
	})
	t.Cleanup(mend)
	in.awaitOutput("ServiceNotFound", "get", "apiservice", "v1.config.openshift.io")
	in.Delete("pdb", "-n", in.Namespace, in.BudgetName())
	in.start(oldImage)
	in.AwaitBudget(2, 3)

	// One member is no proof of a single-node cluster until it is known that there is no Infrastructure to ask.
	in.Run("label", "nodes", in.b, in.c, "node-role.kubernetes.io/master-", "node-role.kubernetes.io/control-plane-")
	in.AwaitCondition("GuardsDegraded", yes, "TopologyUnknown")
	_, err := in.Budget()
	require.NoError(t, err)
	mend()
	in.AwaitGone()
	in.AwaitCondition("GuardsDegraded", no)
}

func TestChangeOfLeaderKeepsDegraded(t *testing.T) {
	in := startInstallation(t)
	in.Run("delete", "planeguard", "cluster")
	in.AwaitCondition("GuardsDegraded", yes, "UnclaimedGuard")
	in.operator.Terminate()
	cluster.ForbidCondition(t, in.Cluster, v1alpha1.SchemeGroupVersion.WithResource("planeguards"), "cluster", "GuardsUpgradeable")
	in.start(oldImage)
	in.applySpec("logLevel: Debug")
	in.awaitOutput("<2>", "get", "planeguard", "cluster", "-o", "jsonpath=<{.status.observedGeneration}>")
	cluster.Consistently(t, time.Second, func() error { return in.ConditionIs("GuardsDegraded", yes, "UnclaimedGuard") })
}
