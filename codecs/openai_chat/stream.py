"""The chunks of a streamed Chat response. They have no events for where a part begins or ends."""

from dataclasses import dataclass, field

from dragoman.codecs.openai_chat import reasoning, response
from dragoman.codecs.openai_chat.content import read_content
from dragoman.codecs.openai_chat.messages import FUNCTION_CALL, read_call, write_call
from dragoman.codecs.openai_chat.native import NATIVE
from dragoman.codecs.shared import openai
from dragoman.codecs.shared.decoding import Brackets, OpenPart, StreamDecoder
from dragoman.codecs.shared.encoding import StreamEncoder
from dragoman.codecs.shared.framing import sse
from dragoman.codecs.shared.reading import Malformed, integer, objects, table, take, text
from dragoman.events import flowing_text
from dragoman.jsontext import JsonObject, dump, parse
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.common_pb2 import Http

_HEADER = ("id", "model", "created", "object", "obfuscation", "p")


@dataclass(slots=True)
class _Call:
    id: str
    # Unset until its name is known.
    opened: OpenPart | None = None
    early: str = ""
    brackets: Brackets = field(default_factory=Brackets)


class Decoder(StreamDecoder):
    sentinel = b"[DONE]"

    def __init__(self) -> None:
        super().__init__()
        self.choice.path, self.choice.stop_path = "/choices/0", "/choices/0/finish_reason"
        # The text, refusal or reasoning that deltas now add to, and which entry of the details it is.
        self._run: OpenPart | None = None
        self._detail: object = None
        self._text_length = 0
        self._calls: dict[int | None, _Call] = {}
        self._open_calls: list[_Call] = []
        self._body: JsonObject = {}
        self._item: JsonObject = {}
        self._message: JsonObject = {}

    def read(self, name: str, body: JsonObject, at: str) -> None:
        if body.get("error") or name == "error":
            self.fail(openai.decode_error(body, Http()), at)
            return
        items = body.pop("choices", None)
        # Azure opens with a chunk that has neither choices nor an id.
        if not self.started and items:
            response.read_header(self.reply, body)
            self.start()
        for key in _HEADER:
            body.pop(key, None)
        if body:
            self.only_usage = not items and bool(body.get("usage"))
            self._read_usage(body, at)
            self.remember(self._body, body)
        for path, item in objects(items, f"{at}/choices"):
            if integer(item, "index", path):
                self.drop_choice(path)
            elif item.get("finish_reason") == "error":
                self.fail(response.choice_error(item), path)
                return
            else:
                # A server that cannot stream answers with one whole message.
                key = "message" if item.get("delta") is None else "delta"
                self._read_delta(table(item, key, path), f"{path}/{key}")
                self.remember(self._item, item)

    def input_ended(self, *, by_sentinel: bool) -> None:
        # Some servers never give a finish reason; their usage says that the model was done.
        if not self._item.get("finish_reason") and not (by_sentinel and self.reply.HasField("usage")):
            return
        if any(call.opened is None for call in self._calls.values()):
            raise Malformed("", "a tool call never got its name")
        self.close_all()
        NATIVE.keep(self.choice, self._message, "/message")
        response.read_stop(self.choice, self._item, self.choice.path, self.kinds)
        response.keep_rest(self.choice, self._item)
        response.read_usage(self.reply, self._body)
        response.keep_rest(self.reply, self._body)
        self.end()

    def _read_usage(self, body: JsonObject, at: str) -> None:
        if type(groq := body.get("x_groq")) is dict and not body.get("usage"):
            body["usage"] = groq.pop("usage", None)
        if body.get("usage"):
            counted = ir.Response()
            response.read_usage(counted, parse(dump({"usage": body["usage"]})))
            self.reply.usage.CopyFrom(counted.usage)

    def _read_delta(self, delta: JsonObject, at: str) -> None:
        content = delta.pop("content", None)
        delta.pop("role", None)
        if delta:
            self._read_reasoning(delta, at)
        if type(content) is str and self._run is not None and self._run.kind == "text":
            self.more(self._run, content)
        elif content:
            holder = ir.Choice()
            read_content(holder, content, f"{at}/content")
            for part in holder.parts:
                self._flow(part)
        if not delta:
            return
        if refusal := text(delta, "refusal", at):
            self._flow(ir.Part(refusal=refusal, path=f"{at}/refusal"))
        for path, item in objects(delta.pop("tool_calls", None), f"{at}/tool_calls"):
            self._read_call(item, path)
        if any((legacy := table(delta, FUNCTION_CALL, at)).values()):
            self._read_call({"function": legacy}, f"{at}/{FUNCTION_CALL}", FUNCTION_CALL)
        if delta.get("annotations") and self._run is not None and self._run.kind == "text":
            self._read_annotations(self._run.closing, delta, at)
        self.remember(self._message, delta)

    def _read_annotations(self, closing: ir.Part, delta: JsonObject, at: str) -> None:
        before = len(closing.citations)
        response.read_annotations(closing, delta, at)
        for citation in closing.citations[before:]:  # They count from the start of the whole content.
            citation.start = max(0, citation.start - self._text_length)
            citation.end = max(0, citation.end - self._text_length)
            self.keeping(citation.ByteSize())

    def _read_reasoning(self, delta: JsonObject, at: str) -> None:
        said = False
        for path, entry in objects(delta.pop("reasoning_details", None), f"{at}/reasoning_details"):
            identity, part = (entry.get("type"), entry.get("index")), ir.Part(path=path)
            reasoning.read_detail(part, entry, path)
            said |= bool(part.reasoning.text)
            self._read_detail(part, identity)
        for key in reasoning.PLAIN_FIELDS:
            # Servers repeat one text in several of these fields.
            if (plain := text(delta, key, at)) and not said:
                said = True
                thoughts = ir.Reasoning(text=plain, origin=NATIVE.format, dialect=key)
                self._flow(ir.Part(reasoning=thoughts, path=f"{at}/{key}"))

    def _read_detail(self, part: ir.Part, identity: object) -> None:
        thoughts, run = part.reasoning, self._run
        if (
            run is None
            or run.kind != "reasoning"
            or self._detail not in (None, identity)
            or thoughts.redacted
        ):
            self._end_run()
            run = self._run = self.begin(part)
        else:
            # An entry that signs plain reasoning repeats its text.
            if not (self._detail is None and len(thoughts.text) == run.length):
                self.more(run, thoughts.text)
            thoughts.text = ""
            run.closing.reasoning.MergeFrom(thoughts)
            if self._detail is None:
                run.closing.native.extend(part.native)
        self._detail = identity
        if thoughts.signature:
            self._end_run()

    def _flow(self, part: ir.Part) -> None:
        kind, said = part.WhichOneof("kind"), flowing_text(part)
        if kind not in ("text", "refusal", "reasoning"):
            self._end_run()
            self.whole(part)
        elif self._run is not None and self._run.kind == kind:
            self.more(self._run, said)
        elif said:
            self._end_run()
            self._run = self.begin(part)

    def _end_run(self) -> None:
        """Calls may come side by side, so one ends only when its arguments are whole."""
        if self._run is not None:
            self._text_length += self._run.length if self._run.kind == "text" else 0
            self.close(self._run)
        self._run = self._detail = None
        while self._open_calls and (first := self._open_calls[0]).brackets.whole and first.opened:
            self.close(first.opened)
            del self._open_calls[0]

    def _read_call(self, item: JsonObject, at: str, dialect: str = "") -> None:
        index, call_id = integer(item, "index", at), text(item, "id", at)
        key = "custom" if item.get("custom") is not None else "function"
        inner, inside = table(item, key, at), f"{at}/{key}"
        if type(inner.get("arguments")) is dict:
            inner["arguments"] = dump(inner["arguments"])
        piece, name = (
            text(inner, "input" if key == "custom" else "arguments", inside),
            take(inner, "name", str, inside),
        )
        call = self._calls.get(index)
        # Some servers give every call the same index, or none.
        if (
            call is None
            or (call_id and call.id and call_id != call.id and name)
            or (name and call.brackets.whole and piece.strip())
        ):
            call = self._calls[index] = _Call(call_id)
            self.keeping(len(call_id) + 256)
        call.id = call.id or call_id
        if call.opened is None:
            if not name:
                call.early += piece
                self.keeping(len(piece))
                return
            self._end_run()
            if signed := reasoning.take_call_signature(item, at):
                self.whole(signed)
            part, piece = ir.Part(), call.early + piece
            read_call(part, item | {"id": call.id, "type": key, key: inner | {"name": name}}, at)
            part.call.arguments, part.call.dialect = "", dialect
            call.opened = self.begin(part)
            self._open_calls.append(call)
        if self.is_open(call.opened) or piece.strip():
            self.more(call.opened, piece)
        if key == "function":
            call.brackets.feed(piece)


