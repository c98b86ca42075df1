"""One encoding option for a data set and its companion files, and a record of what they were read in."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from genoval.common.errors import InputError
from genoval.io.files import open_text


class Decoder:
    def __init__(self, encoding: str | None = None) -> None:
        self.encoding = encoding
        self._used: set[str] = set()
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise InputError(f'Unknown encoding {encoding!r}. Give one such as "cp1250" or "latin1".') from None

    @contextmanager
    def open(self, path: Path, *, sample: int = 1 << 20) -> Iterator[IO[str]]:
        with open_text(path, self.encoding, sample=sample) as stream:
            self._used.add(stream.encoding)  # type: ignore[attr-defined]
            yield stream

    def decode(self, text: bytes, path: Path) -> str:
        """Names that another library took from the file as bytes."""
        self._used.add(encoding := self.encoding or "utf-8")
        try:
            return text.decode(encoding)
        except UnicodeError:
            raise InputError(
                f'{path} has names that are not in {encoding}. Give their encoding, as in encoding="cp1250" '
                "(--encoding cp1250)."
            ) from None

    @property
    def other_than_utf8(self) -> str | None:
        """For the data table."""
        names = {codecs.lookup(encoding).name for encoding in self._used} - {"ascii", "utf-8", "utf-8-sig"}
        return ", ".join(sorted(names)) or None
