package kube

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
)

// Lister is what client-go's listers of one kind, in one namespace, have in common.
type Lister[T metav1.Object] interface {
	List(labels.Selector) ([]T, error)
}

// List returns the objects that match the selector. A cache cannot fail to list.
func List[T metav1.Object](lister Lister[T], selector labels.Selector) []T {
	objects, _ := lister.List(selector)
	return objects
}

// ListUnion returns the objects that match any selector in any lister, as Newest does. A label selector cannot say
// "or", so a set such as "nodes with either role label" takes one watch for each selector.
func ListUnion[T metav1.Object](listers []Lister[T], selectors ...labels.Selector) (all []T) {
	for _, lister := range listers {
		for _, selector := range selectors {
			all = append(all, List(lister, selector)...)
		}
	}
	return Newest(all)
}

// MatchesAny reports whether any of the selectors selects the object.
func MatchesAny(selectors []labels.Selector, object metav1.Object) bool {
	set := labels.Set(object.GetLabels())
	return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(set) })
}

// HasLabel selects the objects that have the label, whatever its value.
func HasLabel(key string) labels.Selector {
	selector, err := labels.Parse(key)
	utilruntime.Must(err) // The keys are constants.
	return selector
}

// Newest returns the newest object of each name, sorted by name. Of versions that cannot be compared, the first wins.
func Newest[T metav1.Object](objects []T) []T {
	sorted := slices.SortedStableFunc(slices.Values(objects), func(a, b T) int {
		newerFirst, _ := resourceversion.CompareResourceVersion(b.GetResourceVersion(), a.GetResourceVersion())
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), newerFirst)
	})
	return slices.CompactFunc(sorted, func(a, b T) bool { return a.GetName() == b.GetName() })
}

// NewInformers returns a factory whose caches have only the objects that match the selector, less their unused fields.
// An empty namespace means all.
func NewInformers(c kubernetes.Interface, namespace string, selector labels.Selector) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(c, 0,
		informers.WithNamespace(namespace), informers.WithTransform(DropUnusedFields),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = selector.String() }))
}

// DropUnusedFields is an informer's transform. It drops the largest fields that no controller reads.
func DropUnusedFields(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	if node, ok := item.(*corev1.Node); ok {
		node.Status.Images = nil
	}
	return item, nil
}
