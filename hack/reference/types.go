package main

import (
	"cmp"
	"slices"
)

// scalars gives Go's types their names in JSON.
var scalars = map[string]string{
	"string": "string", "bool": "boolean", "float64": "number", "object": "object",
	"int": "integer", "int32": "integer", "int64": "integer", "uint64": "integer",
}

// upstream says how Kubernetes' types are written, where that is not as an object.
var upstream = map[string]string{
	"Time": "time", "Duration": "duration", "Quantity": "quantity", "IntOrString": "integer or string", "RawExtension": "object",
	"ResourceList": "map of quantity", "UID": "string", "ResourceName": "string", "TaintEffect": "string", "PodPhase": "string",
	"ConditionStatus": "string", "NodeConditionType": "string",
}

// words names a type for a reader. Tollgate's own types are named by the caller, since each page treats them in its way.
func (typ shape) words(own func(*declaration) string) string {
	name := cmp.Or(scalars[typ.element.name], upstream[typ.element.name], "Kubernetes "+code(typ.element.name))
	if typ.own != nil {
		name = own(typ.own)
	}
	if typ.list {
		name = "list of " + name
	}
	if typ.isMap {
		name = "map of " + name
	}
	return name
}

func isDescribed(values []constant) bool {
	return slices.ContainsFunc(values, func(c constant) bool { return c.doc != "" })
}

func valueList(values []constant) string {
	var words []string
	for _, c := range values {
		words = append(words, c.value)
	}
	return codeList(words)
}

func (p *page) valueTable(title string, values []constant) {
	var rows [][]string
	for _, c := range values {
		if c.value == "" {
			p.fail("%s: cannot tell the value of %s; write it as a string", c.place, c.name)
		}
		rows = append(rows, []string{code(c.value), p.describe(c.place, c.name, c.doc)})
	}
	p.table([]string{title, "Meaning"}, rows)
}
