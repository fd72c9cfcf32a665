package v1alpha1_test

import (
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func ExampleAddToScheme() {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	object, err := runtime.Decode(serializer.NewCodecFactory(scheme).UniversalDeserializer(), []byte(`
apiVersion: planeguard.dev/v1alpha1
kind: PlaneGuard
spec:
  guards: [{name: control-plane, preset: Kubeadm}]`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(object.(*v1alpha1.PlaneGuard).Spec.Guards[0].Preset)
	// Output: Kubeadm
}
