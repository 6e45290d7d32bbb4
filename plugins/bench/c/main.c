// Workloads for measuring C nodes. Invariant: every step is a child node in its own fresh sandbox.
#include <plane.h>
#include <stdlib.h>

const char plane_description[] = PLANE_JSON({
    "name": "bench",
    "nodes": [
        {"name": "chain", "description": "Runs `n` steps one after another, and gives `start + n`."},
        {"name": "fanout", "description": "Runs `n` steps in parallel, and gives the sum of 1 to `n`."},
        {"name": "increment", "description": "A step of `chain` and `fanout`."}
    ]
});

static long long number(plane_text json) {
    return atoll(plane_format("%.*s", (int)json.len, json.ptr).ptr);
}

static plane_result chain(long long n, long long start) {
    plane_result value = plane_ok(plane_format("%lld", start));
    for (long long step = 0; step < n && !value.failed; step++) {
        value = plane_call("increment", value.value);
    }
    return value;
}

static plane_result fanout(long long n) {
    uint32_t *children = calloc(n, sizeof *children);
    for (long long value = 0; value < n; value++) {
        plane_result started = plane_spawn("increment", plane_format("%lld", value));
        if (started.failed) {
            return started;
        }
        children[value] = started.child;
    }
    long long sum = 0;
    for (long long index = 0; index < n; index++) {
        plane_result result = plane_wait(children[index]);
        if (result.failed) {
            return result;
        }
        sum += number(result.value);
    }
    return plane_ok(plane_format("%lld", sum));
}

plane_result plane_run(plane_text node, plane_text input) {
    if (plane_is(node, "increment")) {
        return plane_ok(plane_format("%lld", number(input) + 1));
    }
    long long n = number(plane_field(input, "n"));
    return plane_is(node, "chain") ? chain(n, number(plane_field(input, "start"))) : fanout(n);
}
