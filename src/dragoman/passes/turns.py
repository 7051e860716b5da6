"""Gives the conversation a shape that the target takes: who may speak where, first and last."""

from dragoman.passes.adaptation import SYSTEM_ROLES, Adaptation, Line, new_line
from dragoman.passes.media import KIND_NAMES, fit_media_turns, place_media
from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1 import ir_pb2 as ir


def fit_turns(work: Adaptation) -> None:
    rules = work.rules
    if work.has_media:
        place_media(work)
    is_odd = work.has_odd_turns or work.has_media
    if work.instructions:
        work.instructions = _spoken(work, work.instructions)
    if is_odd:
        work.turns = _spoken(work, work.turns)
    if work.instructions or is_odd:
        _place_system_turns(work)
    if rules.merge_turns and (is_odd or rules.system_turns == "never"):
        _merge(work)
    if rules.tools.beside_results is not None and work.has_results:
        _set_results_apart(work, rules.tools.beside_results)
    if work.has_media:
        fit_media_turns(work)
    if work.continues_stored:
        return
    if not work.turns and not (work.instructions and rules.system_turns == "anywhere"):
        work.turns.append(_filler(work, ir.ROLE_USER, "", "Begin.", "the target needs a user's turn"))
    elif rules.first_turn_user and work.turns[0].role != ir.ROLE_USER:
        path = work.turns[0].turn.path
        work.turns.insert(0, _filler(work, ir.ROLE_USER, path, "Begin.", "the user must speak first"))


def _filler(work: Adaptation, role: ir.Role.ValueType, path: str, text: str, cause: str) -> Line:
    work.mend(pb.CODE_CONTENT_ADDED, path, f'{cause}, so "{text}" was added')
    work.rearranged = True
    return new_line(role, path, ir.Part(text=text, path=path))


def _spoken(work: Adaptation, lines: list[Line]) -> list[Line]:
    """Without the turns that say nothing."""
    kept = []
    for index, line in enumerate(lines):
        if not line.parts and not line.turn.native:
            if not line.turn.parts:  # Otherwise its parts were reported.
                report = work.remark if work.rules.blank_text else work.mend
                report(pb.CODE_BLANK_REMOVED, line.turn.path, "the turn is empty")
        elif line.parts and line.parts[-1].HasField("reasoning") and _leads_nowhere(lines, index):
            for part in line.parts:
                work.remark(pb.CODE_REASONING_DROPPED, part.path, "no answer or call follows this reasoning")
        else:
            kept.append(line)
            continue
        work.rearranged = True
    return kept


def _leads_nowhere(lines: list[Line], index: int) -> bool:
    continued = index + 1 < len(lines) and lines[index + 1].role == ir.ROLE_ASSISTANT
    return not continued and all(part.HasField("reasoning") for part in lines[index].parts)


def _place_system_turns(work: Adaptation) -> None:
    placing, turns = work.rules.system_turns, work.turns
    leading = next((n for n, line in enumerate(turns) if line.role not in SYSTEM_ROLES), len(turns))
    if leading and placing != "anywhere":
        for line in turns[:leading]:
            work.mend(pb.CODE_CONTENT_MOVED, line.turn.path, "this joined the instructions")
        work.instructions, turns = work.instructions + turns[:leading], turns[leading:]
        work.rearranged = True
    if placing == "never":
        work.instructions, turns = [], work.instructions + turns
    before_user = _before_a_user(turns) if placing == "after_user" else []
    for index, line in enumerate(turns):
        if line.role not in SYSTEM_ROLES or placing == "anywhere":
            continue
        if placing != "after_user" or before_user[index] or turns[index - 1].role == ir.ROLE_ASSISTANT:
            # Moving it to the instructions would rewrite the start of the prompt, and spoil its cache.
            work.mend(
                pb.CODE_CONTENT_ALTERED, line.turn.path, "no system turn can stand here; it is the user's"
            )
            line.role, work.rearranged = ir.ROLE_USER, True
    work.turns = turns
    if not work.takes(work.rules.developer_role):
        for line in work.instructions + turns:
            if line.role == ir.ROLE_DEVELOPER:
                work.mend(pb.CODE_CONTENT_CONVERTED, line.turn.path, "the developer's turn is a system turn")
                line.role, work.rearranged = ir.ROLE_SYSTEM, True
    if work.rules.merge_turns and len(work.instructions) > 1:
        for line in work.instructions[1:]:
            work.instructions[0].parts += line.parts
        work.instructions, work.rearranged = work.instructions[:1], True


def _before_a_user(turns: list[Line]) -> list[bool]:
    """For each turn, whether the next that is no system turn is the user's."""
    answers, follows = [], False
    for line in reversed(turns):
        answers.append(follows)
        follows = follows if line.role in SYSTEM_ROLES else line.role == ir.ROLE_USER
    return answers[::-1]


def _merge(work: Adaptation) -> None:
    """Providers read neighbours of one role as one turn, so this changes nothing to report."""
    merged: list[Line] = []
    role = None
    for line in work.turns:
        if line.role == role and not line.turn.native and line.turn.name == merged[-1].turn.name:
            merged[-1].parts += line.parts
            work.rearranged = True
        else:
            merged.append(line)
            role = line.role
    work.turns = merged


def _set_results_apart(work: Adaptation, allowed: frozenset[str]) -> None:
    lines = []
    for line in work.turns:
        lines.append(line)
        count = sum(part.HasField("result") for part in line.parts)
        rest = line.parts[count:] if count else []
        if any((KIND_NAMES.get(part.media.kind) or "text") not in allowed for part in rest):
            line.parts, path = line.parts[:count], rest[0].path
            lines.append(
                _filler(work, ir.ROLE_ASSISTANT, path, "Noted.", "this cannot share a turn with results")
            )
            lines.append(new_line(ir.ROLE_USER, path, *rest))
    work.turns = lines


def fit_ending(work: Adaptation) -> None:
    """A last turn of the assistant's is a prefill."""
    if not work.turns or work.turns[-1].role != ir.ROLE_ASSISTANT:
        return
    last, prefill = work.turns[-1], work.rules.prefill
    if any(part.HasField("opaque") for part in last.parts):
        return  # The provider's own paused turn, sent back for it to go on.
    if prefill == "ignored":
        if work.source.request.prefill == "continued":
            message = "the target starts a new turn instead of continuing this one"
            work.remark(pb.CODE_CONTENT_ALTERED, last.turn.path, message)
    elif prefill == "refused" or work.thinks or work.request.output.schema:
        cause = "the target cannot continue the assistant's turn"
        work.turns.append(_filler(work, ir.ROLE_USER, last.turn.path, "Continue.", cause))
    elif not work.rules.blank_text and last.parts and (text := last.parts[-1].text) != text.rstrip():
        last.parts[-1].text = text.rstrip()
        work.mend(pb.CODE_BLANK_REMOVED, last.parts[-1].path, "a prefill must not end in white space")
