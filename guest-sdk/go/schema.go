package plane

// Describes an input as far as flags need. encoding/json checks whatever lies deeper.

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
)

type object = map[string]any

func inputSchema(input reflect.Type) object {
	if input.Kind() != reflect.Struct {
		return valueSchema(input)
	}
	properties, required := object{}, []string{}
	defaults := reflect.New(input).Elem()
	setDefaults(defaults)
	for _, field := range reflect.VisibleFields(input) {
		tagged, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || field.Anonymous || tagged == "-" {
			continue
		}
		name, schema := cmp.Or(tagged, field.Name), valueSchema(field.Type)
		if doc, ok := field.Tag.Lookup("doc"); ok {
			schema["description"] = doc
		}
		if _, ok := field.Tag.Lookup("default"); ok {
			schema["default"] = defaults.FieldByIndex(field.Index).Interface()
		} else if field.Type.Kind() != reflect.Pointer && !strings.Contains(options, "omit") {
			required = append(required, name)
		}
		properties[name] = schema
	}
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func valueSchema(value reflect.Type) object {
	zero := reflect.Zero(value)
	switch kind := value.Kind(); {
	case reflect.PointerTo(value).NumMethod() > 0:
		// It may have a JSON form of its own.
		return object{}
	case kind == reflect.String:
		return object{"type": "string"}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt() || zero.CanUint():
		return object{"type": "integer"}
	case zero.CanFloat():
		return object{"type": "number"}
	case kind == reflect.Slice && value.Elem().Kind() != reflect.Uint8:
		return object{"type": []string{"array", "null"}, "items": valueSchema(value.Elem())}
	}
	return object{}
}

// A default is a string's own text, and JSON for any other type.
func setDefaults(input reflect.Value) {
	if input.Kind() != reflect.Struct {
		return
	}
	for _, field := range reflect.VisibleFields(input.Type()) {
		text, ok := field.Tag.Lookup("default")
		if !ok {
			continue
		}
		if value := input.FieldByIndex(field.Index); value.Kind() == reflect.String {
			value.SetString(text)
		} else if err := json.Unmarshal([]byte(text), value.Addr().Interface()); err != nil {
			panic("the default of " + field.Name + " is wrong: " + err.Error())
		}
	}
}
