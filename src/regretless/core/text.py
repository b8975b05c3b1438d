"""What a string is: a label, a time, or free text with words."""

import re
from datetime import datetime
from unicodedata import normalize

MOST_WORDS = 256  # the different words of one text that are read

# Scripts that are written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_UNSPACED_PHRASE = re.compile(f"(?:[^{_UNSPACED}]*[{_UNSPACED}]){{5}}")
# \w leaves out the combining marks with which Indic scripts, Arabic and Hebrew write vowels.
_WORD = re.compile(r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff]+")
# The same for ASCII, several times as quickly: letters to lower case, and all else to spaces.
_ASCII_WORDS = bytes(code if _WORD.match(chr(code)) else ord(" ") for code in range(256)).lower()
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:\d\d)", re.ASCII)


def as_time(text: str) -> datetime | None:
    """The time that ISO 8601 text spells, since JSON has no other way to hold one."""
    if text[4:5] == "-" and _ISO_DATE.match(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    return None


def is_free_text(text: str) -> bool:
    """Three words or more, or five characters of a script without spaces."""
    if len(text.split(None, 2)) > 2:
        return True
    return not text.isascii() and _UNSPACED_PHRASE.match(text) is not None


def words(text: str) -> list[bytes]:
    """Each word once, in UTF-8. Without spaces, every character and pair of them counts as one."""
    text = text[: 64 * MOST_WORDS]
    if text.isascii():
        found = text.encode().translate(_ASCII_WORDS).split()
    else:
        text = normalize("NFKC", text)
        parts = _WORD.findall(_UNSPACED_RUN.sub(" ", text).casefold())
        for run in _UNSPACED_RUN.findall(text):
            parts += [run[at : at + size] for at in range(len(run)) for size in (1, 2)]
        found = [normalize("NFC", part).encode() for part in parts]
    return list(dict.fromkeys(found))[:MOST_WORDS]
