package agents

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Webhook is the configuration by which each API server asks the agent beside it.
type Webhook = admissionv1.ValidatingWebhookConfiguration

var webhookTemplate = bindata.MustDecode[Webhook]("guard/webhook.yaml")

// IsEnforced reports whether the configuration refuses a guard's eviction if no agent answers. It may be nil.
func IsEnforced(webhook *Webhook) bool {
	return webhook != nil && len(webhook.Webhooks) > 0 &&
		ptr.Equal(webhook.Webhooks[0].FailurePolicy, new(admissionv1.Fail))
}

func renderWebhook(guard config.Guard, caBundle []byte, isEnforced bool) *Webhook {
	configuration := webhookTemplate.DeepCopy()
	configuration.ObjectMeta = clusterWideMeta(guard)
	url := "https://" + net.JoinHostPort(config.AgentHost, strconv.Itoa(int(guard.Agent.Port))) + protocol.WebhookPath
	for i := range configuration.Webhooks {
		webhook := &configuration.Webhooks[i]
		webhook.Name += "." + configuration.Name
		webhook.ClientConfig = admissionv1.WebhookClientConfig{URL: &url, CABundle: caBundle}
	}
	evictions, deletions, others := &configuration.Webhooks[0], &configuration.Webhooks[1], &configuration.Webhooks[2]
	for _, webhook := range []*admissionv1.ValidatingWebhook{evictions, deletions} {
		webhook.NamespaceSelector = &metav1.LabelSelector{
			MatchLabels: map[string]string{corev1.LabelMetadataName: guard.Namespace},
		}
		if isEnforced {
			webhook.FailurePolicy = new(admissionv1.Fail)
		}
	}
	// An objectSelector would see the labels of the Eviction, and not those of its pod. A list of names would lack
	// that of a new member for a moment.
	isGuard := fmt.Sprintf("request.namespace == %q && request.name.startsWith(%q)", guard.Namespace, guard.PodPrefix())
	evictions.MatchConditions = []admissionv1.MatchCondition{{Name: "guards", Expression: isGuard}}
	others.MatchConditions = []admissionv1.MatchCondition{{Name: "no-guards", Expression: "!(" + isGuard + ")"}}
	deletions.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{config.NameLabel: guard.Name}}
	return configuration
}

func sameWebhook(desired, existing *Webhook) bool {
	return slices.EqualFunc(desired.Webhooks, existing.Webhooks, func(a, b admissionv1.ValidatingWebhook) bool {
		sameBundle := bytes.Equal(a.ClientConfig.CABundle, b.ClientConfig.CABundle)
		a.ClientConfig.CABundle = nil // Reflection would take it a byte at a time.
		return sameBundle && equality.Semantic.DeepDerivative(a, b)
	})
}
