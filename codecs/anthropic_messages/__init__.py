"""Anthropic's Messages API."""

from dragoman.codecs.anthropic_messages import errors, request, response
from dragoman.codecs.codec import Codec
from dragoman.formats import ReplyTraits

CODEC = Codec(
    decode_request=request.decode,
    encode_request=request.encode,
    request_path=lambda _: "/v1/messages",
    decode_response=response.decode,
    encode_response=response.encode,
    decode_error=errors.decode,
    encode_error=errors.encode,
    replies=ReplyTraits(stop_reasons=frozenset(response.STOP_WORDS), object_arguments=True, citations=True),
)
