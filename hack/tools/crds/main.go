// Command crds works on CRD files. It adds the validation in rules.go to them ("add-rules"), prints them as the API
// reference ("reference"), or prints one line for each field ("schema").
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

// field is a node of a schema. An array's items and a map's values are nodes of their own.
type field struct {
	schema
	path     string
	required bool
}

func main() {
	if len(os.Args) < 3 || !slices.Contains([]string{"add-rules", "reference", "schema"}, os.Args[1]) {
		log.Fatal("usage: crds add-rules|reference|schema FILE...")
	}
	write := writeSchema
	if os.Args[1] == "reference" {
		fmt.Print("# API reference\n\n")
		fmt.Print("`make generate` writes this page from the CRDs. `kubectl explain` shows the same text.\n")
		write = writeReference
	}
	for _, file := range os.Args[2:] {
		var crd apiextensionsv1.CustomResourceDefinition
		data, err := os.ReadFile(file)
		if err := cmp.Or(err, yaml.Unmarshal(data, &crd)); err != nil {
			log.Fatal(err)
		}
		if os.Args[1] == "add-rules" {
			if err := addRules(file, crd); err != nil {
				log.Fatal(err)
			}
			continue
		}
		for _, version := range crd.Spec.Versions {
			write(crd.Spec, version.Name, flatten(field{schema: *version.Schema.OpenAPIV3Schema}))
		}
	}
}

func flatten(f field) []field {
	fields := []field{f}
	for _, name := range slices.Sorted(maps.Keys(f.Properties)) {
		child := field{f.Properties[name], f.path + "." + name, slices.Contains(f.Required, name)}
		fields = append(fields, flatten(child)...)
	}
	if f.Items != nil {
		fields = append(fields, flatten(field{schema: *f.Items.Schema, path: f.path + "[]"})...)
	}
	if f.AdditionalProperties != nil && f.AdditionalProperties.Schema != nil {
		fields = append(fields, flatten(field{schema: *f.AdditionalProperties.Schema, path: f.path + "{}"})...)
	}
	return fields
}

// writeSchema keeps a parent's list of required fields on its line, so that a new required field changes an old line.
func writeSchema(crd apiextensionsv1.CustomResourceDefinitionSpec, version string, fields []field) {
	fmt.Println(crd.Names.Kind, version, "names", crd.Scope, crd.Group, crd.Names.Plural, crd.Names.ShortNames)
	for _, f := range fields {
		f.Description, f.Properties, f.Items, f.AdditionalProperties = "", nil, nil, nil
		constraints, err := json.Marshal(f.schema)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(crd.Names.Kind, version, cmp.Or(f.path, "."), string(constraints))
	}
}

// describedElsewhere maps a subtree that repeats a well-known type to a pointer at it.
var describedElsewhere = map[string]string{
	".spec.virtualIPPools[].spec": "As a [VirtualIPPool](#virtualippool)'s `spec`.",
	".status.serving":             "It has the fields of `spec`.",
	".status.conditions":          "",
	".spec.tolerations":           "As in a pod.",
}

func writeReference(crd apiextensionsv1.CustomResourceDefinitionSpec, version string, fields []field) {
	fmt.Printf("\n## %s\n\n`%s/%s`, scope %s. %s\n\n| Field | Type | Limits | Description |\n|---|---|---|---|\n",
		crd.Names.Kind, crd.Group, version, crd.Scope, inline(fields[0].Description))
	skipped := "none"
	for _, f := range fields {
		inside := strings.HasPrefix(f.path, skipped+".") || strings.HasPrefix(f.path, skipped+"[]")
		element := strings.HasSuffix(f.path, "[]") || strings.HasSuffix(f.path, "{}")
		if inside || element || !strings.HasPrefix(f.path, ".s") {
			continue
		}
		pointer, elsewhere := describedElsewhere[f.path]
		if elsewhere {
			skipped = f.path
		}
		limits := inline(strings.Join(limitsOf(f), "; "))
		description := inline(f.Description + " " + pointer)
		fmt.Printf("| `%s` | %s | %s | %s |\n", f.path[1:], typeOf(f.schema), limits, description)
	}
}

func typeOf(s schema) string {
	switch {
	case s.XIntOrString:
		return "integer or string"
	case s.Items != nil:
		return "list of " + typeOf(*s.Items.Schema)
	case s.AdditionalProperties != nil:
		return "map"
	}
	return s.Type
}

func limitsOf(f field) (limits []string) {
	if f.required {
		limits = append(limits, "required")
	}
	if f.Default != nil {
		limits = append(limits, "default `"+string(f.Default.Raw)+"`")
	}
	var choices []string
	for _, choice := range f.Enum {
		choices = append(choices, string(choice.Raw))
	}
	if len(choices) > 0 {
		limits = append(limits, "one of "+strings.Join(choices, ", "))
	}
	limits = slices.Concat(limits, bound("from %.0f", f.Minimum), bound("up to %.0f", f.Maximum),
		bound("at most %d items", f.MaxItems), bound("at most %d characters", f.MaxLength))
	for _, rule := range f.XValidations {
		limits = append(limits, rule.Message)
	}
	return limits
}

func bound[T int64 | float64](format string, value *T) []string {
	if value == nil {
		return nil
	}
	return []string{fmt.Sprintf(format, *value)}
}

var escaper = strings.NewReplacer("|", `\|`, "<", "&lt;")

func inline(text string) string { return escaper.Replace(strings.Join(strings.Fields(text), " ")) }
