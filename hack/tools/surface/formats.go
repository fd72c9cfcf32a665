package main

import (
	"cmp"
	"fmt"
	"go/constant"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// formats are the JSON and YAML that outlive the process that wrote them, each with its Go type. The baseline has only
// the format's name, so a type may be renamed or moved.
var formats = map[string]struct{ pkg, name string }{
	"locks":           {"internal/guard/turn", "Record"},
	"guard-probes":    {"internal/guard/view", "Target"},
	"member-config":   {"internal/member/protocol", "Config"},
	"member-report":   {"internal/member/protocol", "Report"},
	"member-pings":    {"internal/member/protocol", "Pings"},
	"reboot-progress": {"internal/member/protocol", "RebootProgress"},
	"rolls":           {"internal/roll", "Roll"},
	"vip-config":      {"internal/vip/protocol", "Config"},
	"vip-report":      {"internal/vip/protocol", "Report"},
	"vip-services":    {"internal/vip/protocol", "Services"},
	"node-deletions":  {"pkg/operator/nodelifecycle", "deletion"},
	"cloud-config":    {"pkg/cloudprovider/hostpod", "configFile"},
	"status-output":   {"internal/cli/status", "Report"},
}

// storedLines has the fields of each format, and the keys of our labels, annotations and finalizers.
func storedLines(loaded []*packages.Package) (lines []string, _ error) {
	scopes := map[string]*types.Scope{}
	for _, pkg := range loaded {
		scopes[strings.TrimPrefix(pkg.PkgPath, module)] = pkg.Types.Scope()
		for _, c := range stringConstants(pkg.Types) {
			if key := constant.StringVal(c.Val()); strings.HasPrefix(key, "planeguard.dev/") {
				lines = append(lines, "key "+key)
			}
		}
	}
	for format, goType := range formats {
		scope := scopes[goType.pkg]
		if scope == nil || scope.Lookup(goType.name) == nil {
			return nil, fmt.Errorf("%s has no type %s; say in hack/tools/surface/formats.go where the format %q is now",
				goType.pkg, goType.name, format)
		}
		lines = append(lines, shape("format "+format+" ", scope.Lookup(goType.name).Type())...)
	}
	return lines, nil
}

// shape has a line for each value in the type's JSON, and one for each constant that such a value can be.
// outer are the types that contain it, at which a type that refers to itself ends.
func shape(path string, t types.Type, outer ...types.Type) (lines []string) {
	if slices.Contains(outer, t) {
		return []string{path + " again"}
	}
	outer = append(slices.Clip(outer), t)
	for _, method := range []string{"MarshalJSON", "MarshalText"} {
		if encoder, _, _ := types.LookupFieldOrMethod(t, true, nil, method); encoder != nil {
			return []string{path + " " + strings.TrimPrefix(typeString(t), "*")}
		}
	}
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		return shape(path, u.Elem(), outer...)
	case *types.Slice:
		return shape(path+"[]", u.Elem(), outer...)
	case *types.Map:
		return shape(path+"{}", u.Elem(), outer...)
	case *types.Struct:
		for i := range u.NumFields() {
			field := u.Field(i)
			key, _, _ := strings.Cut(reflect.StructTag(u.Tag(i)).Get("json"), ",")
			if field.Embedded() && key == "" {
				lines = append(lines, shape(path, field.Type(), outer...)...)
			} else if field.Exported() && key != "-" {
				lines = append(lines, shape(path+"."+cmp.Or(key, field.Name()), field.Type(), outer...)...)
			}
		}
		return lines
	}
	if named, ok := types.Unalias(t).(*types.Named); ok && isOurs(named.Obj().Pkg()) {
		for _, c := range stringConstants(named.Obj().Pkg()) {
			if types.Identical(c.Type(), t) {
				lines = append(lines, path+" = "+c.Val().ExactString())
			}
		}
	}
	return append(lines, path+" "+t.Underlying().String())
}

func stringConstants(pkg *types.Package) (constants []*types.Const) {
	for _, name := range pkg.Scope().Names() {
		if c, ok := pkg.Scope().Lookup(name).(*types.Const); ok && c.Val().Kind() == constant.String {
			constants = append(constants, c)
		}
	}
	return constants
}
