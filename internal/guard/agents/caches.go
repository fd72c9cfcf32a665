package agents

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Objects are what the member agent consists of. One that does not exist is nil.
type Objects struct {
	Config, Reports *corev1.ConfigMap
	Account         *corev1.ServiceAccount
	Role            *rbacv1.Role
	Binding         *rbacv1.RoleBinding
	ClusterRole     *rbacv1.ClusterRole
	ClusterBinding  *rbacv1.ClusterRoleBinding
	DaemonSet       *appsv1.DaemonSet
	Webhook         *Webhook
}

// AddTo returns the Snapshot with what the rule needs of these.
func (o Objects) AddTo(s view.Snapshot) view.Snapshot {
	s.AgentConfigs, s.AgentReports, s.WebhookEnforced = dataOf(o.Config), dataOf(o.Reports), IsEnforced(o.Webhook)
	return s
}

func dataOf(configMap *corev1.ConfigMap) map[string]string {
	if configMap == nil {
		return nil
	}
	return configMap.Data
}

// Caches has the agent's objects.
type Caches struct {
	// Read makes no request.
	Read func() Objects
	// Triggers has every change of them, and Inputs only those that the rule can depend on.
	Triggers, Inputs controller.Triggers
}

// NewCaches takes its informers from the factory.
func NewCaches(guard config.Guard, from informers.SharedInformerFactory) Caches {
	configMaps, accounts := from.Core().V1().ConfigMaps(), from.Core().V1().ServiceAccounts()
	roles, bindings := from.Rbac().V1().Roles(), from.Rbac().V1().RoleBindings()
	clusterRoles, clusterBindings := from.Rbac().V1().ClusterRoles(), from.Rbac().V1().ClusterRoleBindings()
	daemonSets := from.Apps().V1().DaemonSets()
	webhooks := from.Admissionregistration().V1().ValidatingWebhookConfigurations()
	on := func(informers ...cache.SharedIndexInformer) controller.Triggers {
		return kube.Map(informers, func(informer cache.SharedIndexInformer) controller.Trigger {
			return controller.Trigger{Informer: informer, Concerns: guard.OwnsAsAgent}
		})
	}
	namespace, name := guard.Namespace, guard.AgentName()
	return Caches{
		Inputs: on(configMaps.Informer(), webhooks.Informer()),
		Triggers: on(configMaps.Informer(), webhooks.Informer(), accounts.Informer(), roles.Informer(),
			bindings.Informer(), clusterRoles.Informer(), clusterBindings.Informer(), daemonSets.Informer()),
		Read: func() Objects {
			return Objects{
				Config:         cached(guard, configMaps.Lister().ConfigMaps(namespace).Get, name),
				Reports:        cached(guard, configMaps.Lister().ConfigMaps(namespace).Get, guard.ReportsName()),
				Account:        cached(guard, accounts.Lister().ServiceAccounts(namespace).Get, name),
				Role:           cached(guard, roles.Lister().Roles(namespace).Get, name),
				Binding:        cached(guard, bindings.Lister().RoleBindings(namespace).Get, name),
				ClusterRole:    cached(guard, clusterRoles.Lister().Get, guard.WebhookName()),
				ClusterBinding: cached(guard, clusterBindings.Lister().Get, guard.WebhookName()),
				DaemonSet:      cached(guard, daemonSets.Lister().DaemonSets(namespace).Get, name),
				Webhook:        cached(guard, webhooks.Lister().Get, guard.WebhookName()),
			}
		},
	}
}

// cached returns nil if the object is absent, or someone else's.
func cached[T metav1.Object](guard config.Guard, get func(string) (T, error), name string) (own T) {
	if object, err := get(name); err == nil && guard.OwnsAsAgent(object) {
		return object
	}
	return own
}
