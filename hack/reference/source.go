package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const module = "tollgate.dev/tollgate/"

// source reads declarations with their comments, which reflection cannot see. It parses a package when it is first named.
type source struct {
	files     fs.FS
	positions *token.FileSet
	parsed    map[string]bool
	types     map[symbol]*declaration
	constants []constant
	// marshalers names the method by which a type writes itself as JSON.
	marshalers map[symbol]string
	err        error
}

// symbol is a name in the package of an import path. Go's own types have no path.
type symbol struct{ pkg, name string }

func (s symbol) String() string { return path.Base(s.pkg) + "." + s.name }

// scope is the file in which a name is written.
type scope struct {
	pkg  string
	file *ast.File
}

type declaration struct {
	symbol
	scope      scope
	expr       ast.Expr
	doc, place string
}

type constant struct {
	symbol
	typ               symbol
	value             string
	sameAs            symbol // for T(other.Constant)
	doc, group, place string
}

// field is a field of a struct as JSON has it. An embedded one has no key.
type field struct {
	name, key  string
	options    []string
	typ        shape
	doc, place string
}

// shape is a field's type, taken apart.
type shape struct {
	pointer, list, isMap bool
	element              symbol
	// own is nil if the element is not Tollgate's, or writes itself.
	own *declaration
}

func newSource(files fs.FS) *source {
	return &source{files: files, positions: token.NewFileSet(),
		parsed: map[string]bool{}, types: map[symbol]*declaration{}, marshalers: map[symbol]string{}}
}

// lookup returns nil for another module's type.
func (s *source) lookup(name symbol) *declaration {
	dir, own := strings.CutPrefix(name.pkg, module)
	if !own {
		return nil
	}
	s.parse(dir)
	if s.types[name] == nil {
		s.err = errors.Join(s.err, fmt.Errorf("%s has no type %s; correct its name in hack/reference", dir, name.name))
		s.types[name] = &declaration{symbol: name, expr: &ast.StructType{Fields: &ast.FieldList{}}}
	}
	return s.types[name]
}

func (s *source) parse(dir string) {
	if s.parsed[dir] {
		return
	}
	s.parsed[dir] = true
	names, _ := fs.Glob(s.files, dir+"/*.go")
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		text, readErr := fs.ReadFile(s.files, name)
		file, err := parser.ParseFile(s.positions, name, text, parser.ParseComments|parser.SkipObjectResolution)
		s.err = errors.Join(s.err, readErr, err)
		in := scope{module + dir, file}
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.GenDecl:
				s.declare(in, decl)
			case *ast.FuncDecl:
				if decl.Recv != nil && (decl.Name.Name == "MarshalText" || strings.HasPrefix(decl.Name.Name, "MarshalJSON")) {
					s.marshalers[in.resolve(decl.Recv.List[0].Type)] = decl.Name.Name
				}
			}
		}
	}
}

func (s *source) declare(in scope, decl *ast.GenDecl) {
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			name := symbol{in.pkg, spec.Name.Name}
			s.types[name] = &declaration{name, in, spec.Type, comment(decl.Doc, spec.Doc), s.place(spec)}
		case *ast.ValueSpec:
			if decl.Tok != token.CONST || len(spec.Values) != 1 || !spec.Names[0].IsExported() && spec.Type == nil {
				continue
			}
			c := constant{symbol: symbol{in.pkg, spec.Names[0].Name}, typ: in.resolve(spec.Type),
				doc: comment(spec.Doc, spec.Comment), group: comment(decl.Doc), place: s.place(spec)}
			if !decl.Lparen.IsValid() {
				c.doc = c.group
			}
			switch value := spec.Values[0].(type) {
			case *ast.BasicLit:
				c.value, _ = strconv.Unquote(value.Value)
			case *ast.CallExpr:
				c.typ, c.sameAs = in.resolve(value.Fun), in.resolve(value.Args[0])
			}
			s.constants = append(s.constants, c)
		}
	}
}

func (s *source) place(node ast.Node) string {
	position := s.positions.Position(node.Pos())
	return fmt.Sprintf("%s:%d", position.Filename, position.Line)
}

// comment returns the last of the comments that exist. As for controller-gen, markers and what follows "---" are not for users.
func comment(groups ...*ast.CommentGroup) (text string) {
	for _, group := range groups {
		if group != nil {
			public, _, _ := strings.Cut(group.Text(), "\n---\n")
			lines := slices.DeleteFunc(strings.Split(public, "\n"), func(line string) bool { return strings.HasPrefix(line, "+") })
			text = strings.TrimSpace(strings.Join(lines, " "))
		}
	}
	return text
}

