// Package bindata embeds planeguard's YAML assets.
package bindata

import (
	"embed"
	"fmt"

	"sigs.k8s.io/yaml"
)

// FS holds the guard's objects under guard/, the CRDs under crds/ and the operator's install under install/.
//
//go:embed guard crds install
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
