//go:build wasip1

package plane

// Binds plane:node. Each struct has the layout that the canonical ABI gives its WIT type.

import (
	"runtime"
	"strings"
	"unsafe"
)

// A string or a list.
type span struct{ address, length uint32 }

type optional struct {
	isSome bool
	value  span
}

type failure struct {
	kind              uint8
	message           span
	hint, trace, data optional
}

type result[T any] struct {
	failed bool
	_      [3]byte
	value  T
	// A failure lies where the value does.
	_ failure
}

type step struct {
	nodeType, input span
	// All zeros is every option's default.
	_ [13]uint64
}

type ended struct {
	node    uint32
	outcome result[span]
}

type response struct {
	status  uint16
	headers span
	body    uint32
}

//go:wasmimport plane:node/graph@0.1.0 spawn
func hostSpawn(step, result unsafe.Pointer)

//go:wasmimport plane:node/graph@0.1.0 join
func hostJoin(nodes unsafe.Pointer, count, need uint32, result unsafe.Pointer)

//go:wasmimport plane:node/wait@0.1.0 ask
func hostAsk(prompt string, hasForm bool, form string, hasTimeout bool, timeout uint64, result unsafe.Pointer)

//go:wasmimport plane:node/wait@0.1.0 approve
func hostApprove(action, params string, hasTimeout bool, timeout uint64, result unsafe.Pointer)

//go:wasmimport plane:node/http@0.1.0 send
func hostSend(method, url string, headers unsafe.Pointer, count uint32, body string, hasTimeout bool, timeout uint64, result unsafe.Pointer)

//go:wasmimport plane:node/http@0.1.0 [method]body.read
func hostReadBody(body uint32, result unsafe.Pointer)

//go:wasmimport plane:node/http@0.1.0 [resource-drop]body
func hostDropBody(body uint32)

//go:wasmimport plane:node/model@0.1.0 chat
func hostChat(request string, result unsafe.Pointer)

// The host writes into memory outside Go's heap: a collection would read the clock, which a
// component may not do while the host is handing it values.
var scratch struct{ start, next, end uintptr }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmexport cabi_realloc
func allocate(_, _, align, size uint32) uint32 {
	at := (scratch.next + uintptr(align) - 1) &^ (uintptr(align) - 1)
	if at == 0 || at+uintptr(size) > scratch.end {
		room := (2*(uintptr(size)+scratch.end-scratch.start)>>16 + 1) << 16
		if at = uintptr(sbrk(room)); at == 0 {
			panic("out of memory")
		}
		scratch.start, scratch.end = at, at+room
	}
	scratch.next = at + uintptr(size)
	return uint32(at)
}

// Calls the host. What it gives must be copied before the next call.
func invoke[T any](call func(result unsafe.Pointer)) (T, error) {
	scratch.next = scratch.start
	var given result[T]
	call(unsafe.Pointer(&given))
	return given.get()
}

func (given *result[T]) get() (value T, err error) {
	if !given.failed {
		return given.value, nil
	}
	it := (*failure)(unsafe.Pointer(&given.value))
	return value, &Failure{FailureKind(it.kind), it.message.text(), it.hint.text(), it.trace.text(), it.data.text()}
}

func items[T any](list span) []T {
	return unsafe.Slice((*T)(unsafe.Add(nil, list.address)), list.length)
}

func (it span) text() string { return string(items[byte](it)) }

func (it optional) text() string {
	if !it.isSome {
		return ""
	}
	return it.value.text()
}

// Lends the host a text, which stays where it is until pins.Unpin.
func lend(pins *runtime.Pinner, text string) span {
	// A copy is on the heap, and so has an address that can be pinned.
	text = strings.Clone(strings.ToValidUTF8(text, "\uFFFD"))
	data := unsafe.StringData(text)
	pins.Pin(data)
	return span{uint32(uintptr(unsafe.Pointer(data))), uint32(len(text))}
}

// The exports' results. They are never unpinned, as an instance serves one call.
var returned struct {
	pins        runtime.Pinner
	description span
	outcome     struct {
		ending  uint64
		payload failure
		_       step
	}
}

//go:wasmexport plane:node/nodes@0.1.0#describe
func exportDescribe() unsafe.Pointer {
	returned.description = lend(&returned.pins, describe())
	return unsafe.Pointer(&returned.description)
}

//go:wasmexport plane:node/nodes@0.1.0#run
func exportRun(node, nodeLength, input, inputLength uint32) unsafe.Pointer {
	const failed = 2
	outcome, pins := &returned.outcome, &returned.pins
	value, it := run(span{node, nodeLength}.text(), span{input, inputLength}.text())
	if it == nil {
		*(*span)(unsafe.Pointer(&outcome.payload)) = lend(pins, value)
	} else {
		some := func(text string) optional { return optional{text != "", lend(pins, text)} }
		outcome.ending = failed
		outcome.payload = failure{uint8(it.Kind), lend(pins, it.Message), some(it.Hint), some(it.Trace), some(it.Data)}
	}
	return unsafe.Pointer(outcome)
}
