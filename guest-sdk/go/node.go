// Package plane makes Go functions plane's nodes. docs/other-languages.md is the manual.
package plane

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"runtime/debug"
	"slices"
)

// Name is the plugin's name.
var Name = "plugin"

// A FailureKind is one of those that wit/node.wit explains.
type FailureKind uint8

const (
	Error FailureKind = iota
	Panic
	Invalid
	Refused
	Limit
	Timeout
	Cancelled
	Rejected
	Diverged
)

// A Failure is an error from the host or a child. A node that returns it passes it on whole.
type Failure struct {
	Kind                 FailureKind
	Message, Hint, Trace string
	// JSON, or empty.
	Data string
}

func (failure *Failure) Error() string { return failure.Message }

type nodeType struct {
	name, description string
	input             reflect.Type
	run               func(input []byte) (any, error)
}

var nodes []nodeType

// Node adds a node type. Call it from init. The input is a struct, whose fields may have the tags
// json, doc and default. A field with no default is required, unless it is a pointer.
func Node[Input, Output any](name, description string, body func(Input) (Output, error)) {
	run := func(text []byte) (any, error) {
		var input Input
		setDefaults(reflect.ValueOf(&input).Elem())
		if err := json.Unmarshal(text, &input); err != nil {
			return nil, &Failure{Kind: Invalid, Message: "the input does not fit its type: " + err.Error()}
		}
		return body(input)
	}
	nodes = append(nodes, nodeType{name, description, reflect.TypeFor[Input](), run})
}

func describe() string {
	described := []object{}
	for _, node := range nodes {
		described = append(described, object{"name": node.name, "description": node.description, "input": inputSchema(node.input)})
	}
	plugin := object{"name": Name, "nodes": described}
	if len(nodes) > 0 {
		plugin["entry"] = nodes[0].name
	}
	text, err := json.Marshal(plugin)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func run(name, input string) (result string, failure *Failure) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = &Failure{Kind: Panic, Message: fmt.Sprint(cause), Trace: string(debug.Stack())}
		}
	}()
	node := nodes[slices.IndexFunc(nodes, func(node nodeType) bool { return node.name == name })]
	output, err := node.run([]byte(input))
	var text []byte
	if err == nil {
		text, err = json.Marshal(output)
	}
	if err == nil {
		return string(text), nil
	}
	if !errors.As(err, &failure) {
		failure = &Failure{}
	}
	if errors.Is(err, fs.ErrPermission) {
		failure.Kind = Refused
	}
	failure.Message = err.Error()
	return "", failure
}
