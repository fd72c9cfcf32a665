// Package bindata embeds planeguard's YAML assets. An operator that vendors a controller finds its CRD here.
package bindata

import (
	"embed"
	"fmt"

	"sigs.k8s.io/yaml"
)

// FS contains the templates that the controllers render, under guard/ and vip/; the CRDs, under crds/; and the
// install and its monitoring, under install/.
//
//go:embed guard vip crds install
var FS embed.FS

// MustDecode returns the named asset as a T. Assets are fixed at build time, so it panics if that fails.
func MustDecode[T any](name string) *T {
	object := new(T)
	data, err := FS.ReadFile(name)
	if err == nil {
		err = yaml.UnmarshalStrict(data, object)
	}
	if err != nil {
		panic(fmt.Sprintf("embedded asset %s: %v", name, err))
	}
	return object
}
