package main

import (
	"fmt"
	"go/types"
	"strings"

	"golang.org/x/tools/go/packages"
)

// name is an exported name of a public package, or a field or method of one.
type name struct {
	pkg *types.Package
	// owner is the type that has the field or method, and "" for any other name.
	owner, ident string
	// declaration has what a caller's code depends on.
	declaration string
}

func (n name) String() string {
	path := strings.TrimPrefix(n.pkg.Path(), module)
	return fmt.Sprintf("go %s %s %s", path, strings.TrimPrefix(n.owner+"."+n.ident, "."), n.declaration)
}

func exportedNames(loaded []*packages.Package) (names []name) {
	for _, pkg := range loaded {
		if strings.Contains(pkg.PkgPath, "/internal/") {
			continue
		}
		scope := pkg.Types.Scope()
		for _, ident := range scope.Names() {
			object := scope.Lookup(ident)
			if !object.Exported() {
				continue
			}
			names = append(names, name{pkg.Types, "", ident, declaration(object)})
			if _, isType := object.(*types.TypeName); isType {
				for _, member := range members(object.Type()) {
					names = append(names, name{pkg.Types, ident, member.Name(), declaration(member)})
				}
			}
		}
	}
	return names
}

// members returns the exported fields and methods, with those of embedded types.
func members(t types.Type) (found []types.Object) {
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if method.Obj().Exported() {
			found = append(found, method.Obj())
		}
	}
	if fields, ok := t.Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			if field.Exported() {
				found = append(found, field)
			}
			if field.Embedded() {
				found = append(found, members(field.Type())...)
			}
		}
	}
	return found
}

func declaration(object types.Object) string {
	switch object := object.(type) {
	case *types.Const:
		return "const " + object.Val().ExactString()
	case *types.TypeName:
		switch u := object.Type().Underlying().(type) {
		case *types.Struct:
			return "struct" // Each field has its own line, so that one can be added.
		case *types.Interface:
			// One more method would break every implementation, so all are on this line.
			var methods []string
			for method := range u.Methods() {
				methods = append(methods, method.Name()+" "+typeString(method.Type()))
			}
			return "interface{" + strings.Join(methods, "; ") + "}"
		default:
			return "type " + typeString(u)
		}
	}
	return typeString(object.Type())
}

// typeString leaves out what may change freely: the names of parameters, and which of our packages defines a type.
func typeString(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, func(pkg *types.Package) string {
		if isOurs(pkg) {
			return ""
		}
		return pkg.Path()
	})
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for variable := range tuple.Variables() {
		variables = append(variables, types.NewParam(0, nil, "", variable.Type()))
	}
	return types.NewTuple(variables...)
}

func isOurs(pkg *types.Package) bool { return pkg != nil && strings.HasPrefix(pkg.Path(), module) }
