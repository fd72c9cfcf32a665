// Package agents keeps the objects of a guard's member agent: its DaemonSet, its rights, the two ConfigMaps through
// which it talks to the controller, and the webhook configuration through which the API servers talk to it.
//
// The guard's controller works out the [Orders], and a loop of its own ([Reconciler]) makes the objects match them.
// So a request that hangs here delays no turn, and the reverse.
package agents

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Orders are what the agent's objects depend on, apart from the guard's settings.
type Orders struct {
	// Configs has the encoded protocol.Config of each node.
	Configs map[string]string
	// Guards and Placeholders are the names of those pods.
	Guards, Placeholders []string
	// ReportKeys are those of the reports' ConfigMap that are still in use.
	ReportKeys sets.Set[string]
	// CABundle has the certificate of each of the agent's pods. There is no webhook configuration without one.
	CABundle []byte
	// Enforce is whether an API server has been seen to call an agent. Until then, as where none can, a call that fails
	// leaves the eviction to the budget.
	Enforce bool
}

// NewOrders is a pure function. check is the new protocol.Config.Check, or "" to leave that as it is.
func NewOrders(s *view.State, webhook *Webhook, check string) Orders {
	o := Orders{Configs: map[string]string{}, ReportKeys: sets.New[string](), Enforce: IsEnforced(webhook)}
	members := kube.Map(s.Members, func(m *view.Member) protocol.Member {
		return protocol.Member{
			Node: m.Name, Guard: s.Guard.PodName(m.Name), HasAgent: true, APIServer: s.APIServerAddress(m),
		}
	})
	for _, m := range s.Members {
		config := m.Agent.Config
		config.EtcdID, config.Members, config.Policy, config.Webhook = m.EtcdID, members, s.Policy, ""
		config.Check, config.Draining = cmp.Or(check, config.Check), m.IsDraining(s.Record)
		if webhook != nil {
			config.Webhook = fmt.Sprint(webhook.UID, "/", webhook.Generation)
		}
		o.Configs[m.Name] = kube.JSON(config)
		o.Guards = append(o.Guards, s.Guard.PodName(m.Name))
		o.Placeholders = append(o.Placeholders, s.Guard.PlaceholderName(m.Name))
		o.ReportKeys.Insert(m.Name, protocol.PingsKey(m.Name))
		o.Enforce = o.Enforce || m.Agent.Running && m.Agent.Report.WebhookCalled
	}
	for _, former := range s.FormerMembers {
		o.Configs[former.Name] = s.AgentConfigs[former.Name]
	}
	for _, pod := range s.AgentPods() {
		key := protocol.CertificatesKey(pod.UID)
		o.ReportKeys.Insert(key)
		if text := s.AgentReports[key]; isCertificate(text) {
			o.CABundle = append(o.CABundle, text...)
		}
	}
	return o
}

var isCertificate = kube.Memoize(func(text string) bool {
	_, err := cert.ParseCertsPEM([]byte(text))
	return err == nil
})
