package bindata_test

import (
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/planeguard/planeguard/bindata"
)

func ExampleMustDecode() {
	crd := bindata.MustDecode[apiextensionsv1.CustomResourceDefinition]("crds/planeguard.dev_virtualippools.yaml")
	fmt.Println(crd.Name)
	// Output: virtualippools.planeguard.dev
}
