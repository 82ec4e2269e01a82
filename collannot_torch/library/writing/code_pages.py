"""Text that does not say what code page it is in: ID3v1, a WAV's INFO list, and cue sheets."""

import re
from contextlib import suppress

from collannot_torch.library.writing.formats.blocks import decoded, encoded

_SHEET_CODE_PAGES = ["cp1251", "cp932", "gb18030", "cp949", "big5", "cp1253", "cp1252"]
_WINDOWS_LETTERS = {byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(0x80, 0x100)}
_AS_WESTERN = _WINDOWS_LETTERS | {0xDC00 + byte: letter for byte, letter in _WINDOWS_LETTERS.items()}

_VOWEL, _CONSONANT, _SHARED = "[aeiouáéíóú]", "[b-df-hj-np-tv-xz]", "[àáâäåçéëíîóôöúüßšž]"
_WESTERN = re.compile(
    rf"""
    # Letters and signs that are the same in the code page of Central Europe, or rare there.
      (?<=[a-z]){_SHARED}{{1,2}} | {_SHARED}{{1,2}}(?=[a-zãõ]) | (?<!\w)[àáåéèí](?=\ [a-z])
    | (?<=[a-z])[\u2019\xb4…®] | [\u2019\xb4](?=n\b) | (?<=\ )[\u2013\u2014](?=\ ) | (?<!\w)© | (?<=[n0-9])[°º]
    | (?<!\w)[«“¿¡](?=(?-i:[A-Z])[a-z]) | (?<=[a-z!?.])[»”](?!\w)
    # Letters that are other letters there (è is č, ñ is ń), in the places where Western words have them.
    | (?<![aeoy])è(?=[bcdfglmpqrstvz][hlru]?e) | (?<={_CONSONANT})è(?=ne|s?\b) | (?<=cio)è | (?<=po)è(?=[mt]e)
    | (?<={_VOWEL})ñ(?={_VOWEL}) | (?<!i)ê(?=([lmntv]|ch)e|tr|[st]\b|nci) | (?<=voc)ê | œ(?=u) | (?<=[ao])ï(?=[cfnv])
    | ã(?=[oe]) | (?<=h)ã\b | õ(?=e) | (?<!{_VOWEL})(?<!y)[æø](?!{_VOWEL}) | (?<=[os])û | (?<=br|fl)û
    | (?<=[lsh])ì\b | (?<=ed)ì\b | (?<={_CONSONANT})ò\b | (?<=ci|pu)ò\b | (?<=[io])ù\b
    """,
    re.IGNORECASE | re.VERBOSE,
)


def can_be_copied(text: str) -> bool:
    """Whether a text is Unicode, or else spelt as Western words are. ID3v2 calls any other bytes Latin-1 too."""
    if not re.search("[\udc80-\udcff]", text):
        return True
    western = encoded(text).decode("latin-1").translate(_AS_WESTERN)
    return _WESTERN.sub("", western).isascii() and not re.search("[^\0-\x7f]{4}", western)


def readable(text: str) -> str:
    """A tag's text as people would read it, with the bytes that are not UTF-8 taken as Western."""
    return decoded(encoded(text)).translate(_AS_WESTERN).strip()


def text_of_sheet(data: bytes) -> str:
    """A sheet does not say what its encoding is, and most are in the code page of the computer that made them."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    with suppress(UnicodeDecodeError):
        return data.decode()
    # Western words have an accent here and there, while other scripts have runs of bytes beyond ASCII.
    if not re.search(rb"[\x80-\xff]{3}|[\x81-\x83].[\x81-\x83]", data):
        return data.decode("cp1252", "replace")
    from charset_normalizer import from_bytes

    titles = b" ".join(line.partition(b'"')[2].rpartition(b'"')[0] for line in data.splitlines() if not line.isascii())
    guess = from_bytes(titles, cp_isolation=_SHEET_CODE_PAGES).best()
    return data.decode(guess.encoding if guess else "cp1252", "replace")
