"""The bytes of one file of a case, be it plain, compressed or a block of a collated file."""

import functools
import gzip
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scalesplit.data.readers.contents import wrap_errors

# Enough for a header, and for what stands between it and a field's values.
HEAD_BYTES = 2**13

_HEADER = re.compile(rb"FoamFile\s*\{[^}]*\}")
_COMMENT = re.compile(rb'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
# The length of a block, after its processor's name as a comment or as a keyword.
_BLOCK = re.compile(rb"(?i)processor\d+\s+(?:List<char>\s+)?(\d+)\s*\(?")


@dataclass(frozen=True)
class Part:
    """The whole mesh, or one processor's share of it, with its fields."""

    folder: Path
    # The processor's place in collated files.
    block: int | None = None

    def path(self, name: str) -> Path:
        """The file that OpenFOAM would read: the plain one, unless only a compressed one exists."""
        plain, packed = self.folder / name, self.folder / f"{name}.gz"
        return packed if not plain.exists() and packed.exists() else plain

    def names(self, time: str) -> set[str]:
        """The files of a time folder."""
        folder = self.folder / time
        files = filter(Path.is_file, folder.iterdir()) if folder.is_dir() else ()
        return {file.name.removesuffix(".gz") for file in files}

    def read(self, name: str, limit: int = -1) -> bytes:
        """A file as it would be stored for this part alone, or its first `limit` bytes."""
        path = self.path(name)
        with wrap_errors(path):
            if self.block is None or not (blocks := _blocks(path)):
                return _read(path, 0, limit)
            start, size = blocks[self.block]
            text = _read(path, start, size if limit < 0 else min(size, limit))
            if header(text):
                return text
            return header(_read(path, blocks[0][0], HEAD_BYTES)) + b"\n" + text


def header(text: bytes) -> bytes:
    """A file up to the end of its FoamFile dictionary; empty if it has none."""
    match = _HEADER.search(text, 0, HEAD_BYTES)
    return text[: match.end()] if match else b""


def uncommented(text: bytes) -> bytes:
    return _COMMENT.sub(lambda match: match[1] or b" ", text)


def entry(text: bytes, key: str) -> str:
    """The last value that a dictionary gives for `key`, at any depth; empty if it gives none."""
    pattern = rb'(?:^|[\s;{}])%s\s+("[^"]*"|[^;]*)(?=;)' % re.escape(key.encode())
    values = re.findall(pattern, uncommented(text))
    return values[-1].decode(errors="replace").strip().strip('"') if values else ""


def count_blocks(path: Path) -> int:
    with wrap_errors(path):
        return len(_blocks(Part(path.parent).path(path.name)))


def collate(name: str, texts: Sequence[bytes]) -> bytes:
    """One file of the processors' files, of which only the first keeps its header."""
    entries = "version 2.0", "format binary", "class decomposedBlockData", f"object {name}"
    opening = "FoamFile\n{\n" + "".join(f"    {line};\n" for line in entries) + "}\n"
    blocks = [texts[0], *(text[len(header(text)) :] for text in texts[1:])]
    return opening.encode() + b"".join(
        b"\n// Processor%d\n%d\n(%s)\n" % (number, len(block), block)
        for number, block in enumerate(blocks)
    )


def _read(path: Path, start: int, size: int) -> bytes:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        file.seek(start)
        return file.read(size)


def _blocks(path: Path) -> list[tuple[int, int]]:
    status = path.stat()
    return _find_blocks(path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=1024)
def _find_blocks(path: Path, *_version: int) -> list[tuple[int, int]]:
    """The start and size of each block; none if the file is not collated."""
    opening = header(_read(path, 0, HEAD_BYTES))
    blocks, position = [], len(opening)
    if entry(opening, "class") == "decomposedBlockData":
        while match := _BLOCK.search(_read(path, position, 512)):
            blocks.append((position + match.end(), int(match[1])))
            position = sum(blocks[-1])
    return blocks
