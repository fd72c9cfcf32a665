package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/kube"
)

type webhookConfiguration = admissionregistrationv1.ValidatingWebhookConfiguration

var errUnavailable = errors.New("no API server answers")

// client is one user's. A request that the model does not serve panics, on one of the embedded nil interfaces.
type client struct {
	kubernetes.Interface
	w    *world
	user string
	// server is the one that it is connected to, for as long as that works.
	server *machine
}

// begin comes before each request. Others may act first.
func (c *client) begin(ctx context.Context) error {
	c.w.interleave(c)
	switch {
	case c == c.w.operator.client && c.w.operator.killed, !c.w.isAvailable():
		return errUnavailable
	default:
		return ctx.Err()
	}
}

// resource serves the requests that are the same for every kind.
type resource[T any, P object[T]] struct {
	*client
	store *store[T, P]
}

func serve[T any, P object[T]](c *client, s *store[T, P]) resource[T, P] { return resource[T, P]{c, s} }

func (r resource[T, P]) Get(ctx context.Context, name string, _ metav1.GetOptions) (*T, error) {
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	item, err := r.store.find(name, "", "")
	return item.DeepCopy(), err
}

var parseSelector = kube.Memoize(func(text string) labels.Selector {
	selector, err := labels.Parse(text)
	must(err)
	return selector
})

func (r resource[T, P]) list(ctx context.Context, options metav1.ListOptions, wanted func(P) bool) ([]T, error) {
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	selector := parseSelector(options.LabelSelector)
	found := make([]P, 0, 16)
	for _, item := range r.store.items {
		if (wanted == nil || wanted(item)) && selector.Matches(labels.Set(item.GetLabels())) {
			found = append(found, item)
		}
	}
	return kube.Map(found, func(item P) T { return *item }), nil
}

func (r resource[T, P]) Create(ctx context.Context, item *T, options metav1.CreateOptions) (*T, error) {
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	if name := P(item).GetName(); r.store.get(name) != nil {
		return nil, apierrors.NewAlreadyExists(r.store.resource, name)
	} else if len(options.DryRun) > 0 {
		return item, nil
	}
	return r.save("creates", P(item).DeepCopy()), nil
}

func (r resource[T, P]) Update(ctx context.Context, item *T, _ metav1.UpdateOptions) (*T, error) {
	if _, err := r.replaced(ctx, item); err != nil {
		return nil, err
	}
	next := P(P(item).DeepCopy())
	if webhook, is := any(next).(*webhookConfiguration); is {
		webhook.Generation++
	}
	return r.save("updates", next), nil
}

// replaced begins an update, and returns the stored object.
func (r resource[T, P]) replaced(ctx context.Context, item P) (P, error) {
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	return r.store.find(item.GetName(), item.GetUID(), item.GetResourceVersion())
}

func (r resource[T, P]) save(verb string, item P) *T {
	r.store.put(item)
	if r.w.tracing {
		r.w.note("%s %s %s", r.user, verb, describe(item))
	}
	return item.DeepCopy()
}

// Patch takes a merge patch only as far as it sets fields or deletes data.
func (r resource[T, P]) Patch(
	ctx context.Context, name string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string,
) (*T, error) {
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	old := r.store.get(name)
	if old == nil {
		return nil, apierrors.NewNotFound(r.store.resource, name)
	}
	next := P(old.DeepCopy())
	must(json.Unmarshal(patch, next))
	if configMap, is := any(next).(*corev1.ConfigMap); is {
		dropEmpty(configMap.Data)
	}
	if _, err := r.store.find(name, next.GetUID(), next.GetResourceVersion()); err != nil {
		return nil, err
	}
	next.SetGeneration(old.GetGeneration() + 1)
	return r.save("patches", next), nil
}

func dropEmpty(data map[string]string) {
	for key, value := range data {
		if value == "" {
			delete(data, key)
		}
	}
}

func (r resource[T, P]) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	_, err := r.toDelete(name, &options)
	if err == nil {
		r.w.note("%s deletes %s %s", r.user, r.store.resource, name)
		r.store.remove(name)
	}
	return err
}

func (r resource[T, P]) toDelete(name string, options *metav1.DeleteOptions) (P, error) {
	wanted := ptr.Deref(options.Preconditions, metav1.Preconditions{})
	return r.store.find(name, ptr.Deref(wanted.UID, ""), ptr.Deref(wanted.ResourceVersion, ""))
}

