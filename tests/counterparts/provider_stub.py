"""A stand-in for four model providers, held to their official clients.

It serves on loopback and has each official client make the requests below. Each client must read the
stub's replies as intended. It then prints its URL and those requests, as one line of JSON, and for each
line of its standard input the requests since. It refuses a request to Bedrock unless botocore signs it alike.
"""

import base64
import json
import struct
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import boto3
import openai
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google import genai
from google.genai import types

KEY = "stub-key-0123456789"
AWS = Credentials("AKIDSTUB", "stub-secret-0123456789", "stub-token-0123456789")
REGION = "eu-west-1"
BEDROCK_MODEL = "us.vendor.stub-v1:0"
SYSTEM, QUESTION, RESULT = "Be brief.", "Weather here?", "21 degrees"
PICTURE = b"\x89PNG"
ENCODED = base64.b64encode(PICTURE).decode()
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
DESCRIPTION = "Looks it up."
OSLO, BERN = {"city": "Oslo"}, {"city": "Bern"}
SIGNATURE = "c2lnbmVk"
WORDS, PIECES, VECTORS = ["Now ", "Bérn."], ['{"city": ', '"Bern"}'], [[0.5, -1.0], [0.25, 2.0]]
requests = []


def events(items, named=False):
    lines = [(f"event: {it['type']}\n" if named else "") + f"data: {json.dumps(it)}\n\n" for it in items]
    return "text/event-stream", "".join(lines).encode()


def openai_stream():
    def chunk(choices, **more):
        return {
            "id": "c",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "stub-1",
            "choices": choices,
            **more,
        }

    def delta(finish=None, **fields):
        return chunk([{"index": 0, "delta": fields, "finish_reason": finish}])

    call = {"index": 0, "id": "call_2", "type": "function", "function": {"name": "weather", "arguments": ""}}
    usage = {
        "prompt_tokens": 30,
        "completion_tokens": 12,
        "total_tokens": 42,
        "prompt_tokens_details": {"cached_tokens": 10},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    kind, body = events(
        [delta(role="assistant")]
        + [delta(content=word) for word in WORDS]
        + [delta(tool_calls=[call])]
        + [delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in PIECES]
        + [delta("tool_calls"), chunk([], usage=usage)]
    )
    return kind, body + b"data: [DONE]\n\n"


def anthropic_stream():
    def block(index, start, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": 17, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 3, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "stub-1", "content": [], "usage": usage}
    thoughts = [{"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": SIGNATURE}]
    call = {"type": "tool_use", "id": "call_2", "name": "weather", "input": {}}
    thinking = {"output_tokens_details": {"thinking_tokens": 5}}
    items = [
        {"type": "message_start", "message": message},
        *block(0, {"type": "thinking", "thinking": "", "signature": ""}, thoughts),
        {"type": "ping"},
        *block(1, {"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in WORDS]),
        *block(2, call, [{"type": "input_json_delta", "partial_json": piece} for piece in PIECES]),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 12, **thinking}},
        {"type": "message_stop"},
    ]
    return events(items, named=True)


def gemini_stream():
    def chunk(part, usage, **more):
        candidate = {"content": {"role": "model", "parts": [part]}, **more}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 30, **usage}, "modelVersion": "stub-1"}

    call = {"functionCall": {"id": "call_2", "name": "weather", "args": BERN}, "thoughtSignature": SIGNATURE}
    usage = {"candidatesTokenCount": 7, "thoughtsTokenCount": 5, "cachedContentTokenCount": 10, "totalTokenCount": 42}
    thought = chunk({"text": "Hm.", "thought": True}, {})
    return events([thought, *(chunk({"text": word}, {}) for word in WORDS), chunk(call, usage, finishReason="STOP")])


