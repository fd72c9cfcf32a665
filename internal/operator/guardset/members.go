package guardset

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// singleNode is the single-node check of a cluster without OpenShift's API. A cluster that has lost members
// is not a single-node one.
func singleNode(config guard.Config, deps guard.Dependencies) (bool, error) {
	var listers []kube.Lister[*corev1.Node]
	for _, nodes := range deps.Nodes {
		listers = append(listers, nodes.Lister())
	}
	nodes, err := kube.ListUnion(listers, labels.Everything())
	if err != nil || len(nodes) != 1 {
		return false, err
	}
	if config.ExpectedMembers > 0 {
		return config.ExpectedMembers == 1, nil
	}
	return max(remembered(deps.Budgets.Lister(), config.Name), remembered(deps.ServiceAccounts.Lister(), config.Name)) <= 1, nil
}

// remembered returns the member count that a guard has left on its objects, or zero.
func remembered[T metav1.Object](lister kube.Lister[T], name string) (count int32) {
	for _, object := range objectsOf(lister, name) {
		count = max(count, kube.RememberedMembers(object))
	}
	return count
}

func objectsOf[T metav1.Object](lister kube.Lister[T], name string) []T {
	objects, _ := lister.List(labels.Set{guard.NameLabel: name}.AsSelector()) // A cache cannot fail to list.
	return objects
}
