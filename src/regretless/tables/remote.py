"""Finding Parquet files on object storage. Polars does the reading, with its own credentials."""

from pathlib import PurePosixPath

import polars as pl

from regretless.core.errors import InputError
from regretless.tables.paths import PARQUET, is_bookkeeping

_SCHEMES = ("s3://", "s3a://", "gs://", "gcs://", "az://", "abfs://", "abfss://")


def is_remote(name: str) -> bool:
    return name.startswith(_SCHEMES)


def remote_files(url: str) -> list[str]:
    """The Parquet file at that address, else those of that folder or pattern."""
    from polars.io._expand_paths import _expand_paths  # it has no public way to list files

    is_pattern = any(sign in url for sign in "*?[")
    folder = url.rstrip("/") + "/"
    try:
        # A folder may be named like a file, as Spark's often are.
        found = _expand_paths(url if is_pattern else folder + "**/*").collect()["path"].to_list()
    except (pl.exceptions.PolarsError, OSError) as error:
        detail = str(error).partition("\n")[0][:300]
        raise InputError(f"check the address and the credentials ({detail})") from None
    if not is_pattern:
        found = [f for f in found if not is_bookkeeping(f.removeprefix(folder).split("/"))] or [url]
    files = sorted(file for file in found if PurePosixPath(file).suffix.lower() in PARQUET)
    if not files:
        raise InputError("no .parquet file is there; download other formats first")
    return files
