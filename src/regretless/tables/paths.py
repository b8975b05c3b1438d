"""Finding local files and reading their lines."""

import glob
import gzip
import os
import zlib
from collections.abc import Generator, Iterable
from pathlib import Path

from regretless.core.errors import InputError
from regretless.tables.limits import MAX_LINE_CHARACTERS

PARQUET = {".parquet", ".parq", ".pq"}
WORKBOOK = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
JSON_LINES = {".jsonl", ".ndjson", ".json"}


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def local_path(name: str) -> Path:
    # Path.expanduser raises on a name such as Excel's "~$book.xlsx".
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_bookkeeping(names: Iterable[str]) -> bool:
    """Spark and Hive keep their own records, and unfinished parts, under such names."""
    return any(name.startswith((".", "_")) and "=" not in name for name in names)


def find_files(name: str) -> list[Path]:
    """The file of that name, else the Parquet files of that folder or pattern."""
    if "://" in name:
        raise InputError("only local files and s3://, gs:// or az:// are read; download it first")
    if not name:
        raise InputError("the path is empty")
    path = local_path(name)
    if path.is_dir():
        files = [f for f in path.rglob("*") if not is_bookkeeping(f.relative_to(path).parts)]
    elif path.exists():
        return [path]
    else:
        files = [Path(file) for file in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not files:
            raise InputError("there is no such file")
    files = sorted(file for file in files if extension(file) in PARQUET and not file.is_dir())
    if not files:
        raise InputError("no .parquet file is there; other formats are read one file at a time")
    return files


def read_lines(path: Path) -> Generator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS and line[-1] != "\n":
                    raise InputError(
                        f"line {number} is past the limit of {MAX_LINE_CHARACTERS:,} characters"
                    )
                if not line.isascii():
                    line.encode()  # a stray byte fails here, where its line is known
                yield line
    except UnicodeError:
        raise InputError(
            f"line {number} is not UTF-8 text; save the file with that encoding (in Excel, as "
            "'CSV UTF-8'), and end its name with .gz if it is gzipped"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"the gzip file is cut short or damaged ({error})") from None