def bedrock_stream():
    def frame(kind, payload):
        pairs = [(":event-type", kind), (":content-type", "application/json"), (":message-type", "event")]
        head = b"".join(bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in pairs)
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
        return message + struct.pack(">I", zlib.crc32(message))

    def deltas(index, items):
        return [frame("contentBlockDelta", {"contentBlockIndex": index, "delta": it}) for it in items]

    start = {"toolUse": {"toolUseId": "call_2", "name": "weather"}}
    cached = {"cacheReadInputTokens": 10, "cacheWriteInputTokens": 3}
    usage = {"inputTokens": 17, "outputTokens": 12, "totalTokens": 42, **cached}
    frames = [
        frame("messageStart", {"role": "assistant"}),
        *deltas(0, [{"reasoningContent": {"text": "Hm."}}, {"reasoningContent": {"signature": SIGNATURE}}]),
        *deltas(1, [{"text": word} for word in WORDS]),
        frame("contentBlockStart", {"contentBlockIndex": 2, "start": start}),
        *deltas(2, [{"toolUse": {"input": piece}} for piece in PIECES]),
        frame("messageStop", {"stopReason": "tool_use"}),
        frame("metadata", {"usage": usage, "metrics": {"latencyMs": 1}}),
    ]
    return "application/vnd.amazon.eventstream", b"".join(frames)


def reply_to(path, body):
    def plain(value):
        return "application/json", json.dumps(value).encode()

    if path.endswith("/embeddings"):
        data = [{"object": "embedding", "index": index, "embedding": it} for index, it in enumerate(VECTORS)]
        return plain(
            {"object": "list", "model": "stub", "data": data, "usage": {"prompt_tokens": 2, "total_tokens": 2}}
        )
    if path.endswith(":batchEmbedContents"):
        return plain({"embeddings": [{"values": it} for it in VECTORS]})
    if path.endswith("/invoke"):
        return plain({"embedding": VECTORS[body["inputText"] == "b"], "inputTextTokenCount": 1})
    streams = {
        "completions": openai_stream,
        "messages": anthropic_stream,
        "sse": gemini_stream,
        "stream": bedrock_stream,
    }
    return next(stream for end, stream in streams.items() if path.endswith(end))()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def is_signed(self, body):
        given = dict(part.strip().split("=") for part in self.headers["authorization"].split(" ", 1)[1].split(","))
        headers = {name: self.headers[name] for name in given["SignedHeaders"].split(";")}
        request = AWSRequest("POST", f"http://{self.headers['host']}{self.path}", headers, body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        signer = SigV4Auth(AWS, "bedrock", REGION)
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        expected = (signature, signer.scope(request), AWS.token)
        return (given["Signature"], given["Credential"], headers.get("x-amz-security-token")) == expected

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        names = ["authorization", "x-api-key", "x-goog-api-key", "anthropic-version"]
        headers = {name: self.headers[name] for name in names if name in self.headers}
        if self.path.startswith("/model/"):
            headers["authorization"] = "signed" if self.is_signed(body) else "forged"
        requests.append({"path": self.path, "headers": headers, "body": json.loads(body)})
        self.answer(403 if "forged" in headers.values() else 200, *reply_to(self.path, json.loads(body)))

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def taken():
    copy = requests[:]
    requests.clear()
    return copy


def ask_openai(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}
    call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
    with client.chat.completions.stream(
        model="stub",
        messages=[
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": [image, {"type": "text", "text": QUESTION}]},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": RESULT},
        ],
        tools=[
            {"type": "function", "function": {"name": "weather", "description": DESCRIPTION, "parameters": PARAMETERS}}
        ],
        max_completion_tokens=99,
        stream_options={"include_usage": True},
    ) as stream:
        reply = stream.get_final_completion()
    message = reply.choices[0].message
    assert (message.content, json.loads(message.tool_calls[0].function.arguments)) == ("".join(WORDS), BERN), reply
    assert (reply.usage.prompt_tokens_details.cached_tokens, reply.usage.completion_tokens) == (10, 12), reply
    embedded = client.embeddings.create(model="stub", input=["a", "b"], encoding_format="float")
    assert [it.embedding for it in embedded.data] == VECTORS


