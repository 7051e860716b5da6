"""The way of a request: decode, adapt to the profile, encode."""

from dragoman.codecs import SEAL_PREFIX, codec_for
from dragoman.context import Context, pack
from dragoman.diagnostics import failure
from dragoman.jsontext import dump
from dragoman.passes import Adaptation, adapt
from dragoman.passes.enforcement import observe_schemas
from dragoman.pipeline.intake import decoded, headers_of, payload_of
from dragoman.pipeline.policy import apply_policy
from dragoman.profiles import Profiles
from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1 import service_pb2 as api
from dragoman.v1.common_pb2 import Format


def decode_request(call: api.TranslateRequest, found: list[pb.Diagnostic]) -> ir.Request:
    decode, payload = codec_for(call.source, "source").decode_request, payload_of(call, pb.CODE_BAD_REQUEST)
    return decoded(payload, lambda body: decode(body, call.http), pb.CODE_BAD_REQUEST, found)


def translate_request(
    call: api.TranslateRequest,
    request: ir.Request,
    source: Format.ValueType,
    profiles: Profiles,
    found: list[pb.Diagnostic],
    answer: api.TranslateResponse,
) -> None:
    codec, policy = codec_for(call.target, "target"), call.policy
    headers = headers_of(call.http)
    work = begin_adaptation(call, request, source, profiles, headers)
    if _passes_through(call, source):
        work.context.untouched = True
        work.reports = observe_schemas(work)
        answer.payload = payload_of(call, pb.CODE_BAD_REQUEST).removeprefix("\ufeff")
    else:
        if not request.model and not codec.model_in_path:
            raise failure(
                pb.CODE_BAD_REQUEST, "/model", "name the model, in the payload, `model` or `http.path`"
            )
        work.found = found
        adapt(work)
        _report_lost_headers(work, headers)
        if call.HasField("policy"):
            apply_policy(policy, found, work.reports)
        answer.payload = dump(codec.encode_request(request))
        if found:
            answer.diagnostics.extend(found)
    for _, report in work.reports:
        answer.schemas.append(report)
    answer.context = pack(work.context)
    answer.stream, answer.model, answer.profile = request.stream, request.model, work.target.profile
    if request.model or not codec.model_in_path:
        answer.http.path = codec.request_path(request)
    sent, rules = answer.http.headers, work.rules
    sent["content-type"] = "application/json"
    if rules.version_header:
        sent[rules.version_header] = rules.api_version
    if headers and work.same_format:
        sent.update({name: headers[name] for name in rules.forwarded_headers if name in headers})


def begin_adaptation(
    call: api.TranslateRequest,
    request: ir.Request,
    source: Format.ValueType,
    profiles: Profiles,
    headers: dict[str, str],
) -> Adaptation:
    written_for = profiles.rules("", source, request.model)
    model = request.model = call.model or request.model
    target = profiles.rules(call.profile, call.target, model)
    betas = ""
    if headers and source == call.target:
        if version := headers.get(target.request.version_header):
            target = profiles.rules(call.profile, call.target, model, version)
        betas = ",".join(headers.get(name, "") for name in target.request.forwarded_headers)
    context = Context(source, call.target, model, unknown_fields=call.policy.unknown_fields)
    return Adaptation(request, context, target, written_for, call.policy, betas)


def _passes_through(call: api.TranslateRequest, source: Format.ValueType) -> bool:
    if source != call.target or call.model or call.profile or call.policy.ByteSize() or call.HasField("ir"):
        return False
    # Another provider's reasoning must not reach this one.
    return SEAL_PREFIX not in payload_of(call, pb.CODE_BAD_REQUEST)


def _report_lost_headers(work: Adaptation, headers: dict[str, str]) -> None:
    for name in work.source.request.forwarded_headers:
        if name in headers and not work.same_format:
            work.remark(pb.CODE_METADATA_DROPPED, "", f"the target has no {name} header")