func (in scope) resolve(expr ast.Expr) symbol {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return in.resolve(expr.X)
	case *ast.Ident:
		if _, builtIn := scalars[expr.Name]; builtIn {
			return symbol{name: expr.Name}
		}
		return symbol{in.pkg, expr.Name}
	case *ast.SelectorExpr:
		for _, imported := range in.file.Imports {
			pkg, _ := strconv.Unquote(imported.Path.Value)
			name := path.Base(pkg)
			if imported.Name != nil {
				name = imported.Name.Name
			}
			if qualifier, ok := expr.X.(*ast.Ident); ok && qualifier.Name == name {
				return symbol{pkg, expr.Sel.Name}
			}
		}
	}
	return symbol{}
}

func (s *source) shapeOf(in scope, expr ast.Expr) (typ shape) {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		typ = s.shapeOf(in, expr.X)
		typ.pointer = true
	case *ast.ArrayType:
		typ = s.shapeOf(in, expr.Elt)
		typ.list, typ.pointer = true, false
	case *ast.MapType:
		typ = s.shapeOf(in, expr.Value)
		typ.isMap, typ.pointer = true, false
	case *ast.StructType:
		typ.element.name = "object"
	default:
		typ.element = in.resolve(expr)
		if typ.own = s.lookup(typ.element); s.marshalers[typ.element] != "" {
			return s.marshalled(typ.element)
		}
		if typ.element == (symbol{module + "internal/core/schedule", "NodeSet"}) {
			// It writes itself as the names of its nodes.
			return shape{list: true, element: symbol{name: "string"}}
		}
		if typ.own != nil && !typ.own.isStruct() && !typ.own.isEnumeration() {
			return s.shapeOf(typ.own.scope, typ.own.expr)
		}
	}
	return typ
}

// writtenAs has the types with a MarshalJSON of their own, whose declarations do not show what they write.
var writtenAs = map[symbol]shape{
	{module + "internal/core/schedule", "NodeSet"}: {list: true, element: symbol{name: "string"}},
}

func (s *source) marshalled(name symbol) shape {
	if s.marshalers[name] == "MarshalText" {
		return shape{element: symbol{name: "string"}}
	}
	typ, known := writtenAs[name]
	if !known {
		s.err = errors.Join(s.err, fmt.Errorf("%s has %s; say what that writes in hack/reference's writtenAs", name, s.marshalers[name]))
	}
	return typ
}

func (d *declaration) isStruct() bool {
	_, ok := d.expr.(*ast.StructType)
	return ok
}

func (d *declaration) isEnumeration() bool { return d.scope.resolve(d.expr).name == "string" }

// fields returns what JSON writes of a struct.
func (s *source) fields(d *declaration) (fields []field) {
	body, ok := d.expr.(*ast.StructType)
	if !ok {
		return nil
	}
	for _, f := range body.Fields.List {
		var tag string
		if f.Tag != nil {
			tag = reflect.StructTag(strings.Trim(f.Tag.Value, "`")).Get("json")
		}
		key, options, _ := strings.Cut(tag, ",")
		if tag == "-" || len(f.Names) > 0 && !f.Names[0].IsExported() {
			continue
		}
		typ := s.shapeOf(d.scope, f.Type)
		name := typ.element.name
		if len(f.Names) > 0 {
			if name = f.Names[0].Name; key == "" {
				key = name
			}
		}
		fields = append(fields, field{name, key, strings.Split(options, ","), typ, comment(f.Comment, f.Doc), s.place(f)})
	}
	return fields
}

// values returns the constants of a type, from every package that has been read.
func (s *source) values(of symbol) (values []constant) {
	for _, c := range s.constants {
		if c.typ != of {
			continue
		}
		if dir, own := strings.CutPrefix(c.sameAs.pkg, module); own {
			s.parse(dir)
			if i := slices.IndexFunc(s.constants, func(other constant) bool { return other.symbol == c.sameAs }); i >= 0 {
				c.value = s.constants[i].value
			}
		}
		values = append(values, c)
	}
	// The type's own package comes first.
	own := slices.DeleteFunc(slices.Clone(values), func(c constant) bool { return c.pkg != of.pkg })
	return append(own, slices.DeleteFunc(values, func(c constant) bool { return c.pkg == of.pkg })...)
}
