"""One file: its format, its lines, and whether it is still the file that was found."""

import codecs
import gzip
import io
import platform
import re
import zipfile
import zlib
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from regretless.core.errors import InputError, listed, shown
from regretless.tables.limits import MAX_LINE_CHARACTERS

PARQUET = {".parquet", ".parq", ".pq"}
WORKBOOK = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
JSON_LINES = {".jsonl", ".ndjson", ".json"}
SEPARATORS = {".csv": ",", ".tsv": "\t"}

_OTHER_FORMATS = {
    "a Stata file": ".dta",
    "an SPSS file": ".sav .zsav .por",
    "a SAS file": ".sas7bdat .xpt",
    "an R data file": ".rds .rda .rdata",
    "a MATLAB file": ".mat",
    "an Arrow (Feather) file": ".feather .arrow .ipc",
    "an ORC file": ".orc",
    "an Avro file": ".avro",
    "an HDF5 file": ".h5 .hdf5",
    "a NumPy file": ".npy .npz",
    "a pickle": ".pkl .pickle",
    "a database": ".sqlite .sqlite3 .db .duckdb .mdb .accdb",
    "a document": ".pdf .doc .docx .numbers",
    "an archive other than zip or gzip": ".7z .rar .tar .tgz .bz2 .xz .zst",
}
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|!--)", re.I)
_BLOCK = 2**16  # characters
_STRAY = re.compile("[\ud800-\udfff]")  # what stands for a byte that is not of the encoding
_END_BYTES = 16_384


def extension(path: PurePath | str) -> str:
    return PurePath(re.sub(r"\.gz(ip)?$", "", PurePath(path).name.lower())).suffix


def is_bookkeeping(name: str) -> bool:
    """Spark, Hive and macOS keep their own records, and unfinished parts, under such names."""
    return name.startswith((".", "_")) and "=" not in name


class _Stamp(NamedTuple):
    size: int
    end: int  # a hash of the last bytes
    time: int
    host: str  # a cluster's worker may have its own copy, with another time


@dataclass(frozen=True)
class File:
    path: str  # absolute, or an address on object storage
    format: str = ".parquet"  # as its usual extension
    start: bytes = b""
    member: str | None = None  # the table within a zip file
    stamp: _Stamp | None = None  # None for a pipe, and on object storage

    @staticmethod
    def at(path: Path) -> "File":
        name, format, member = str(path.absolute()), extension(path), None
        status = path.stat()
        if not path.is_file():  # a pipe, which can be read only once
            return File(name, format)
        start, end = _bytes_before(name, 512), _bytes_before(name, status.st_size)
        if start.startswith(b"PAR1") and end.endswith(b"PAR1"):
            format = ".parquet"
        elif format in ("", ".zip", ".txt", *SEPARATORS) and start.startswith(b"PK\x03\x04"):
            member = _zipped_table(name)
            format = ".xlsx" if member is None else extension(member)
        stamp = _Stamp(status.st_size, xxh3_64_intdigest(end), status.st_mtime_ns, platform.node())
        return File(name, format, start, member, stamp)

    def check_format(self) -> None:
        if _WEB_PAGE.match(self.start):
            raise InputError(
                "it is a web page, not a table. Was the page saved in place of the file that it "
                "shows? Use its link to download the raw file"
            )
        for what, extensions in _OTHER_FORMATS.items():
            if self.format in extensions.split():
                raise InputError(f"it is {what}; save its table as CSV or Parquet")
        if self.member is not None and self.format in PARQUET | WORKBOOK:
            raise InputError(f"it holds {shown(self.member)}; unzip it first")

    def check_unchanged(self) -> None:
        """Lines may be added at its end, as they are to a live log."""
        if self.stamp is None:
            return
        size, end, time, host = self.stamp
        now = Path(self.path).stat()
        rewritten = now.st_size == size and now.st_mtime_ns != time and platform.node() == host
        if rewritten or xxh3_64_intdigest(_bytes_before(self.path, size)) != end:
            raise InputError("it changed while it was being read; try again once it is written")

    def lines(self, encoding: str | None = None) -> Generator[str]:
        number, codec = 0, _codec(encoding)
        try:
            with ExitStack() as stack:
                raw: Any = stack.enter_context(Path(self.path).open("rb"))
                if self.member is not None:
                    raw = stack.enter_context(zipfile.ZipFile(raw).open(self.member))
                if raw.peek(2).startswith(b"\x1f\x8b"):
                    raw = gzip.GzipFile(fileobj=raw)
                text = stack.enter_context(io.TextIOWrapper(raw, codec, "surrogateescape"))
                while block := text.read(_BLOCK) + text.readline(MAX_LINE_CHARACTERS):
                    lines = io.StringIO(block, newline="\n").readlines()
                    if not number and "\0" in lines[0]:
                        raise UnicodeError
                    if len(block) < MAX_LINE_CHARACTERS and (
                        block.isascii() or not _STRAY.search(block)
                    ):
                        number += len(lines)
                        yield from lines
                        continue
                    for line in lines:  # to name the one at fault
                        if len(line.removesuffix("\n")) >= MAX_LINE_CHARACTERS:
                            raise InputError(
                                f"line {number + 1} is past the limit of "
                                f"{MAX_LINE_CHARACTERS:,} characters"
                            )
                        line.encode()
                        number += 1
                        yield line
        except UnicodeError:
            raise InputError(
                f"line {number + 1} is not {encoding or 'UTF-8'} text. Name its encoding, as in "
                "--encoding cp1252 for a file from Excel on Windows, or --encoding utf-16; or "
                "save it as 'CSV UTF-8'"
            ) from None
        except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"it is cut short or damaged ({error})") from None
        except RuntimeError as error:  # a zip file's password, or its method of compression
            raise InputError(f"unzip it first ({error})") from None
        self.check_unchanged()


def _bytes_before(path: str, end: int) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(end - file.seek(max(end - _END_BYTES, 0)))


def _zipped_table(path: str) -> str | None:
    """The one file in a zip file, or None if it is a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [each.filename for each in archive.infolist() if not each.is_dir()]
    except zipfile.BadZipFile:
        raise InputError("the zip file is cut short or damaged") from None
    if "[Content_Types].xml" in names or "mimetype" in names:
        return None
    names = [name for name in names if not any(map(is_bookkeeping, name.split("/")))]
    tables = [name for name in names if extension(name) in {*SEPARATORS, *PARQUET, *WORKBOOK}]
    if len(tables or names) != 1:
        raise InputError(f"it holds {listed(names) or 'nothing'}; unzip it, and name the table")
    return (tables or names)[0]


def _codec(encoding: str | None) -> str:
    try:
        "".encode(name := codecs.lookup(encoding or "utf-8").name)  # refuses zip, hex and the like
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{shown(encoding)} is not an encoding, such as cp1252") from None
    return "utf-8-sig" if name == "utf-8" else name
