package guard

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller"
)

// observeAgent returns a function that gives the agent's objects, or nil until their caches have synced. The guard
// never waits for those caches, which stay empty if the controller lacks AgentRules.
func observeAgent(
	config Config, from informers.SharedInformerFactory,
) (func() (_ *agentObjects, seesWebhook bool), controller.Triggers) {
	configMaps, accounts := from.Core().V1().ConfigMaps(), from.Core().V1().ServiceAccounts()
	roles, bindings := from.Rbac().V1().Roles(), from.Rbac().V1().RoleBindings()
	daemonSets := from.Apps().V1().DaemonSets()
	all := []cache.SharedIndexInformer{
		configMaps.Informer(), accounts.Informer(), roles.Informer(), bindings.Informer(), daemonSets.Informer(),
	}
	webhooks := from.Admissionregistration().V1().ValidatingWebhookConfigurations()
	var triggers controller.Triggers
	for _, informer := range append(slices.Clip(all), webhooks.Informer()) {
		trigger := controller.Trigger{Informer: informer, Concerns: config.ownsAsAgent, Optional: true}
		triggers = append(triggers, trigger)
	}
	return func() (*agentObjects, bool) {
		seesWebhook := webhooks.Informer().HasSynced()
		if slices.ContainsFunc(all, func(informer cache.SharedIndexInformer) bool { return !informer.HasSynced() }) {
			return nil, seesWebhook
		}
		namespace, name := config.Namespace, config.agentName()
		return &agentObjects{
			config:    cachedAgentObject(config, configMaps.Lister().ConfigMaps(namespace).Get, name),
			reports:   cachedAgentObject(config, configMaps.Lister().ConfigMaps(namespace).Get, config.reportsName()),
			account:   cachedAgentObject(config, accounts.Lister().ServiceAccounts(namespace).Get, name),
			role:      cachedAgentObject(config, roles.Lister().Roles(namespace).Get, name),
			binding:   cachedAgentObject(config, bindings.Lister().RoleBindings(namespace).Get, name),
			daemonSet: cachedAgentObject(config, daemonSets.Lister().DaemonSets(namespace).Get, name),
			webhook:   cachedAgentObject(config, webhooks.Lister().Get, config.webhookName()),
		}, seesWebhook
	}, triggers
}

// cachedAgentObject returns nil if the object is absent, or someone else's.
func cachedAgentObject[T metav1.Object](config Config, get func(string) (T, error), name string) (own T) {
	if object, err := get(name); err == nil && config.ownsAsAgent(object) {
		return object
	}
	return own
}
