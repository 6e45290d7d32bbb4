"""Reads OTLP trace requests with OpenTelemetry's own classes, and prints their spans as JSON."""

import base64
import json
import sys

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def ids_as_base64(fields):
    """OTLP writes ids in hexadecimal, where the JSON of Protocol Buffers has Base64."""
    for name in {"traceId", "spanId", "parentSpanId"} & fields.keys():
        fields[name] = base64.b64encode(bytes.fromhex(fields[name])).decode()
    return fields


def requests(encoding, data):
    if encoding == "protobuf":
        return [ExportTraceServiceRequest.FromString(data)]
    documents = [json.loads(line, object_hook=ids_as_base64) for line in data.splitlines()]
    return [json_format.ParseDict(document, ExportTraceServiceRequest()) for document in documents]


def plain(value):
    kind = value.WhichOneof("value")
    return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def attributes(message):
    return {item.key: plain(item.value) for item in message.attributes}


with open(sys.argv[2], "rb") as file:
    decoded = requests(sys.argv[1], file.read())
spans = [
    {
        "trace": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "parent": span.parent_span_id.hex(),
        "name": span.name,
        "kind": span.SpanKind.Name(span.kind),
        "times": [span.start_time_unix_nano, span.end_time_unix_nano],
        "links": [link.span_id.hex() for link in span.links],
        "status": span.status.StatusCode.Name(span.status.code),
        "message": span.status.message,
        "attributes": attributes(span),
        "resource": attributes(group.resource),
    }
    for request in decoded
    for group in request.resource_spans
    for scope in group.scope_spans
    for span in scope.spans
]
print(json.dumps(spans))
