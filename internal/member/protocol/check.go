package protocol

import (
	"context"
	"errors"
	"net/http"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// WebhookPath is where the agent serves the API server on its node.
const WebhookPath = "/evictions"

// CertificatesKey is the key, in the reports' ConfigMap, of the certificates that an agent's pod serves with. It is not
// the node's, because a new agent has to be trusted before it takes over from the old one. No Node's name has a "_".
func CertificatesKey(pod types.UID) string { return "certificates_" + string(pod) }

// PingsKey is the key of a node's [Pings] in that ConfigMap.
func PingsKey(node string) string { return "pings_" + node }

// Pings is how an agent asks a member that it cannot ask through that member's API server, and how it answers.
type Pings struct {
	// Asked has the number of the last question to each node. The numbers only rise.
	Asked map[string]int64 `json:"asked,omitempty"`
	// Answers has the answer to each node's last question.
	Answers map[string]Answer `json:"answers,omitempty"`
}

// Answer is what an agent found after it had seen a question.
type Answer struct {
	Number int64 `json:"number"`
	Health
}

// Health is what an agent finds when it checks its member there and then.
type Health struct {
	// Failures has an entry for each operand that the member has to run. It is "" if the operand is healthy.
	Failures map[string]string `json:"failures,omitempty"`
	// Faults says the same in sentences. While an upgrade lasts, an older agent reads only these.
	Faults []string `json:"faults,omitempty"`
	// Etcd is set if the agent has read it again: for a ping, or because of [EtcdCluster.MustBeReadAgain].
	Etcd *EtcdCluster `json:"etcd,omitempty"`
}

// An agent listens only on loopback, where the API server of its node calls it about evictions. So a question for an
// agent is a dry-run eviction, of a pod that does not exist, sent to that API server. The agent refuses it, and its
// answer is in the refusal. That needs no port between the nodes, and stores nothing.
const (
	// CheckPod is the name of that pod.
	CheckPod = "planeguard-check"
	// The Eviction's annotations say whose agent is asked, and the Scope.
	GuardAnnotation = "planeguard.dev/guard"
	ScopeAnnotation = "planeguard.dev/check"

	reasonChecked metav1.StatusReason = "MembersChecked"
	causeOperand  metav1.CauseType    = "Operand"
	causeEtcd     metav1.CauseType    = "Etcd"
)

// Scope says what the agent is to check.
type Scope string

// NoMember only tests that the agent is called.
const (
	NoMember  Scope = "NoMember"
	OwnMember Scope = "OwnMember"
	// Deletion is on the real eviction that an agent makes of a deletion. Whoever deletes pods does so one by one, and
	// does not ask again, so the guard waits for no other pod.
	Deletion Scope = "Deletion"
)

// Checked is the answer to a question.
type Checked struct {
	// Node is that of the agent that answered.
	Node string
	Health
}

// Status returns the refusal that carries the answer.
func (c Checked) Status() *metav1.Status {
	details := &metav1.StatusDetails{Name: c.Node}
	for _, fault := range c.Faults {
		details.Causes = append(details.Causes, metav1.StatusCause{Field: c.Node, Message: fault})
	}
	for operand, failure := range c.Failures {
		cause := metav1.StatusCause{Type: causeOperand, Field: operand, Message: failure}
		details.Causes = append(details.Causes, cause)
	}
	if c.Etcd != nil {
		details.Causes = append(details.Causes, metav1.StatusCause{Type: causeEtcd, Message: kube.JSON(c.Etcd)})
	}
	return &metav1.Status{
		Code: http.StatusConflict, Reason: reasonChecked, Details: details,
		Message: "this was only a question to the member agent",
	}
}

// ErrNotCalled means that the API server works, and got no answer from an agent.
var ErrNotCalled = errors.New("the API server got no answer from the member agent")

// Check has the guard's agent beside the API server check its member there and then.
func Check(ctx context.Context, pods coreclient.PodInterface, namespace, guard string, scope Scope) (Checked, error) {
	err := pods.EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: CheckPod,
			Annotations: map[string]string{GuardAnnotation: guard, ScopeAnnotation: string(scope)},
		},
		DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	})
	refusal, isStatus := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil || isStatus && refusal.ErrStatus.Reason == metav1.StatusReasonNotFound:
		return Checked{}, ErrNotCalled
	case !isStatus || refusal.ErrStatus.Reason != reasonChecked || refusal.ErrStatus.Details == nil:
		return Checked{}, err
	}
	checked := Checked{Node: refusal.ErrStatus.Details.Name, Health: Health{Failures: map[string]string{}}}
	for _, cause := range refusal.ErrStatus.Details.Causes {
		switch cause.Type {
		case causeOperand:
			checked.Failures[cause.Field] = cause.Message
		case causeEtcd:
			checked.Etcd = Decode[EtcdCluster](cause.Message)
		default:
		}
	}
	return checked, nil
}
