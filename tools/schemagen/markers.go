package main

// What reflection cannot see: the "+key=value" markers in comments, and typed string constants.

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"log"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

type markers map[string][]string

func (m markers) has(key string) bool { return len(m[key]) > 0 }

func (m markers) last(key string) string {
	if !m.has(key) {
		return ""
	}
	return m[key][len(m[key])-1]
}

// A source is what one package's files say.
type source struct {
	markers   map[string]markers  // by "Type" and by "Type.Field"
	constants map[string]string   // quoted values, by name
	enums     map[string][]string // values, by type
}

var sources = map[string]*source{}

func sourceOf(t reflect.Type) *source {
	if s := sources[t.PkgPath()]; s != nil {
		return s
	}
	s := &source{map[string]markers{}, map[string]string{}, map[string][]string{}}
	sources[t.PkgPath()] = s
	if t.PkgPath() == "" {
		return s
	}
	pkg, err := build.Import(t.PkgPath(), ".", 0)
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range pkg.GoFiles {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, filepath.Join(pkg.Dir, name), nil, parser.ParseComments)
		if err != nil {
			log.Fatal(err)
		}
		s.read(fset, file)
	}
	return s
}

func (s *source) read(fset *token.FileSet, file *ast.File) {
	comments := ast.NewCommentMap(fset, file, file.Comments)
	for _, decl := range file.Decls {
		general, ok := decl.(*ast.GenDecl)
		if !ok {
			continue
		}
		for _, spec := range general.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				s.markers[spec.Name.Name] = parseMarkers(comments[general]...)
				s.readFields(spec)
			case *ast.ValueSpec:
				s.readConstant(spec)
			}
		}
	}
}

func (s *source) readFields(spec *ast.TypeSpec) {
	structure, ok := spec.Type.(*ast.StructType)
	if !ok {
		return
	}
	for _, field := range structure.Fields.List {
		names := field.Names
		if embedded, ok := field.Type.(*ast.SelectorExpr); ok && len(names) == 0 {
			names = []*ast.Ident{embedded.Sel}
		}
		for _, name := range names {
			s.markers[spec.Name.Name+"."+name.Name] = parseMarkers(field.Doc)
		}
	}
}

func (s *source) readConstant(spec *ast.ValueSpec) {
	if len(spec.Values) != 1 {
		return
	}
	typ, value := spec.Type, spec.Values[0]
	if conversion, ok := value.(*ast.CallExpr); ok && len(conversion.Args) == 1 {
		typ, value = conversion.Fun, conversion.Args[0]
	}
	if imported, ok := value.(*ast.SelectorExpr); ok && typ != nil {
		// Other groups borrow values only from the core one.
		if text := sourceOf(reflect.TypeFor[corev1.Pod]()).constants[imported.Sel.Name]; text != "" {
			value = &ast.BasicLit{Kind: token.STRING, Value: text}
		}
	}
	literal, ok := value.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return
	}
	s.constants[spec.Names[0].Name] = literal.Value
	if name, ok := typ.(*ast.Ident); ok {
		text, _ := strconv.Unquote(literal.Value) // the parser has checked it
		s.enums[name.Name] = append(s.enums[name.Name], text)
	}
}

func parseMarkers(groups ...*ast.CommentGroup) markers {
	m := markers{}
	for _, group := range groups {
		for line := range strings.Lines(group.Text()) {
			if marker, ok := strings.CutPrefix(strings.TrimSpace(line), "+"); ok {
				key, value, _ := strings.Cut(marker, "=")
				m[key] = append(m[key], value)
			}
		}
	}
	return m
}

func typeMarkers(t reflect.Type) markers { return sourceOf(t).markers[t.Name()] }

func fieldMarkers(t reflect.Type, field string) markers {
	return sourceOf(t).markers[t.Name()+"."+field]
}

func enumValues(t reflect.Type) []string {
	return slices.Compact(slices.Sorted(slices.Values(sourceOf(t).enums[t.Name()])))
}

// defaultValue gives the JSON of a +default marker, which is either JSON or ref(Constant).
func defaultValue(owner reflect.Type, marker string) string {
	if name, ok := strings.CutPrefix(marker, "ref("); ok {
		return sourceOf(owner).constants[strings.TrimSuffix(name, ")")]
	}
	return marker
}
