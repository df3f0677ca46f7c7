"""People's IDs: which texts can be one, and how one is kept without being readable."""

import hashlib
import re
from urllib.parse import unquote

import pandas as pd

from druthers.data.spreadsheet import unescape

_LONGEST_ID = 200
_PLACEHOLDER = re.compile(
    r"""
      .*(\{.*\}|\[.*\]).*               # {{%PROLIFIC_PID%}}, [%RID%], ${e://Field/id}
    | <.*> | \(.*\) | \$\w+ | :\w+
    | (?P<fence>[%$#@*~|]|__).+(?P=fence)  # %RID%, ##id##, *|UNIQID|*
    | ([a-z]+[ _-])*  # ID, YOUR_ID_HERE, RespondentID, ASSIGNMENT_ID_NOT_AVAILABLE
      (u?u|p|r|your|user|unique|worker|participant|panel(ist)?|resp(ondent)?)?id
      ([ _-]?(goes|here|not|available|number|value|placeholder))*
    | placeholder | (insert|replace)[ _-]?(me|here|this)
    | xxx+ | \?+ | undefined | null | none | nan | \#?n/a
    """,
    re.IGNORECASE | re.VERBOSE,
)
_AROUND_LINKS = " .,;!?)>\"'\u2019\u201d"  # what a sentence may leave on a link's end
_MOST_DIGITS = 3  # of a placeholder, as in [param1]; a GUID in braces has more


def is_id(text: str) -> bool:
    """Dots alone would, in the path of an address, lead to another page."""
    return len(text) <= _LONGEST_ID and text.isprintable() and bool(text.strip(". "))


def is_placeholder(text: str, parameter: str) -> bool:
    """Whether it stands where an ID should have been put, so that many people have it."""
    decoded = unquote(text).strip()
    bare = decoded.strip(_AROUND_LINKS)
    if bare.casefold() == parameter.casefold():
        return True
    has_few_digits = sum(map(str.isdigit, decoded)) <= _MOST_DIGITS
    return has_few_digits and any(map(_PLACEHOLDER.fullmatch, (text, decoded, bare)))


def readings(pasted: str) -> list[str]:
    """The IDs that it may stand for: as typed, or as a cell or a link of a download."""
    typed = "".join(filter(str.isprintable, pasted)).strip()
    cell = re.sub(r'^"(.*)"$', lambda quoted: quoted[1].replace('""', '"'), typed)
    linked = re.findall(r"^https?://[^?]*\?[^=]*=([^&]*)$", typed)
    found = [typed, *unescape(pd.Index([cell])), *map(unquote, linked)]
    return list(filter(None, dict.fromkeys(found)))


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def salted(salt: bytes, plain_digest: bytes) -> bytes:
    """Tells an ID that comes again, and matches nothing in another database."""
    return hashlib.sha256(salt + plain_digest).digest()


def masked(data: bytes, token: str) -> bytes:
    """Enciphers, or deciphers. The key is the respondent's token, which is not stored."""
    pad = hashlib.shake_256(token.encode()).digest(len(data))
    return bytes(byte ^ key for byte, key in zip(data, pad, strict=True))
