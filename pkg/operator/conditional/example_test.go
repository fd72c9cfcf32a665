package conditional_test

import (
	"fmt"

	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

func ExamplePair() {
	no := func() (bool, error) { return false, nil }
	decision, err := conditional.Pair{Create: no, Delete: no}.Decide()
	fmt.Println(decision == conditional.Leave, err)
	// Output: true <nil>
}

func ExampleFromLibraryGo() {
	singleNode := func() (create, decided bool, err error) { return false, true, nil }
	decision, err := conditional.FromLibraryGo(singleNode).Decide()
	fmt.Println(decision == conditional.Delete, err)
	// Output: true <nil>
}
