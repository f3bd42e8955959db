"""A language model on loopback that calls tools from a script, and then says "Done."

It speaks the streamed forms of Anthropic's Messages, OpenAI's Responses and Gemini's
generateContent. A request's number of tool results says which step is next, so a retry is harmless.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

LAST_WORDS = "Done."


class Call(NamedTuple):
    tool: str
    arguments: dict  # or text, for one of OpenAI's free-form tools
    namespace: str = None


class Anthropic:
    @staticmethod
    def tools(body):
        return [tool["name"] for tool in body.get("tools", ())]

    @staticmethod
    def results(body):
        return [block["content"] for message in body["messages"] for block in message["content"]
                if isinstance(block, dict) and block["type"] == "tool_result"]

    @staticmethod
    def events(call, number):
        if call:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": call.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return [
            {"type": "message_start", "message": {
                "id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted",
                "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"},
             "usage": usage},
            {"type": "message_stop"}]


class OpenAI:
    @staticmethod
    def tools(body):
        listed = [tool for holder in (body, *body["input"]) for tool in holder.get("tools", ())]
        return [f"{outer['name']}.{tool['name']}" if tool is not outer
                else tool.get("name", tool["type"])
                for outer in listed for tool in outer.get("tools", [outer])]

    @staticmethod
    def results(body):
        return [item["output"] for item in body["input"]
                if item.get("type", "").endswith("_call_output")]

    @staticmethod
    def events(call, number):
        if not call:
            item = {"type": "message", "role": "assistant",
                    "content": [{"type": "output_text", "text": LAST_WORDS}]}
        elif isinstance(call.arguments, str):
            item = {"type": "custom_tool_call", "input": call.arguments}
        else:
            item = {"type": "function_call", "arguments": json.dumps(call.arguments)}
        if call:
            item.update(name=call.tool, namespace=call.namespace, call_id=f"call_{number}")
        return [{"type": "response.created", "response": {"id": f"resp_{number}"}},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": {"id": f"resp_{number}"}}]


class Gemini:
    @staticmethod
    def tools(body):
        return [function["name"] for tool in body.get("tools", ())
                for function in tool.get("functionDeclarations", ())]

    @staticmethod
    def results(body):
        return [part["functionResponse"]["response"] for content in body["contents"]
                for part in content["parts"] if "functionResponse" in part]

    @staticmethod
    def events(call, _):
        part = ({"functionCall": {"name": call.tool, "args": call.arguments}} if call
                else {"text": LAST_WORDS})
        return [{"candidates": [{"content": {"role": "model", "parts": [part]},
                                 "finishReason": "STOP"}]}]


APIS = {"/messages": Anthropic, "/responses": OpenAI, ":streamGenerateContent": Gemini,
        ":generateContent": Gemini}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def reply(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        model, path, text = self.server, self.path.partition("?")[0], self.read_body()
        model.requests.append((self.headers, text.decode(errors="replace")))
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        if api is None:
            return self.reply(404, "application/json", "{}")
        events = model.answer(api, json.loads(text))
        if path.endswith(":generateContent"):
            return self.reply(200, "application/json", json.dumps(events[0]))
        self.reply(200, "text/event-stream", "".join(
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n" for event in events))


class ScriptedModel(ThreadingHTTPServer):
    """Afterwards `tools` has the names that it was offered, and `results` each call's, as JSON."""

    def __init__(self, calls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.url = calls, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.tools, self.results = [], set(), []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, api, body):
        # Clients also ask, with no tools, for such things as a title.
        if not api.tools(body):
            return api.events(None, 0)
        self.tools.update(api.tools(body))
        self.results = [result if isinstance(result, str) else json.dumps(result)
                        for result in api.results(body)]
        step = len(self.results)
        return api.events(self.calls[step] if step < len(self.calls) else None, step)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
