package vip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// This file has what is special to a pool outside Config.Namespace. Its agents need the host's network, and a tenant
// whose namespace allowed that would have the nodes. So they run in Config.Namespace, where the pool cannot be the
// owner of their objects, and the controller deletes those itself.

// tenantLabel is on those objects. Its value is the pool's namespace.
const tenantLabel = "planeguard.dev/pool-namespace"

func (p *pool) agentNamespace() string { return cmp.Or(p.hostedIn, p.Namespace) }

// agentName is the value of Label on the pool's objects.
func (p *pool) agentName() string {
	if p.hostedIn == "" {
		return p.Name
	}
	return protocol.TenantAgentName(p.Namespace, p.Name)
}

// hostOf returns the pool's hostedIn. Agents that run in the pool's own namespace stay there, since moving them would
// interrupt its addresses.
func (c *reconciler) hostOf(resource *v1alpha1.VirtualIPPool) string {
	hasAgents := func(p *pool) bool {
		daemonSets := c.deps.Objects.Apps().V1().DaemonSets().Lister().DaemonSets(p.agentNamespace())
		return getOwned(p, daemonSets.Get, p.objectName()) != nil
	}
	own, hosted := &pool{VirtualIPPool: resource}, &pool{VirtualIPPool: resource, hostedIn: c.config.Namespace}
	if resource.Namespace == c.config.Namespace || hasAgents(own) && !hasAgents(hosted) {
		return ""
	}
	return c.config.Namespace
}

// observeAbandoned returns the tenants' pools that are gone, and whose objects are not.
func (c *reconciler) observeAbandoned(pools []*pool) (abandoned []*pool) {
	names := sets.New[cache.ObjectName]()
	note := func(object metav1.Object) {
		namespace := object.GetLabels()[tenantLabel]
		name, isOurs := strings.CutSuffix(object.GetLabels()[Label], protocol.TenantAgentName(namespace, ""))
		if isOurs {
			names.Insert(cache.NewObjectName(namespace, name))
		}
	}
	home, ofTenant := c.config.Namespace, kube.HasLabel(tenantLabel)
	for _, object := range kube.List(c.deps.Objects.Core().V1().ConfigMaps().Lister().ConfigMaps(home), ofTenant) {
		note(object)
	}
	for _, object := range kube.List(c.deps.Objects.Apps().V1().DaemonSets().Lister().DaemonSets(home), ofTenant) {
		note(object)
	}
	names.Delete(kube.Map(pools, func(p *pool) cache.ObjectName { return cache.MetaObjectToName(p) })...)
	for name := range names {
		gone := &v1alpha1.VirtualIPPool{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
		abandoned = append(abandoned, c.observePool(gone, home, nil))
	}
	return abandoned
}

// removeAbandoned first asks the API server, since a cache may not have a new pool yet.
func (c *reconciler) removeAbandoned(ctx context.Context, abandoned []*pool) (errs error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for _, p := range abandoned {
		isNamed := fields.OneTermEqualSelector(metav1.ObjectNameField, p.Name)
		byName := metav1.ListOptions{FieldSelector: isNamed.String()}
		live, err := c.deps.PoolClient.PlaneguardV1alpha1().VirtualIPPools(p.Namespace).List(ctx, byName)
		if err == nil && len(live.Items) == 0 {
			writers := objectWriters(c.deps.Client, p, objects{})
			slices.Reverse(writers)
			err = kube.InOrder(ctx, writers, kube.Writer.Remove)
		}
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("removing the agents of deleted pool %s: %w", p, err))
		}
	}
	return errs
}
