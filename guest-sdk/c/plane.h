// plane's nodes in C. `docs/other-languages.md` is the manual.
//
// Each node has an instance of its own, so nothing that these functions give need be freed.

#ifndef PLANE_H
#define PLANE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// UTF-8, without a closing NUL.
typedef struct {
    const char *ptr;
    size_t len;
} plane_text;

typedef struct {
    bool is_some;
    plane_text text;
} plane_optional_text;

enum plane_failure_kind {
    PLANE_ERROR,
    PLANE_PANIC,
    PLANE_INVALID,
    PLANE_REFUSED,
    PLANE_LIMIT,
    PLANE_TIMEOUT,
    PLANE_CANCELLED,
    PLANE_REJECTED,
    PLANE_DIVERGED,
};

typedef struct {
    uint8_t kind;
    plane_text message;
    plane_optional_text hint, trace, data;
} plane_failure;

// Return one that has failed to pass its failure on.
typedef struct {
    bool failed;
    union {
        // JSON, unless the function says otherwise.
        plane_text value;
        // From `plane_spawn`.
        uint32_t child;
        plane_failure failure;
    };
} plane_result;

typedef struct {
    plane_text name, value;
} plane_header;

// The plugin defines these two. The host has checked `node` and `input` against the description.
extern const char plane_description[];
plane_result plane_run(plane_text node, plane_text input);

#define PLANE_JSON(...) #__VA_ARGS__

plane_result plane_ok(plane_text json);
plane_result plane_fail(plane_text message);

// `node` is a name in this plugin, or `plugin/name`.
plane_result plane_call(const char *node, plane_text input);
plane_result plane_spawn(const char *node, plane_text input);
plane_result plane_wait(uint32_t child);

// Gives a person's answer, as a JSON string.
plane_result plane_ask(const char *prompt);
// Gives the name of whoever approved, as plain text.
plane_result plane_approve(const char *action, plane_text params);

// The default model's whole answer to `text`. Both are JSON strings. One that was cut off is a failure.
plane_result plane_prompt(plane_text text);
// Takes and gives the JSON of `chat` in `wit/node.wit`.
plane_result plane_chat(plane_text request);

// Gives the response's body as it came, whatever its status. It follows no redirect.
plane_result plane_fetch(const char *method, const char *url, const plane_header *headers, size_t header_count,
                         plane_text body, uint16_t *status);

plane_text plane_str(const char *text);
plane_text plane_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool plane_is(plane_text text, const char *other);

// The JSON of one field of an object, or no text if it has none. For more, add a JSON library.
plane_text plane_field(plane_text object, const char *name);

#endif
