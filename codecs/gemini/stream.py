"""The chunks of streamGenerateContent. Each is a response with the new parts; nothing marks the end."""

from dragoman.codecs.gemini import errors, response
from dragoman.codecs.gemini.native import NATIVE, listed, spelled
from dragoman.codecs.gemini.parts import TRAILING, PartWriter
from dragoman.codecs.shared.decoding import OpenPart, StreamDecoder
from dragoman.codecs.shared.encoding import StreamEncoder
from dragoman.codecs.shared.framing import sse
from dragoman.codecs.shared.reading import Malformed, integer
from dragoman.codecs.shared.sealing import SEAL_PREFIX, unseal
from dragoman.events import flowing_text
from dragoman.jsontext import JsonObject, dump, parse
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.common_pb2 import Http

# Grounding comes last and names its stretches by their text, so this much of a text is kept.
_MAX_CITED_CHARACTERS = 64_000


class Decoder(StreamDecoder):
    sentinel = b"[DONE]"  # Only proxies write it.

    def __init__(self) -> None:
        super().__init__()
        self.choice.path = "/candidates/0"
        # The text or thoughts that pieces now add to.
        self._run: OpenPart | None = None
        self._said = ""
        # A text's signature, which waits for the text's citations.
        self._trailing: ir.Part | None = None
        self._body: JsonObject = {}
        self._candidate: JsonObject = {}

    def read(self, name: str, body: JsonObject, at: str) -> None:
        if body.get("error"):
            self.fail(errors.decode(body, Http()), at)
            return
        response.read_header(ir.Response() if self.started else self.reply, body, at)
        candidates = listed(body, "candidates", at)
        self.remember(self._body, body)
        counted = ir.Response()
        response.read_usage(counted, parse(dump(body)), at)
        if counted.HasField("usage"):
            self.reply.usage.CopyFrom(counted.usage)
        self.start()
        for path, candidate in candidates:
            if integer(candidate, "index", path):
                self.drop_choice(path)
                continue
            for part in response.read_content(candidate, path):
                self._read_part(part)
            self.remember(self._candidate, candidate)

    def input_ended(self, *, by_sentinel: bool) -> None:
        candidate, choice = self._candidate, self.choice
        finished = candidate.get(spelled(candidate, "finishReason", choice.path))
        if not finished and not response.read_block(choice, self._body):
            return
        if self._run is not None:
            response.read_grounding(self._run.closing, self._said, candidate, choice.path)
        self._end_run()
        if finished:
            response.read_stop(choice, candidate, choice.path, self.kinds)
        response.read_usage(self.reply, self._body, "")
        NATIVE.keep_incidental(self.reply, self._body)
        self.end()

    def _read_part(self, part: ir.Part) -> None:
        kind, run, signature = part.WhichOneof("kind"), self._run, part.reasoning.signature
        if any(native.pointer.endswith(("/partialArgs", "/willContinue")) for native in part.native):
            raise Malformed(part.path, "arguments that stream in pieces cannot be translated")
        if part.reasoning.dialect == TRAILING and self._trailing is None:
            self._trailing = part
        elif kind == "text" and not part.text:
            return
        elif (
            run is not None and run.kind == kind and (flowing_text(part) or signature.startswith(SEAL_PREFIX))
        ):
            self.more(run, flowing_text(part))
            if signature:
                unseal(part)
                part.reasoning.text = ""
                run.closing.MergeFrom(ir.Part(reasoning=part.reasoning, native=part.native))
                self._end_run()
        else:
            self._end_run()
            unseal(part)
            said = part.text
            self._run = self.begin(part)
            self._said = said[:_MAX_CITED_CHARACTERS]
            if signature or kind not in ("text", "reasoning"):
                self._end_run()
            return
        if len(self._said) < _MAX_CITED_CHARACTERS:
            self._said += part.text

    def _end_run(self) -> None:
        if self._run is not None:
            self.close(self._run)
        if self._trailing is not None:
            self.whole(self._trailing)
        self._run, self._trailing, self._said = None, None, ""


class Encoder(StreamEncoder):
    # Google's SDK takes a comment for an error body.
    keep_alive = b"\n"

    def __init__(self) -> None:
        super().__init__()
        self._writer = PartWriter()

    def keeps(self) -> bool:
        return self.kind in ("reasoning", "call")

    def start(self) -> None:
        """Every chunk carries the header."""

    def open(self) -> None:
        if self.kind != "call":
            self._writer.flush()

    def delta(self, text: str) -> None:
        if self.kind != "call":
            self._writer.parts.append(
                {"text": text, "thought": True} if self.kind == "reasoning" else {"text": text}
            )
            self._send()

    def close(self) -> None:
        if self.kind == "reasoning":
            self._writer.sign(self.part)
        elif self.kind not in ("text", "refusal"):
            self._writer.write(self.part)
        self._send()

    def end(self, reply: ir.Response) -> None:
        # Google's SDK leaves a turn out of its chat history if one of the chunks has no parts.
        candidate = response.write_candidate(self._writer.flush() or [{"text": ""}], 0, reply.choices[0])
        self.written.append(sse(response.write_body(self.header, [candidate], reply)))

    def error(self, error: ir.ApiError) -> None:
        self.written.append(sse(errors.encode(error)[0]))

    def _send(self) -> None:
        if parts := self._writer.parts:
            self.written.append(
                sse(response.write_body(self.header, [response.write_candidate(parts, 0, None)], None))
            )
            parts.clear()
