#include <plane.h>

const char plane_description[] = PLANE_JSON({
    "name": "my-plugin",
    "entry": "greet",
    "nodes": [
        {
            "name": "greet",
            "description": "Greets someone.",
            "input": {
                "type": "object",
                "properties": {"name": {"type": "string", "default": "World", "description": "Who to greet."}},
                "additionalProperties": false
            },
            "output": {"type": "string"}
        },
        {"name": "compose", "description": "Writes the greeting, in a sandbox of its own."}
    ]
});

static plane_result compose(plane_text input) {
    plane_text name = plane_field(input, "name");
    if (name.len == 0) {
        name = plane_str("\"World\"");
    }
    // The name is still JSON, so what stands between its quotes is already escaped.
    return plane_ok(plane_format("\"Hello, %.*s!\"", (int)name.len - 2, name.ptr + 1));
}

plane_result plane_run(plane_text node, plane_text input) {
    return plane_is(node, "compose") ? compose(input) : plane_call("compose", input);
}
