"""The `content` of a Chat message: a string, or an array of typed parts."""

from collections.abc import Sequence

from dragoman.codecs.openai_chat.native import NATIVE
from dragoman.codecs.openai_chat.reasoning import read_thinking_chunk
from dragoman.codecs.shared.cache import read_marker, write_marker
from dragoman.codecs.shared.media import as_url, media_type, read_url
from dragoman.codecs.shared.reading import Malformed, kind_of, mismatch, need, objects, take, text
from dragoman.jsontext import Json, JsonObject
from dragoman.v1 import ir_pb2 as ir

Holder = ir.Turn | ir.ToolResult | ir.Choice

# The spelling that OpenRouter and others took over from Anthropic.
CACHE_CONTROL = "cache_control"
_BREAKPOINT = "prompt_cache_breakpoint"


def read_content(holder: Holder, content: Json, at: str) -> None:
    if type(content) is str:
        part = holder.parts.add()
        part.text, part.path = content, at
    elif type(content) is list:
        for path, item in objects(content, at):
            _read_part(holder.parts.add(path=path), item, path)
    elif content is not None:
        raise mismatch(at, "a string or an array", content)


def read_cache(element: ir.Part | ir.Tool, item: JsonObject, at: str) -> None:
    for key in (_BREAKPOINT, CACHE_CONTROL):
        if item.get(key) is not None:
            NATIVE.keep(element, read_marker(element.cache, item, key, at), f"/{key}")
            element.cache.dialect = key if key == CACHE_CONTROL else ""
            return


def write_cache(marker: ir.CacheMarker, item: JsonObject) -> None:
    if marker.dialect == CACHE_CONTROL:
        item[CACHE_CONTROL] = write_marker(marker, type="ephemeral")
    else:
        item[_BREAKPOINT] = write_marker(marker, mode="explicit")


def _read_part(part: ir.Part, item: JsonObject, at: str) -> None:
    reader = _READERS.get(kind_of(item, at))
    if reader is None:
        NATIVE.keep_whole(part.opaque, item)
        return
    del item["type"]
    reader(part, item, at)
    if item:
        read_cache(part, item, at)
        NATIVE.keep(part, item)


def _read_text(part: ir.Part, item: JsonObject, at: str) -> None:
    part.text = need(item, "text", str, at)


def _read_refusal(part: ir.Part, item: JsonObject, at: str) -> None:
    part.refusal = need(item, "refusal", str, at)


def _read_link(part: ir.Part, item: JsonObject, key: str, at: str) -> None:
    """Mistral writes the URL bare, where OpenAI wraps it in an object."""
    link = {"url": item.pop(key)} if type(item.get(key)) is str else need(item, key, dict, at)
    read_url(part.media, need(link, "url", str, f"{at}/{key}"))
    if (detail := text(link, "detail", f"{at}/{key}")) != "auto":
        part.media.detail = detail
    NATIVE.keep(part, link, f"/{key}")


def _read_image(part: ir.Part, item: JsonObject, at: str) -> None:
    part.media.kind = ir.MEDIA_KIND_IMAGE
    _read_link(part, item, "image_url", at)


def _read_video(part: ir.Part, item: JsonObject, at: str) -> None:
    part.media.kind, part.media.dialect = ir.MEDIA_KIND_VIDEO, "video_url"
    _read_link(part, item, "video_url", at)


def _read_document_url(part: ir.Part, item: JsonObject, at: str) -> None:
    part.media.kind, part.media.dialect = ir.MEDIA_KIND_DOCUMENT, "document_url"
    read_url(part.media, need(item, "document_url", str, at))
    part.media.name = text(item, "document_name", at)


def _read_audio(part: ir.Part, item: JsonObject, at: str) -> None:
    audio, inside = need(item, "input_audio", dict, at), f"{at}/input_audio"
    part.media.kind = ir.MEDIA_KIND_AUDIO
    part.media.base64 = need(audio, "data", str, inside)
    part.media.media_type = media_type("audio/" + need(audio, "format", str, inside))
    NATIVE.keep(part, audio, "/input_audio")


def _read_file(part: ir.Part, item: JsonObject, at: str) -> None:
    file, inside, media = need(item, "file", dict, at), f"{at}/file", part.media
    media.kind, media.name = ir.MEDIA_KIND_DOCUMENT, text(file, "filename", inside)
    data = take(file, "file_data", str, inside)
    if data is None:
        if "file_id" not in file:
            raise Malformed(inside, "a file needs `file_data` or `file_id`")
        media.file.origin, media.file.id = NATIVE.format, need(file, "file_id", str, inside)
    elif data.startswith("data:"):
        read_url(media, data)
    elif data.startswith(("https:", "http:")):
        media.url, media.dialect = data, "file_data"
    else:
        media.base64 = data
    NATIVE.keep(part, file, "/file")


_READERS = {
    "text": _read_text,
    "refusal": _read_refusal,
    "image_url": _read_image,
    "video_url": _read_video,
    "document_url": _read_document_url,
    "input_audio": _read_audio,
    "file": _read_file,
    "thinking": read_thinking_chunk,
}


def write_content(parts: Sequence[ir.Part]) -> str | list[JsonObject]:
    """A string where that says everything, since some servers take nothing else."""
    if len(parts) == 1:
        part = parts[0]
        if part.HasField("text") and not part.HasField("cache") and not part.native:
            return part.text
    items = [write_part(part) for part in parts]
    if len(items) == 1 and items[0].keys() == {"type", "text"}:
        return str(items[0]["text"])
    return items or ""


def write_part(part: ir.Part) -> JsonObject:
    item: JsonObject
    match part.WhichOneof("kind"):
        case "media":
            item = _write_media(part.media)
        case "refusal":
            item = {"type": "refusal", "refusal": part.refusal}
        case "reasoning":
            item = {"type": "thinking", "thinking": [{"type": "text", "text": part.reasoning.text}]}
        case "opaque":
            return NATIVE.whole(part, part.opaque)
        case _:
            item = {"type": "text", "text": part.text}
    if part.HasField("cache"):
        write_cache(part.cache, item)
    return NATIVE.write(part, item)


def _write_media(media: ir.Media) -> JsonObject:
    if media.kind in (ir.MEDIA_KIND_IMAGE, ir.MEDIA_KIND_VIDEO):
        key = "image_url" if media.kind == ir.MEDIA_KIND_IMAGE else "video_url"
        return {
            "type": key,
            key: {"url": as_url(media), **({"detail": media.detail} if media.detail else {})},
        }
    if media.kind == ir.MEDIA_KIND_AUDIO:
        codec = "mp3" if media.media_type == "audio/mpeg" else media.media_type.removeprefix("audio/")
        return {"type": "input_audio", "input_audio": {"data": media.base64, "format": codec}}
    if media.dialect == "document_url":
        name = {"document_name": media.name} if media.name else {}
        return {"type": "document_url", "document_url": as_url(media), **name}
    if media.HasField("file"):
        return {"type": "file", "file": {"file_id": media.file.id}}
    return {"type": "file", "file": {"filename": media.name or "document.pdf", "file_data": as_url(media)}}