class Encoder(StreamEncoder):
    def __init__(self) -> None:
        super().__init__()
        self._header: JsonObject = {}
        self._calls = self._details = self._text_length = self._part_start = 0
        self._refused = self._legacy = False
        self._signature: JsonObject = {}
        self._cited: list[JsonObject] = []

    def start(self) -> None:
        self._header = response.write_header(self.header, "chat.completion.chunk")
        self._chunk({"role": "assistant", "content": ""})

    def open(self) -> None:
        self._part_start = self._text_length
        if self.kind == "call":
            self._calls += 1
            self._legacy = self._calls == 1 and self.part.call.dialect == FUNCTION_CALL
            self._call(write_call(self.part) | self._signature)

    def delta(self, text: str) -> None:
        if self.kind == "text":
            self._text_length += len(text)
            self._chunk({"content": text})
        elif self.kind == "call":
            self._call(
                {"custom": {"input": text}} if self.part.call.freeform else {"function": {"arguments": text}}
            )
        elif self.kind == "reasoning":
            self._chunk({reasoning.plain_field(self.part.reasoning): text})
        else:
            self._refused = True
            self._chunk({"refusal": text})

    def close(self) -> None:
        self._signature = reasoning.call_signature(self.part.reasoning)
        if self.kind == "reasoning" and not self._signature and not reasoning.is_plain(self.part.reasoning):
            self._chunk({"reasoning_details": [reasoning.write_detail(self.part, self._details)]})
            self._details += 1
        if self.part.citations:
            self._cited += response.write_annotations(self.part, self._part_start)
            self.held += self.part.ByteSize()

    def end(self, reply: ir.Response) -> None:
        choice = reply.choices[0]
        # OpenAI's SDK cannot add up two lists of annotations, since they have no index.
        if self._cited:
            self._chunk({"annotations": self._cited})
        if choice.stop_reason == ir.STOP_REASON_REFUSED and choice.stop_explanation and not self._refused:
            self._refused = True
            self._chunk({"refusal": choice.stop_explanation})
        finish = response.finish_word(choice, self._refused, legacy=self._legacy)
        item = NATIVE.write(choice, {"index": 0, "finish_reason": finish})
        item["delta"] = item.pop("message", {})
        rest = NATIVE.write(reply, {"usage": response.write_usage(reply.usage)})
        usage = rest.pop("usage")
        self.written.append(sse(self._header | rest | {"choices": [item]}))
        if reply.HasField("usage") and not self.omit_usage:
            self.written.append(sse(self._header | {"choices": [], "usage": usage}))
        self.written.append(b"data: [DONE]\n\n")

    def error(self, error: ir.ApiError) -> None:
        self.written.append(sse(openai.encode_error(error)[0]))

    def _call(self, item: JsonObject) -> None:
        if self._legacy:
            self._chunk({FUNCTION_CALL: item["function"]})
        else:
            self._chunk({"tool_calls": [{"index": self._calls - 1} | item]})

    def _chunk(self, delta: JsonObject) -> None:
        self.written.append(
            sse(self._header | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        )
