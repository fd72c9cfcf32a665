package uninstall

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/kube"
)

// keepSpecs clears the status of each object, which would go on saying that all is protected and served. It also
// takes off the finalizer that nobody would be left to.
func (d deleter) keepSpecs(ctx context.Context, s step) error {
	objects, err := d.list(ctx, s)
	if err != nil {
		return err
	}
	for _, object := range objects {
		client := d.cluster.Metadata.Resource(s.resource).Namespace(object.Namespace)
		const noStatus = `{"status": null}`
		cleared, err := client.Patch(ctx, object.Name, types.MergePatchType, []byte(noStatus), metav1.PatchOptions{},
			"status")
		if err == nil {
			err = removeFinalizer(ctx, client, cleared)
		}
		name := cache.MetaObjectToName(&object)
		if kube.IgnoreNotFound(err, object.Name) != nil {
			return fmt.Errorf("clearing the status of %s %s: %w", s.resource.Resource, name, err)
		}
		fmt.Fprintf(d.out, "Keeping %s %s\n", s.resource.Resource, name)
	}
	return nil
}
