package kube

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Lister is what client-go's listers of one kind, in one namespace, have in common.
type Lister[T metav1.Object] interface {
	List(labels.Selector) ([]T, error)
}

// ListUnion returns the objects that match any selector in any lister, as Newest does.
func ListUnion[T metav1.Object](listers []Lister[T], selectors ...labels.Selector) ([]T, error) {
	var all []T
	for _, lister := range listers {
		for _, selector := range selectors {
			objects, err := lister.List(selector)
			if err != nil {
				return nil, err
			}
			all = append(all, objects...)
		}
	}
	return Newest(all), nil
}

// Newest returns the newest object of each name, sorted by name.
func Newest[T metav1.Object](objects []T) []T {
	byName := make(map[string]T, len(objects))
	for _, object := range objects {
		if kept, found := byName[object.GetName()]; found {
			if order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), kept.GetResourceVersion()); err != nil || order <= 0 {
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
