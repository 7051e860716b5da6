"""Chooses the answer among the candidates of a text."""

from collections.abc import Sequence
from dataclasses import dataclass

from dragoman.diagnostics import DragomanError
from dragoman.jsontext import dump
from dragoman.validation.finder import Candidate, Rank
from dragoman.validation.judge import Judge, Judgement
from dragoman.validation.reading import read
from dragoman.validation.shapes import possible
from dragoman.validation.syntax import Scan, State

_KIND_BY_OPENER = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}


@dataclass(slots=True, eq=False)
class Answer:
    candidate: Candidate
    # Unset where the candidate is cut or broken.
    judgement: Judgement | None = None
    # How many other candidates could have been meant.
    rivals: int = 0


def choose(text: str, candidates: Sequence[Candidate], judge: Judge) -> Answer | None:
    """The last valid value of the best rank that has one which was meant for this schema.

    A wrong answer that stands out is thus not replaced by a valid example from inside a sentence.
    """
    if len(candidates) == 1 and candidates[0].rank >= Rank.INLINE:
        return _answer(text, candidates[0], judge)
    last = candidates[-1] if candidates else None
    # What came before a cut answer is a draft or an example.
    if last and last.scan.state is State.CUT and last.rank > Rank.MARK and _kind_fits(text, last, judge):
        return Answer(last)
    strays: list[Answer] = []
    for rank in sorted(Rank, reverse=True):
        if rank is Rank.MARK and not _wants_array(judge):
            break
        answers = _answers(text, [c for c in candidates if c.rank is rank], judge)
        valid = [answer for answer in answers if answer.judgement and answer.judgement.valid]
        alike = [answer for answer in answers if _resembles(text, answer, judge)]
        if alike:
            # An open schema without required fields also takes objects that are about something else.
            valid = [answer for answer in valid if answer in alike or _is_empty(answer)]
        meant = valid or alike
        if valid and (series := _series(text, valid)):
            return series
        if meant:
            best = valid[-1] if valid else max(reversed(meant), key=_length)
            best.rivals = len(meant) - 1
            return best
        strays += answers if rank >= Rank.INLINE else []
    if last and last.scan.state is State.CUT and last.rank > Rank.MARK:
        return Answer(last)
    return max(strays, key=_length, default=None)


def _answer(text: str, candidate: Candidate, judge: Judge) -> Answer:
    whole = candidate.scan.state is State.WHOLE
    return Answer(candidate, judge.judge(read(text, candidate)) if whole else None)


def _answers(text: str, candidates: Sequence[Candidate], judge: Judge) -> list[Answer]:
    answers = []
    for candidate in candidates:
        try:
            answers.append(_answer(text, candidate, judge))
        except DragomanError:
            # It is past a limit. That matters only if it may be the answer.
            if _kind_fits(text, candidate, judge):
                raise
    return answers


def _is_empty(answer: Answer) -> bool:
    return answer.judgement is not None and answer.judgement.value == {}


def _length(answer: Answer) -> int:
    return answer.candidate.end - answer.candidate.start


def _wants_array(judge: Judge) -> bool:
    shapes, root = judge.guide.shapes, [judge.guide.root]
    return judge.plan is None and shapes.admits(root, "array") and not shapes.admits(root, "object")


def _kind_fits(text: str, candidate: Candidate, judge: Judge) -> bool:
    kind = _KIND_BY_OPENER.get(text[candidate.start], "number")
    # A plan may wrap any root in an object.
    return (judge.plan is not None and kind == "object") or judge.guide.shapes.admits(
        [judge.guide.root], kind
    )


def _resembles(text: str, answer: Answer, judge: Judge) -> bool:
    candidate = answer.candidate
    if not _kind_fits(text, candidate, judge):
        return False
    names = [name for node in possible([judge.guide.root]) for name in node.properties]
    if text[candidate.start] != "{" or not names:
        return True
    if answer.judgement and isinstance(answer.judgement.value, dict):
        return any(name in answer.judgement.value for name in names)
    span = text[candidate.start : candidate.end]
    return any(name in span for name in names)


def _series(text: str, valid: list[Answer]) -> Answer | None:
    """Different values with no word between them are a list, of which none is the whole answer."""
    last = valid[-1]
    for before, after in zip(valid[-2::-1], valid[:0:-1], strict=True):
        if (
            text[before.candidate.end : after.candidate.start].strip(", \t\r\n")
            or after.candidate.rank is Rank.MARK
        ):
            return None
        if before.judgement and last.judgement and dump(before.judgement.value) != dump(last.judgement.value):
            fault = Scan(
                State.BROKEN, after.candidate.start, cause="one value was expected, and another follows"
            )
            return Answer(Candidate(before.candidate.start, last.candidate.end, last.candidate.rank, fault))
    return None