// Each typed client is a resource. The rest of its interface lies one level deeper, so that the resource's methods win.
type (
	otherNodeMethods    struct{ coreclient.NodeInterface }
	otherPodMethods     struct{ coreclient.PodInterface }
	otherAccountMethods struct {
		coreclient.ServiceAccountInterface
	}
	otherConfigMapMethods struct{ coreclient.ConfigMapInterface }
	otherBudgetMethods    struct {
		policyclient.PodDisruptionBudgetInterface
	}
	otherRoleMethods    struct{ rbacclient.RoleInterface }
	otherBindingMethods struct {
		rbacclient.RoleBindingInterface
	}
	otherClusterRoleMethods struct {
		rbacclient.ClusterRoleInterface
	}
	otherClusterBindingMethods struct {
		rbacclient.ClusterRoleBindingInterface
	}
	otherDaemonSetMethods struct{ appsclient.DaemonSetInterface }
	otherWebhookMethods   struct {
		admissionclient.ValidatingWebhookConfigurationInterface
	}

	coreGroup struct {
		coreclient.CoreV1Interface
		c *client
	}
	policyGroup struct {
		policyclient.PolicyV1Interface
		c *client
	}
	rbacGroup struct {
		rbacclient.RbacV1Interface
		c *client
	}
	appsGroup struct {
		appsclient.AppsV1Interface
		c *client
	}
	admissionGroup struct {
		admissionclient.AdmissionregistrationV1Interface
		c *client
	}
)

func (c *client) CoreV1() coreclient.CoreV1Interface       { return coreGroup{c: c} }
func (c *client) PolicyV1() policyclient.PolicyV1Interface { return policyGroup{c: c} }
func (c *client) RbacV1() rbacclient.RbacV1Interface       { return rbacGroup{c: c} }
func (c *client) AppsV1() appsclient.AppsV1Interface       { return appsGroup{c: c} }

func (c *client) AdmissionregistrationV1() admissionclient.AdmissionregistrationV1Interface {
	return admissionGroup{c: c}
}

type nodeClient struct {
	resource[corev1.Node, *corev1.Node]
	otherNodeMethods
}

func (n nodeClient) List(ctx context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	items, err := n.list(ctx, options, nil)
	return &corev1.NodeList{Items: items}, err
}

func (g coreGroup) Nodes() coreclient.NodeInterface {
	return nodeClient{resource: serve(g.c, &g.c.w.nodes)}
}

func (g coreGroup) Pods(namespace string) coreclient.PodInterface { return g.c.podsIn(namespace) }

func (c *client) podsIn(namespace string) podClient {
	return podClient{resource: serve(c, &c.w.pods), namespace: namespace}
}

func (g coreGroup) ServiceAccounts(string) coreclient.ServiceAccountInterface {
	return struct {
		resource[corev1.ServiceAccount, *corev1.ServiceAccount]
		otherAccountMethods
	}{resource: serve(g.c, &g.c.w.accounts)}
}

func (g coreGroup) ConfigMaps(string) coreclient.ConfigMapInterface {
	return struct {
		resource[corev1.ConfigMap, *corev1.ConfigMap]
		otherConfigMapMethods
	}{resource: serve(g.c, &g.c.w.configMaps)}
}

type budgetClient struct {
	resource[policyv1.PodDisruptionBudget, *policyv1.PodDisruptionBudget]
	otherBudgetMethods
}

func (g policyGroup) PodDisruptionBudgets(string) policyclient.PodDisruptionBudgetInterface {
	return budgetClient{resource: serve(g.c, &g.c.w.budgets)}
}

func (g rbacGroup) Roles(string) rbacclient.RoleInterface {
	return struct {
		resource[rbacv1.Role, *rbacv1.Role]
		otherRoleMethods
	}{resource: serve(g.c, &g.c.w.roles)}
}

func (g rbacGroup) RoleBindings(string) rbacclient.RoleBindingInterface {
	return struct {
		resource[rbacv1.RoleBinding, *rbacv1.RoleBinding]
		otherBindingMethods
	}{resource: serve(g.c, &g.c.w.bindings)}
}

