// Binds `plane:node`. Invariant: each struct has the layout that the canonical ABI gives its WIT type.

#include "plane.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IMPORT(interface, name) __attribute__((import_module("plane:node/" interface "@0.1.0"), import_name(name)))
#define EXPORT(name) __attribute__((export_name("plane:node/nodes@0.1.0#" name)))

typedef struct {
    _Alignas(8) plane_text node_type;
    plane_text input;
    // All zeros is every option's default.
    uint8_t options[104];
} step;

typedef struct {
    enum : uint8_t { DONE, NEXT, FAILED } ending;
    union {
        plane_text value;
        step next;
        plane_failure failure;
    };
} outcome;

typedef struct {
    uint32_t node;
    plane_result outcome;
} ended;

typedef union {
    plane_result result;
    struct {
        bool failed;
        ended *members;
    };
} joined;

typedef union {
    plane_result result;
    struct {
        bool failed;
        _Alignas(4) uint16_t status;
        plane_header *headers;
        size_t header_count;
        uint32_t body;
    };
} response;

IMPORT("graph", "spawn") void host_spawn(const step *, plane_result *);
IMPORT("graph", "join") void host_join(const uint32_t *nodes, size_t, uint32_t need, joined *);
IMPORT("wait", "ask")
void host_ask(const char *prompt, size_t, bool, const char *form, size_t, bool, uint64_t timeout, plane_result *);
IMPORT("wait", "approve")
void host_approve(const char *action, size_t, const char *params, size_t, bool, uint64_t timeout, plane_result *);
IMPORT("http", "send")
void host_send(const char *method, size_t, const char *url, size_t, const plane_header *, size_t, const char *body,
               size_t, bool, uint64_t timeout, response *);
IMPORT("http", "[method]body.read") void host_read_body(uint32_t, plane_result *);
IMPORT("http", "[resource-drop]body") void host_drop_body(uint32_t);
IMPORT("model", "chat") void host_chat(const char *request, size_t, plane_result *);

static void *resize(void *block, size_t size) {
    void *resized = realloc(block, size ? size : 1);
    if (!resized) {
        abort();
    }
    return resized;
}

__attribute__((export_name("cabi_realloc"))) void *cabi_realloc(void *block, size_t old_size, size_t align, size_t size) {
    (void)old_size, (void)align;
    return resize(block, size);
}

EXPORT("describe") const plane_text *plane_export_describe(void) {
    static plane_text description;
    description = plane_str(plane_description);
    return &description;
}

EXPORT("run") const outcome *plane_export_run(const char *node, size_t node_len, const char *input, size_t input_len) {
    static outcome ending;
    plane_result result = plane_run((plane_text){node, node_len}, (plane_text){input, input_len});
    fflush(NULL);
    ending = result.failed ? (outcome){FAILED, .failure = result.failure} : (outcome){DONE, .value = result.value};
    return &ending;
}

plane_result plane_ok(plane_text json) { return (plane_result){.value = json}; }

plane_result plane_fail(plane_text message) {
    return (plane_result){.failed = true, .failure = {.kind = PLANE_ERROR, .message = message}};
}

plane_result plane_call(const char *node, plane_text input) {
    plane_result started = plane_spawn(node, input);
    return started.failed ? started : plane_wait(started.child);
}

plane_result plane_spawn(const char *node, plane_text input) {
    plane_result started;
    host_spawn(&(step){.node_type = plane_str(node), .input = input}, &started);
    return started;
}

plane_result plane_wait(uint32_t child) {
    joined join;
    host_join(&child, 1, 1, &join);
    return join.failed ? join.result : join.members[0].outcome;
}

plane_result plane_ask(const char *prompt) {
    plane_result answer;
    host_ask(prompt, strlen(prompt), false, NULL, 0, false, 0, &answer);
    return answer;
}

plane_result plane_approve(const char *action, plane_text params) {
    plane_result approver;
    host_approve(action, strlen(action), params.ptr, params.len, false, 0, &approver);
    return approver;
}

plane_result plane_chat(plane_text request) {
    plane_result reply;
    host_chat(request.ptr, request.len, &reply);
    return reply;
}

plane_result plane_prompt(plane_text text) {
    plane_result reply = plane_chat(plane_format("{\"messages\":[{\"text\":%.*s}]}", (int)text.len, text.ptr));
    return reply.failed ? reply : plane_ok(plane_field(plane_field(reply.value, "message"), "text"));
}

plane_result plane_fetch(const char *method, const char *url, const plane_header *headers, size_t header_count,
                         plane_text body, uint16_t *status) {
    response head;
    host_send(method, strlen(method), url, strlen(url), headers, header_count, body.ptr, body.len, false, 0, &head);
    if (head.failed) {
        return head.result;
    }
    *status = head.status;
    char *whole = NULL;
    size_t len = 0;
    plane_result part;
    while (host_read_body(head.body, &part), !part.failed && part.value.len > 0) {
        whole = resize(whole, len + part.value.len);
        memcpy(whole + len, part.value.ptr, part.value.len);
        len += part.value.len;
        free((void *)part.value.ptr);
    }
    host_drop_body(head.body);
    return part.failed ? part : plane_ok((plane_text){whole, len});
}

plane_text plane_str(const char *text) { return (plane_text){text, strlen(text)}; }

plane_text plane_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t len = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = resize(NULL, len + 1);
    va_start(arguments, format);
    vsnprintf(text, len + 1, format, arguments);
    va_end(arguments);
    return (plane_text){text, len};
}

bool plane_is(plane_text text, const char *other) {
    return text.len == strlen(other) && memcmp(text.ptr, other, text.len) == 0;
}

// The key or value that starts after the mark at `*at`, which moves on to the next mark.
static plane_text next_part(const char **at, const char *end) {
    const char *start = ++*at;
    bool quoted = false;
    for (size_t depth = 0; *at < end && (quoted || depth > 0 || !strchr(":,}", **at)); ++*at) {
        if (quoted && **at == '\\' && *at + 1 < end) {
            ++*at;
        } else if (**at == '"') {
            quoted = !quoted;
        } else if (!quoted) {
            depth += (**at == '{' || **at == '[') - (**at == '}' || **at == ']');
        }
    }
    const char *stop = *at;
    while (start < stop && (unsigned char)*start <= ' ') {
        start++;
    }
    while (start < stop && (unsigned char)stop[-1] <= ' ') {
        stop--;
    }
    return (plane_text){start, (size_t)(stop - start)};
}

plane_text plane_field(plane_text object, const char *name) {
    const char *at = object.ptr, *end = object.ptr + object.len;
    while (at < end && (unsigned char)*at <= ' ') {
        at++;
    }
    for (char mark = '{'; at < end && *at == mark; mark = ',') {
        plane_text key = next_part(&at, end);
        if (key.len < 2 || at == end) {
            break;
        }
        plane_text value = next_part(&at, end);
        if (plane_is((plane_text){key.ptr + 1, key.len - 2}, name)) {
            return value;
        }
    }
    return (plane_text){0};
}
