package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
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
func ListUnion[T metav1.Object](listers []Lister[T], selectors ...labels.Selector) []T {
	var all []T
	for _, lister := range listers {
		for _, selector := range selectors {
			all = append(all, List(lister, selector)...)
		}
	}
	return Newest(all)
}

// Newest returns the newest object of each name, sorted by name.
func Newest[T metav1.Object](objects []T) []T {
	byName := make(map[string]T, len(objects))
	for _, object := range objects {
		if kept, found := byName[object.GetName()]; found {
			order, _ := resourceversion.CompareResourceVersion(object.GetResourceVersion(), kept.GetResourceVersion())
			if order <= 0 { // That includes versions that cannot be compared.
				continue
			}
		}
		byName[object.GetName()] = object
	}
	result := make([]T, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		result = append(result, byName[name])
	}
	return result
}

// NewInformers returns a factory whose caches have only the objects that match the selector, less their unused fields.
// An empty namespace means all.
func NewInformers(client kubernetes.Interface, namespace, selector string) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithNamespace(namespace), informers.WithTransform(DropUnusedFields),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = selector }))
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
