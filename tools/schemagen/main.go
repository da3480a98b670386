// Command schemagen prints the facts of the Kubernetes API types: src/schema/kubernetes.txt.
//
// Names, types and protobuf numbers come from reflection over the k8s.io modules that go.mod pins;
// list types, defaults and enumerations come from the markers in their source. The build never runs
// this. To move to another Kubernetes release, change go.mod and run:
//
//	go run . > ../../src/schema/kubernetes.txt
//
// tables.py, beside this file, describes the format and turns it into C.
package main

import (
	"fmt"
	"log"
	"maps"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

var groups = runtime.NewSchemeBuilder(
	admissionv1.AddToScheme, admissionregistrationv1.AddToScheme, apidiscoveryv2.AddToScheme,
	apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme, appsv1.AddToScheme,
	authenticationv1.AddToScheme, authorizationv1.AddToScheme, autoscalingv1.AddToScheme,
	autoscalingv2.AddToScheme, batchv1.AddToScheme, certificatesv1.AddToScheme,
	coordinationv1.AddToScheme, corev1.AddToScheme, discoveryv1.AddToScheme, eventsv1.AddToScheme,
	flowcontrolv1.AddToScheme, metav1.AddMetaToScheme, metricsv1beta1.AddToScheme,
	networkingv1.AddToScheme, nodev1.AddToScheme, policyv1.AddToScheme, rbacv1.AddToScheme,
	resourcev1.AddToScheme, schedulingv1.AddToScheme, storagev1.AddToScheme,
)

// Types with a JSON form of their own, which the C code knows by these names.
var leaves = map[string]string{
	"Duration": "duration", "FieldsV1": "raw", "IntOrString": "intorstring", "JSON": "raw",
	"MicroTime": "microtime", "Quantity": "quantity", "RawExtension": "raw", "Time": "time",
}

var scalars = map[reflect.Kind]string{
	reflect.Bool: "bool", reflect.Float64: "double", reflect.Int32: "int32", reflect.Int64: "int64",
	reflect.Interface: "any", reflect.String: "string",
}

// A table collects the definitions of named types, by package and then by name.
type table map[string]map[string]string

// packageName gives the prefix of a type's OpenAPI name: k8s.io/api/core/v1 is io.k8s.api.core.v1.
func packageName(t reflect.Type) string {
	return "io.k8s." + strings.ReplaceAll(strings.TrimPrefix(t.PkgPath(), "k8s.io/"), "/", ".")
}

// expression spells the type t as seen from the package of owner, defining whatever it names.
func (tb table) expression(t, owner reflect.Type) string {
	if t.PkgPath() == "" {
		return tb.underlying(t, owner)
	}
	tb.define(t)
	if t.PkgPath() == owner.PkgPath() {
		return t.Name()
	}
	return packageName(t) + "." + t.Name()
}

func (tb table) underlying(t, owner reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct:
		return tb.structure(t)
	case reflect.Pointer:
		return "*" + tb.expression(t.Elem(), owner)
	case reflect.Map:
		return "{}" + tb.expression(t.Elem(), owner)
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "bytes"
		}
		if _, isMessage := t.MethodByName("Marshal"); isMessage {
			return "<>" + tb.expression(t.Elem(), owner)
		}
		return "[]" + tb.expression(t.Elem(), owner)
	}
	if scalars[t.Kind()] == "" {
		log.Fatalf("%v in %v has no spelling", t, owner)
	}
	return scalars[t.Kind()]
}

func (tb table) define(t reflect.Type) {
	if tb[packageName(t)] == nil {
		tb[packageName(t)] = map[string]string{}
	}
	types := tb[packageName(t)]
	if _, seen := types[t.Name()]; seen {
		return
	}
	types[t.Name()] = "" // types can be recursive
	switch {
	case typeMarkers(t).has("enum"):
		types[t.Name()] = "string enum=" + strings.ReplaceAll(strings.Join(enumValues(t), ","), " ", "+")
	case leaves[t.Name()] != "":
		types[t.Name()] = leaves[t.Name()]
	default:
		types[t.Name()] = tb.underlying(t, t)
	}
}

func (tb table) structure(t reflect.Type) string {
	head := "struct"
	if strings.HasPrefix(t.Name(), "JSONSchemaPropsOr") {
		head = "union"
	}
	if typeMarkers(t).last("structType") == "atomic" {
		head += " map=atomic"
	}
	lines := []string{head}
	for i := range t.NumField() {
		if f := t.Field(i); f.IsExported() && f.Tag.Get("json") != "-" {
			lines = append(lines, " "+strings.Join(tb.field(t, f), " "))
		}
	}
	return strings.Join(lines, "\n")
}

// field gives the words of one field's line.
func (tb table) field(owner reflect.Type, f reflect.StructField) []string {
	options := strings.Split(f.Tag.Get("json"), ",")
	name, number := options[0], "0"
	if name == "" && f.Anonymous {
		name = "-"
	} else if name == "" {
		name = f.Name
	}
	if parts := strings.Split(f.Tag.Get("protobuf"), ","); len(parts) > 1 {
		number = parts[1]
	}
	words := []string{name, number, tb.expression(f.Type, owner)}
	m := fieldMarkers(owner, f.Name)
	omitEmpty := slices.Contains(options[1:], "omitempty")
	flag := func(word string, set bool) {
		if set {
			words = append(words, word)
		}
	}
	fact := func(key, value string) { flag(key+"="+value, value != "") }
	flag("always", name != "-" && !omitEmpty)
	flag("omitzero", slices.Contains(options[1:], "omitzero"))
	flag("required", name != "-" && (m.has("required") || !omitEmpty && !m.has("optional")))
	fact("list", m.last("listType"))
	fact("keys", strings.Join(m["listMapKey"], ","))
	fact("map", m.last("mapType")+m.last("structType"))
	fact("patch", f.Tag.Get("patchStrategy"))
	fact("mergekey", f.Tag.Get("patchMergeKey"))
	fact("default", defaultValue(owner, m.last("default")))
	return words
}

// kinds defines every registered kind but the lists, which all have one shape, and gives their lines.
func (tb table) kinds() []string {
	scheme := runtime.NewScheme()
	if err := groups.AddToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	lines := map[string]bool{}
	for gvk, t := range scheme.AllKnownTypes() {
		if _, isList := t.FieldByName("Items"); isList || gvk.Version == runtime.APIVersionInternal {
			continue
		}
		version := gvk.GroupVersion().String()
		if t.PkgPath() == reflect.TypeFor[metav1.Status]().PkgPath() {
			version = metav1.SchemeGroupVersion.String() // every group registers these again
		}
		tb.define(t)
		lines[fmt.Sprintf("kind %s %s %s.%s", version, gvk.Kind, packageName(t), t.Name())] = true
	}
	return slices.Sorted(maps.Keys(lines))
}

func main() {
	tb := table{}
	fmt.Println("# Generated by tools/schemagen; do not edit. tools/schemagen/tables.py describes the format.")
	fmt.Println(strings.Join(tb.kinds(), "\n"))
	for _, pkg := range slices.Sorted(maps.Keys(tb)) {
		fmt.Println("package", pkg)
		for _, name := range slices.Sorted(maps.Keys(tb[pkg])) {
			fmt.Println("type", name, tb[pkg][name])
		}
	}
}
