//go:build wasip1

package plane

import (
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"unsafe"
)

// A Child has been started, and its result is a T.
type Child[T any] struct{ id uint32 }

// Call runs a node as a child and waits for its result. The node is a name in this plugin, or
// "plugin/name".
func Call[T any](node string, input any) (result T, err error) {
	child, err := Spawn[T](node, input)
	if err != nil {
		return result, err
	}
	return child.Wait()
}

// Spawn starts a child and goes on. Children run in parallel; goroutines do not.
func Spawn[T any](node string, input any) (Child[T], error) {
	text, err := json.Marshal(input)
	if err != nil {
		return Child[T]{}, err
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	start := step{nodeType: lend(&pins, node), input: lend(&pins, string(text))}
	id, err := invoke[uint32](func(result unsafe.Pointer) { hostSpawn(unsafe.Pointer(&start), result) })
	return Child[T]{id}, err
}

// Wait gives the child's result.
func (child Child[T]) Wait() (result T, err error) {
	members, err := invoke[span](func(result unsafe.Pointer) { hostJoin(unsafe.Pointer(&child.id), 1, 1, result) })
	if err != nil {
		return result, err
	}
	return decode[T](items[ended](members)[0].outcome.get())
}

// Ask gives a person's answer.
func Ask(prompt string) (string, error) {
	return decode[string](invoke[span](func(result unsafe.Pointer) { hostAsk(prompt, false, "", false, 0, result) }))
}

// Approve asks a person to approve an action with exactly these parameters, and gives their name.
func Approve(action string, params any) (string, error) {
	text, err := json.Marshal(params)
	if err != nil {
		return "", err
	}
	name, err := invoke[span](func(result unsafe.Pointer) { hostApprove(action, string(text), false, 0, result) })
	return name.text(), err
}

// A Message is one of a conversation. Its role is "system", "user" or "assistant".
type Message struct {
	Role string `json:"role"`
	Text string `json:"text"`
}

// Prompt gives the default model's answer.
func Prompt(text string) (string, error) {
	return Chat("default", Message{"user", text})
}

// Chat gives a model's whole answer to a conversation. One that was cut off is a failure.
func Chat(model string, messages ...Message) (string, error) {
	request, err := json.Marshal(object{"model": model, "messages": append([]Message{}, messages...)})
	if err != nil {
		return "", err
	}
	reply, err := decode[struct{ Message Message }](invoke[span](func(result unsafe.Pointer) { hostChat(string(request), result) }))
	return reply.Message.Text, err
}

// A Response has the names of its headers in lower case.
type Response struct {
	Status  int
	Headers map[string]string
	Body    []byte
}

// Fetch sends an HTTP request and gives its response, whatever the status. It follows no redirect.
func Fetch(method, url string, headers map[string]string, body []byte) (*Response, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	pairs := make([][2]span, 0, len(headers))
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		pairs = append(pairs, [2]span{lend(&pins, name), lend(&pins, headers[name])})
	}
	head, err := invoke[response](func(result unsafe.Pointer) {
		hostSend(method, url, unsafe.Pointer(unsafe.SliceData(pairs)), uint32(len(pairs)), string(body), false, 0, result)
	})
	if err != nil {
		return nil, err
	}
	defer hostDropBody(head.body)
	whole := &Response{Status: int(head.status), Headers: map[string]string{}}
	for _, pair := range items[[2]span](head.headers) {
		whole.Headers[pair[0].text()] = pair[1].text()
	}
	for {
		part, err := invoke[span](func(result unsafe.Pointer) { hostReadBody(head.body, result) })
		if err != nil {
			return nil, err
		}
		if part.length == 0 {
			return whole, nil
		}
		whole.Body = append(whole.Body, items[byte](part)...)
	}
}

func decode[T any](text span, failed error) (value T, err error) {
	if failed != nil {
		return value, failed
	}
	err = json.Unmarshal([]byte(text.text()), &value)
	return value, err
}