def ask_anthropic(url):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}}
    thought = {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}
    call = {"type": "tool_use", "id": "call_1", "name": "weather", "input": OSLO}
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": [{"type": "text", "text": RESULT}]}
    with anthropic.Anthropic(base_url=url, api_key=KEY).messages.stream(
        model="stub",
        system=SYSTEM,
        messages=[
            {"role": "user", "content": [image, {"type": "text", "text": QUESTION}]},
            {"role": "assistant", "content": [thought, call]},
            {"role": "user", "content": [result]},
        ],
        tools=[{"name": "weather", "description": DESCRIPTION, "input_schema": PARAMETERS}],
        max_tokens=99,
    ) as stream:
        reply = stream.get_final_message()
    thinking, text, used = reply.content
    assert (thinking.signature, text.text, used.input) == (SIGNATURE, "".join(WORDS), BERN), reply
    assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens, reply.usage.output_tokens) == (17, 10, 12)


def ask_gemini(url):
    options = types.HttpOptions(base_url=url, api_version="v1beta")
    client = genai.Client(vertexai=False, api_key=KEY, http_options=options)
    call = types.FunctionCall(id="call_1", name="weather", args=OSLO)
    result = types.FunctionResponse(id="call_1", name="weather", response={"output": RESULT})
    picture = types.Part.from_bytes(data=PICTURE, mime_type="image/png")
    contents = [
        types.UserContent([picture, types.Part(text=QUESTION)]),
        types.ModelContent([types.Part(function_call=call, thought_signature=base64.b64decode(SIGNATURE))]),
        types.UserContent([types.Part(function_response=result)]),
    ]
    tool = types.FunctionDeclaration(name="weather", description=DESCRIPTION, parameters_json_schema=PARAMETERS)
    config = types.GenerateContentConfig(
        system_instruction=SYSTEM, tools=[types.Tool(function_declarations=[tool])], max_output_tokens=99
    )
    chunks = list(client.models.generate_content_stream(model="stub", contents=contents, config=config))
    assert "".join(chunk.text or "" for chunk in chunks[:-1]) == "".join(WORDS), chunks
    usage = chunks[-1].usage_metadata
    assert (chunks[-1].function_calls[0].args, usage.candidates_token_count, usage.thoughts_token_count) == (BERN, 7, 5)
    assert [it.values for it in client.models.embed_content(model="stub", contents=["a", "b"]).embeddings] == VECTORS


def ask_bedrock(url):
    session = boto3.Session(AWS.access_key, AWS.secret_key, AWS.token, REGION)
    client = session.client("bedrock-runtime", endpoint_url=url)
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}}
    call = {"toolUse": {"toolUseId": "call_1", "name": "weather", "input": OSLO}}
    tool = {"name": "weather", "description": DESCRIPTION, "inputSchema": {"json": PARAMETERS}}
    reply = client.converse_stream(
        modelId=BEDROCK_MODEL,
        system=[{"text": SYSTEM}],
        messages=[
            {
                "role": "user",
                "content": [{"image": {"format": "png", "source": {"bytes": PICTURE}}}, {"text": QUESTION}],
            },
            {"role": "assistant", "content": [thought, call]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "call_1", "content": [{"text": RESULT}]}}]},
        ],
        toolConfig={"tools": [{"toolSpec": tool}]},
        inferenceConfig={"maxTokens": 99},
    )
    stream = list(reply["stream"])
    deltas = [it["contentBlockDelta"]["delta"] for it in stream if "contentBlockDelta" in it]
    assert [it["text"] for it in deltas if "text" in it] == WORDS, stream
    assert [it["toolUse"]["input"] for it in deltas if "toolUse" in it] == PIECES, stream
    assert stream[-1]["metadata"]["usage"]["cacheReadInputTokens"] == 10, stream
    for text, vector in zip("ab", VECTORS, strict=True):
        embedded = client.invoke_model(modelId=BEDROCK_MODEL, body=json.dumps({"inputText": text}))
        assert json.load(embedded["body"])["embedding"] == vector


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, official = f"http://127.0.0.1:{server.server_port}", {}
    for name, ask in [
        ("openai", ask_openai),
        ("anthropic", ask_anthropic),
        ("gemini", ask_gemini),
        ("bedrock", ask_bedrock),
    ]:
        ask(url)
        official[name] = taken()
    print(json.dumps({"url": url, "official": official}), flush=True)
    for _ in sys.stdin:
        print(json.dumps(taken()), flush=True)


main()
