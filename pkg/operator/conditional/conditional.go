// Package conditional tells a controller whether its objects should exist.
//
// "Do not create" is not "delete". A controller asks two questions, and removes its objects only on a clear
// yes to the second, so an unsynced cache or an upgrade in progress cannot take protection away.
package conditional

import (
	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"

	"github.com/planeguard/planeguard/internal/controller"
)

// Func answers one of a controller's two questions. It runs on every sync, so it should read only caches.
type Func = func() (bool, error)

// Pair decides whether a controller's objects should exist. The zero Pair always says that they should.
type Pair struct {
	// Create says that the objects should exist. Nil means "unless Delete says otherwise".
	Create Func
	// Delete says that the objects should be removed. Nil means never.
	Delete Func
	// Informers wake the controller when an answer may have changed. It does not wait for them to sync.
	Informers []factory.Informer
}

// Decision is the joint answer of a Pair.
type Decision int

const (
	// Leave means that nothing is created, changed or removed.
	Leave Decision = iota
	// Create means that the objects are created and kept up to date.
	Create
	// Delete means that the objects are removed.
	Delete
)

// Decide asks both questions. If either fails or both say yes, it returns Leave and an error.
func (p Pair) Decide() (Decision, error) {
	state, err := controller.Conditionals(p).State()
	switch state {
	case operatorv1.Managed:
		return Create, nil
	case operatorv1.Removed:
		return Delete, nil
	default:
		return Leave, err
	}
}

// FromLibraryGo adapts the conditional of library-go's guard. As there, a decided "do not create" deletes.
// Answer "create" throughout an upgrade: that is when the objects are needed, and undecided maintains nothing.
func FromLibraryGo(shouldCreate func() (create, decided bool, err error), informers ...factory.Informer) Pair {
	return fromDecision(func() (Decision, error) {
		create, decided, err := shouldCreate()
		switch {
		case err != nil || !decided:
			return Leave, err
		case create:
			return Create, nil
		}
		return Delete, nil
	}, informers...)
}

func fromDecision(decide func() (Decision, error), informers ...factory.Informer) Pair {
	is := func(wanted Decision) Func {
		return func() (bool, error) {
			decision, err := decide()
			return err == nil && decision == wanted, err
		}
	}
	return Pair{Create: is(Create), Delete: is(Delete), Informers: informers}
}
