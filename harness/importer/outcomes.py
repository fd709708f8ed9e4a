"""Whether a row of a user's table says that its code failed. A doubt leaves the row out, with a message."""

import re
from typing import Literal, NamedTuple

from harness.errors import UserError
from harness.records import Status

# In a column that is `passed`, yes means sound, and in one that is `failed` the opposite. An `error` may be
# a message or a size. A `status` must be understood, and a `result` need not.
Kind = Literal["passed", "failed", "error", "status", "result", "note"]
NOTHING = ("", "-", "\u2013", "\u2014", "n/a", "na", "null", "none", "?")
_HEADINGS: dict[Kind, str] = {
    "status": r"^(?!exit|return).*\b(?:status|verdict)\b|^(?:p f|(?:pass|ok)\w* (?:or )?fail\w*)$",
    "failed": r"\b(?:fail(?:s|ed|ures?)?|wrong|incorrect|invalid|broken|crash(?:e[sd])?|mismatch(?:e[sd])?)\b"
    r"|^(?:has |is |n |num )?(?:errors|nans?|(?:exit|return) ?(?:code|status)|rc)$",
    "error": r"^(?:has |max |abs |rel )*(?:err|error|exception)(?: message| msg)?$",
    "passed": r"\b(?:correct(?:ness)?|pass(?:ed|ing|es \w+)?|ok|valid(?:ated)?|verified"
    r"|succe(?:ss|ssful|eded)|works|sane|right|match(?:e[sd])?|allclose|accurate)\b|^[✓✔✅]",
    "result": r"\b(?:results?|outcome|state|test(?:s|ed)?|check(?:s|ed)?|accuracy|numerics|validation"
    r"|verification|stability|passes|compile[sd])\b",
}
_FAILURES: dict[Status, str] = {  # of several, the first is the cause
    "wrong": r"wrong|incorrect|inaccurate|mismatch(?:e[sd])?|nans?",
    "compile_error": r"(?:compil\w+|build) (?:errors?|fail\w*)|failed(?: to)? (?:compile|build)",
    "timeout": r"time[d ]*outs?|oom|out of memory",
    "crash": r"crash\w*|segfault\w*|sig(?:segv|abrt)|illegal (?:memory access|address)|hangs?|hung",
    "runtime_error": r"(?:runtime ?)?errors?|err|exception",
}
_ANY_FAILURE = r"fail\w*|invalid|broken?|buggy|garbage|disqualified|hacked"
_FAILURE = re.compile(rf"\b(?:{'|'.join(_FAILURES.values())}|{_ANY_FAILURE})\b")
_SUSPECT = re.compile(
    rf"{_FAILURE.pattern}|\b(?:bugs?|flaky|unstable|diverge[sd]|races?|racy)\b|\werror\b"
    r"|\b(?:dnf|cheat\w*|all zeros|rejected by)\b"
    r"|\b(?:do not|don.t) (?:use|submit)\b|\b(?:exceed\w*|out(?:side| of)|over) (?:the )?[ar]?tol"
)
_PASS = r"(?:ok(?:ay)?|pass\w*|succe\w+|correct|valid(?:ated)?|verified|accurate|match(?:e[sd])?|work\w*)"
# These say what became of an experiment, and nothing against its answers.
_HARMLESS = re.compile(
    r"\b(?:keep|kept|discard\w*|revert\w*|abandoned|superseded|slower|faster|regress\w+|improve\w+|baseline"
    r"|best|promoted|submitted|confirmed|accepted|done|completed?|finished|ranked|same|good)\b"
)
_FILLER = re.compile(
    r"\b(?:s?\d\w*|[nµum]s|tests?|checks?|lb|leaderboard|benchmark|ranked|run|correctness|accuracy|verification"
    r"|validation|numerical\w*|results?|outputs?|answers?|values?|shapes?|cases?|gives|is|on|at|in|the|all)\b"
)
_REWORDINGS = (
    (r"[❌✗✘✖✕❎☒🚫⛔🔴👎💥]|^\u00d7$|:(?:x|cross_mark|no_entry\w*):", ", cross ,"),
    (r"[✓✔✅☑🟢👍]|:\w*check_mark:", ", ok ,"),
    (r"⚠|:warning:", ", flaky ,"),
    (r"_", " "),
    (r"\berr(?:or)?[ :=<~]{0,3}\d+[.e]-?\d", "0"),
    (rf"\b(?:no|0|zero|without|never) {_FAILURE.pattern}|\b(?:max|abs|rel|std|mean)\w* err(?:or)?\b", ""),
    (
        rf"\b(?:did|does|do|is|could|ca|wo)?(?: ?not|n['\u2019]t|never) (?:{_PASS}|(?=compile|build))",
        " failed ",
    ),
)
_COUNT = re.compile(r"\b(pass\w{0,3}:? \(?)?(\d{1,6}) ?(?:/|of) ?(\d{1,6})\b((?: \w+)? pass| tests)?")
_YES, _NO = ("yes", "y", "true", "t", "p"), ("no", "n", "false", "f")