func (g rbacGroup) ClusterRoles() rbacclient.ClusterRoleInterface {
	return struct {
		resource[rbacv1.ClusterRole, *rbacv1.ClusterRole]
		otherClusterRoleMethods
	}{resource: serve(g.c, &g.c.w.clusterRoles)}
}

func (g rbacGroup) ClusterRoleBindings() rbacclient.ClusterRoleBindingInterface {
	return struct {
		resource[rbacv1.ClusterRoleBinding, *rbacv1.ClusterRoleBinding]
		otherClusterBindingMethods
	}{resource: serve(g.c, &g.c.w.clusterBindings)}
}

func (g appsGroup) DaemonSets(string) appsclient.DaemonSetInterface {
	return struct {
		resource[appsv1.DaemonSet, *appsv1.DaemonSet]
		otherDaemonSetMethods
	}{resource: serve(g.c, &g.c.w.daemonSets)}
}

func (g admissionGroup) ValidatingWebhookConfigurations() admissionclient.ValidatingWebhookConfigurationInterface {
	return struct {
		resource[webhookConfiguration, *webhookConfiguration]
		otherWebhookMethods
	}{resource: serve(g.c, &g.c.w.webhooks)}
}

type object[T any] interface {
	*T
	metav1.Object
	DeepCopy() *T
}

// store has the objects of one kind, and the operator's cache of them. Names are unique across namespaces. Neither a
// stored object nor the list is ever changed, only replaced, so that an old view costs nothing to keep.
type store[T any, P object[T]] struct {
	resource schema.GroupResource
	// revision counts the writes of all kinds.
	revision *int
	items    []P // By name.

	cached []P
	// hasDeletion is an event even if the cache never had the object, since a watch shows both.
	hasDeletion bool
}

func (s *store[T, P]) init(resource string, w *world) {
	s.resource, s.revision = schema.GroupResource{Resource: resource}, &w.revision
	w.caches = append(w.caches, s.refresh)
}

func named[T any, P object[T]](items []P, name string) P {
	for _, item := range items {
		if item.GetName() == name {
			return item
		}
	}
	return nil
}

// get returns nil if there is no such object.
func (s *store[T, P]) get(name string) P { return named(s.items, name) }

// put stores an object that nobody else has.
func (s *store[T, P]) put(item P) {
	*s.revision++
	item.SetResourceVersion(strconv.Itoa(*s.revision))
	if item.GetUID() == "" {
		item.SetUID(types.UID("uid-" + item.GetResourceVersion()))
		item.SetCreationTimestamp(now())
		item.SetGeneration(1)
	}
	i, exists := slices.BinarySearchFunc(s.items, item.GetName(), func(p P, name string) int {
		return strings.Compare(p.GetName(), name)
	})
	if s.items = slices.Clone(s.items); exists {
		s.items[i] = item
	} else {
		s.items = slices.Insert(s.items, i, item)
	}
}

// edit stores a changed shallow copy. The change must not write through a pointer, slice or map.
func (s *store[T, P]) edit(item P, change func(P)) {
	changed := *item
	change(&changed)
	s.put(&changed)
}

func (s *store[T, P]) remove(name string) {
	*s.revision++
	s.hasDeletion = true
	s.items = slices.DeleteFunc(slices.Clone(s.items), func(item P) bool { return item.GetName() == name })
}

// find returns the object if it meets the preconditions, of which "" is none.
func (s *store[T, P]) find(name string, uid types.UID, version string) (P, error) {
	item := s.get(name)
	switch {
	case item == nil:
		return nil, apierrors.NewNotFound(s.resource, name)
	case uid != "" && uid != item.GetUID(), version != "" && version != item.GetResourceVersion():
		return nil, apierrors.NewConflict(s.resource, name, errChanged)
	}
	return item, nil
}

var errChanged = errors.New("the object has been modified")

// refresh brings the cache up to date, and reports whether that was a change.
func (s *store[T, P]) refresh() bool {
	hasEvents := s.hasDeletion || !slices.Equal(s.cached, s.items)
	s.cached, s.hasDeletion = s.items, false
	return hasEvents
}

// now has the API's precision.
func now() metav1.Time { return metav1.NewTime(metav1.Now().Truncate(1e9)) }

// must is for what only a fault of the model, or a request that it does not know, can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
