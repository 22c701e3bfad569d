package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const api = module + "api/v1alpha1"

type schema = apiextensionsv1.JSONSchemaProps

// kinds are in the order of the page. A CRD that is not among them fails it.
var kinds = []symbol{
	{api, "PlacementPolicy"}, {api, "NodeGate"}, {api, "TaintGuard"}, {api, "Relocation"},
	{module + "internal/plugin/engine/scenario", "Scenario"},
}

func resourcesPage(p *page, code *source) {
	schemas := readSchemas(p, code.files)
	var contents []string
	for _, kind := range kinds {
		contents = append(contents, link(kind.name, kind.name))
	}
	p.paragraph("# Resources")
	p.paragraph("This page has the fields of %s.\nAfter them come the [conditions](#conditions) and the %s.",
		strings.Join(contents, ", "), link("annotations and labels", "Annotations and labels"))
	p.paragraph("Every kind has `apiVersion: tollgate.dev/v1alpha1`, and none has a namespace. The API server refuses an invalid object\n" +
		"and names the field, as `lint` does in files. A duration is written like `90s` or `1h30m`.")
	for _, kind := range kinds {
		resourceSection(p, code, code.lookup(kind), schemas[kind.name])
		delete(schemas, kind.name)
	}
	for kind := range schemas {
		p.fail("add %s to the kinds in hack/reference/resources.go", kind)
	}
	p.paragraph("## Conditions")
	constantTables(p, code, "Value", func(group string) bool { return strings.HasSuffix(group, " condition.") })
	p.paragraph("## Annotations and labels")
	constantTables(p, code, "Key", func(group string) bool { return strings.HasPrefix(group, "Keys ") })
}

func readSchemas(p *page, files fs.FS) map[string]schema {
	schemas := map[string]schema{}
	names, _ := fs.Glob(files, "deploy/chart/crds/*.yaml")
	for _, name := range names {
		var crd apiextensionsv1.CustomResourceDefinition
		text, err := fs.ReadFile(files, name)
		if err = cmp.Or(err, yaml.Unmarshal(text, &crd)); err != nil {
			p.fail("%s: %w", name, err)
			continue
		}
		schemas[crd.Spec.Names.Kind] = *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	}
	return schemas
}

// resource walks a Go type, which has the order and the names of types, beside its schema, which has defaults and bounds.
type resource struct {
	*source
	page     *page
	isStatus bool
	rows     [][]string
	// enumerations are those whose values need a table of their own.
	enumerations []*declaration
}

func resourceSection(p *page, code *source, kind *declaration, root schema) {
	p.paragraph("## %s", kind.name)
	p.paragraph("A %s", prose(kind.doc))
	for _, part := range code.fields(kind) {
		if part.typ.own == nil {
			continue
		}
		r := resource{source: code, page: p, isStatus: part.key == "status"}
		r.walk(part.typ.own, root.Properties[part.key], "")
		p.paragraph("### %s %s", kind.name, part.key)
		p.table([]string{"Field", "Type", "Default", "Description"}, r.rows)
		for _, d := range r.enumerations {
			p.paragraph("#### %s", d.name)
			p.paragraph("%s", p.describe(d.place, d.name, d.doc))
			p.valueTable("Value", code.values(d.symbol))
		}
	}
}

func (r *resource) walk(d *declaration, parent schema, prefix string) {
	for _, f := range r.fields(d) {
		s := parent.Properties[f.key]
		element, path := s, prefix+f.key
		if s.Items != nil {
			element = *s.Items.Schema
		}
		words := f.typ.words(r.name)
		if f.typ.own == nil && len(element.Enum) > 0 {
			words = "one of " + enumeration(element)
		}
		var byDefault string
		if s.Default != nil {
			byDefault = code(strings.Trim(string(s.Default.Raw), `"`))
		} else if slices.Contains(parent.Required, f.key) && !r.isStatus {
			words += ", required"
		}
		r.rows = append(r.rows, []string{code(path), words + bounds(s), byDefault, r.page.describe(f.place, f.name, f.doc)})
		if f.typ.list {
			path += "[]"
		}
		if f.typ.own != nil {
			r.walk(f.typ.own, element, path+".")
		}
	}
}

func (r *resource) name(d *declaration) string {
	values := r.values(d.symbol)
	switch {
	case d.isStruct():
		return "object"
	case !isDescribed(values):
		return "one of " + valueList(values)
	case !slices.Contains(r.enumerations, d):
		r.enumerations = append(r.enumerations, d)
	}
	return link(d.name, d.name)
}

func enumeration(s schema) string {
	var values []string
	for _, value := range s.Enum {
		if text := strings.Trim(string(value.Raw), `"`); text != "" {
			values = append(values, text)
		}
	}
	return codeList(values)
}

func bounds(s schema) string {
	switch most := cmp.Or(s.MaxItems, s.MaxProperties); {
	case s.Minimum != nil && s.Maximum != nil:
		return fmt.Sprintf(", %v to %v", *s.Minimum, *s.Maximum)
	case s.MinItems != nil && most != nil:
		return fmt.Sprintf(", %d to %d entries", *s.MinItems, *most)
	case most != nil:
		return fmt.Sprintf(", at most %d entries", *most)
	}
	return ""
}

// constantTables writes a table for each block of the API's constants whose comment is wanted.
func constantTables(p *page, code *source, title string, wanted func(group string) bool) {
	left := slices.DeleteFunc(slices.Clone(code.constants), func(c constant) bool { return c.pkg != api || !wanted(c.group) })
	for len(left) > 0 {
		size := 1
		for size < len(left) && left[size].group == left[0].group {
			size++
		}
		p.paragraph("### %s", strings.TrimSuffix(left[0].group, "."))
		p.valueTable(title, left[:size])
		left = left[size:]
	}
}