class Remark(NamedTuple):
    """A cell that may say whether its row failed."""

    heading: str
    kind: Kind
    text: str


def kind_of(heading: str) -> Kind:
    words = " ".join(re.findall(r"[^\W_]+|[✓✔✅]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))
    return next((kind for kind, pattern in _HEADINGS.items() if re.search(pattern, words)), "note")


def status_of(cells: list[Remark], has_times: bool) -> tuple[Status, str]:
    """With the words that say so."""
    said = [(heading, kind, text, _read(text, kind, has_times)) for heading, kind, text in cells]
    for status in _FAILURES:
        for heading, _, text, found in said:
            if found == status:
                return status, f"{heading}: {text}"
    # Notes often tell of a failure that was mended, so a column that only says `pass` settles them.
    has_passed = any(
        found == "ok" and (kind == "passed" or (kind != "note" and text.lower() in ("pass", "passed")))
        for _, kind, text, found in said
    )
    for heading, kind, text, found in said:
        if found == "doubt" and (kind == "passed" or text.startswith("~~") or not has_passed):
            start = max(word.start() - 30, 0) if (word := _SUSPECT.search(text.lower())) else 0
            remedy = "write yes or no there" if kind == "passed" else "write yes or no in a column `correct`"
            raise UserError(
                f"{text[start : start + 60]!r} under `{heading}` may mean that it failed; {remedy}"
            )
    return "ok", ""


def failure_in(text: str) -> Status | None:
    """Of a note in place of a time, or beside one."""
    found = _read(text, "result", has_times=False) if text.lower() not in ("nan", *_NO) else None
    return None if found in ("ok", "doubt") else found


def _read(text: str, kind: Kind, has_times: bool) -> Status | Literal["doubt"] | None:
    text = " ".join(text.lower().split())
    if text in NOTHING or (text == "nan" and kind == "note"):
        return "doubt" if kind == "passed" and has_times else None  # as where only a pass gets a tick
    if text.startswith("~~") or (text == "nan" and kind != "result"):  # pandas writes nan for nothing
        return "doubt"
    if kind != "note" and text in (*_YES, *_NO):
        return "ok" if (text in _YES) != (kind in ("failed", "error")) else "wrong"
    if kind == "result" and text in ("x", "0", "ng", "nok", "ko", "bad"):
        return "doubt"
    if number := re.fullmatch(r"(-?\d*[.,]?\d+(?:e[-+]?\d+)?) ?(%?)", text if len(text) < 50 else ""):
        value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        if kind == "failed":
            return "wrong" if value else None
        if kind == "passed" and value in (0, 1):
            return "ok" if value else "wrong"
        return "doubt" if kind in ("passed", "status") else None
    return _read_words(text, kind)


def _read_words(text: str, kind: Kind) -> Status | Literal["doubt"] | None:
    def counted(count: re.Match[str]) -> str:
        is_of_passes = count[1] or count[4] or (count[0] == text and kind in ("passed", "status", "result"))
        return "" if not is_of_passes else " pass" if int(count[2]) >= int(count[3]) else " fail"

    text = _COUNT.sub(counted, text)
    for pattern, plain in _REWORDINGS:
        text = re.sub(pattern, plain, text)
    # Elsewhere a cross may stand for a feature that is off, or an idea that was dropped.
    is_alone = not re.search(r"\w", _FILLER.sub("", text.replace(", cross ,", "")))
    means_failure = kind == "passed" or (kind in ("status", "result") and is_alone)
    cross = ", failed ," if means_failure else "," if _HARMLESS.search(text) else ", flaky ,"
    text = text.replace(", cross ,", cross)
    for clause in re.split(r"[.,;:!()\[\]\u2013\u2014]| - ", text):
        rest = re.sub(_PASS, "", _FILLER.sub("", _FAILURE.sub("", clause)))
        if _FAILURE.search(clause) and not re.search(r"\w", rest):
            causes = (status for status, words in _FAILURES.items() if re.search(rf"\b(?:{words})\b", clause))
            return next(causes, "wrong")  # with no cause given, it is trusted on no shape
    if _SUSPECT.search(text) or (kind in ("failed", "error") and re.search(r"[a-z]{3}", text)):
        return "doubt"
    if re.search(rf"\b{_PASS}\b", text):
        return "ok"
    return "doubt" if kind in ("passed", "status") and not _HARMLESS.search(text) else None
