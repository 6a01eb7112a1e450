"""On-disk storage: the job results that a later run reuses, and the records of this run."""

import json
import pickle
import sqlite3
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cs_image.errors import InputError

Record = dict[str, Any]
"""A JSON object that describes one input image, or one job in that record's "runs"."""

_SCHEMA = "CREATE TABLE IF NOT EXISTS jobs (key TEXT PRIMARY KEY, result TEXT, tiles BLOB)"


class JobResult(NamedTuple):
    """A job's columns of compare.csv, and the PNG of its contact sheet tiles."""

    values: Record
    tiles: bytes | None = None

    @classmethod
    def from_error(cls, message: str, status: str = "failed") -> JobResult:
        """Create the result of a job that has no scores."""
        return cls({"status": status, "error": message})


class ResultCache:
    """Job results in an SQLite file, which stays consistent if the process is killed.

    The first `put` creates the file. If `path` is None, nothing is cached.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def get(self, key: str) -> JobResult | None:
        """Return the cached result, or None."""
        if self._path is None or not self._path.exists():
            return None
        rows = self._execute(self._path, "SELECT result, tiles FROM jobs WHERE key = ?", key)
        return next((JobResult(json.loads(values), tiles) for values, tiles in rows), None)

    def put(self, key: str, result: JobResult) -> None:
        """Cache `result` unless it is a failure, which the next run should retry."""
        if self._path is not None and "error" not in result.values:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            row = key, json.dumps(result.values), result.tiles
            self._execute(self._path, "REPLACE INTO jobs VALUES (?, ?, ?)", *row)

    def close(self) -> None:
        """Close the database connection."""
        if self._connection is not None:
            self._connection.close()

    def _execute(self, path: Path, statement: str, *parameters: object) -> list[Any]:
        try:
            if self._connection is None:
                self._connection = sqlite3.connect(path, isolation_level=None)
                self._connection.execute(_SCHEMA)
            return self._connection.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot access the result cache {path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} is corrupt ({error}); delete it and run again") from error


class RecordStore:
    """An append-only list in a temporary file, so that memory use is independent of its length."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, self._file.close)
        for record in records:
            self.append(record)

    def append(self, record: Record) -> None:
        """Write `record` to the end of the file."""
        self._file.seek(self._size)
        self._size += self._file.write(pickle.dumps(record))

    def __iter__(self) -> Iterator[Record]:
        offset = 0  # Each iterator has its own, because all share the file position.
        while offset < self._size:
            self._file.seek(offset)
            record = pickle.load(self._file)
            offset = self._file.tell()
            yield record

    def __reduce__(self) -> tuple[type, tuple[list[Record]]]:
        return RecordStore, (list(self),)
