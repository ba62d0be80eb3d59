"""The store in SQLite or PostgreSQL, for several workers.

Writers take turns by a lock on the table ``risk_head``, which they hold for a few statements and
never while a model predicts. Its one row has the policy's news. The larger rest of the policy is in
``risk_policy``, and is read only when its version has changed.
"""

import json
import os
import re
import threading
import uuid
import weakref
from collections.abc import Hashable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Self

import numpy as np

from ..._utils.extras import require
from .account import ACCOUNT
from .entries import ENTRY, UNASKED, WAITING
from .lanes import LANE
from .log import COLUMNS, KnownIdError, Rows, Store, no_rows
from .policy import Policy

SCHEMA = 1
# A worker waits this many seconds for the others. PostgreSQL ends a writer that hangs as long.
TIMEOUT = 30
# Rows in one statement, well within both databases' limits on parameters.
CHUNK = 10_000

_OPEN = f"wrong = {WAITING} AND lane < {UNASKED}"
_TABLES = f"""
CREATE TABLE risk_head (schema_version INTEGER NOT NULL, version TEXT, news BLOB, new_names TEXT,
    has_dropped INTEGER);
CREATE TABLE risk_policy (fields TEXT, accounts BLOB, lanes BLOB, flight BLOB);
CREATE TABLE risk_log (position BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE, time BIGINT,
    model TEXT, label TEXT, confidence DOUBLE PRECISION, threshold DOUBLE PRECISION, reason TEXT,
    lane SMALLINT, wrong SMALLINT, truth TEXT, entries BLOB);
CREATE INDEX risk_queue ON risk_log (lane, position) WHERE {_OPEN};
INSERT INTO risk_head (schema_version) VALUES ({SCHEMA});
INSERT INTO risk_policy (fields) VALUES (NULL)"""
_HEAD = "SELECT version, news, new_names, has_dropped FROM risk_head"
# By whether it is SQLite, and whether it writes. A reader sees one moment, and may take its time.
_OPENINGS = {
    (True, True): ("BEGIN IMMEDIATE", _HEAD),
    (True, False): ("BEGIN", _HEAD),
    (False, True): (f"{_HEAD} FOR UPDATE",),
    (False, False): (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "SET LOCAL idle_in_transaction_session_timeout = 0",
        _HEAD,
    ),
}
_ARRAYS = {"accounts": ACCOUNT, "lanes": LANE, "flight": ENTRY}
_FIELDS = "seed", "names", "models", "n_rows", "batch", "new_since"
_ENGINES: weakref.WeakSet[Any] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # a connection that two processes share is corrupted
    os.register_at_fork(before=lambda: [engine.dispose() for engine in _ENGINES])


class Address(str):
    """A database's URL, whose password is neither shown nor stored."""

    def __str__(self) -> str:
        url = re.sub(r"(?i)\b\w*password=[^&]*&?", "", self[:]).rstrip("?&")
        return re.sub(r"(?s)^((?:[\w+]+:/{1,2})?+[^:/]*):.*@", r"\1@", url)

    def __repr__(self) -> str:
        return repr(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class SQLStore:
    """Implements `Store`. A new database starts from the policy and the rows of ``start``."""

    address: str | None

    def __init__(self, address: str, start: Store) -> None:
        self._sql, self.address = require("sqlalchemy", "sql"), address
        self._is_sqlite = str(address).startswith("sqlite")
        self._engine = self._connect(address)
        _ENGINES.add(self._engine)
        weakref.finalize(self, self._engine.dispose)
        self.policy, self.has_dropped = start.policy, start.has_dropped
        self._lock, self._stepped = threading.RLock(), start.policy
        self._version: str | None = None
        # Workers that start together must not both create the tables.
        alone = "BEGIN IMMEDIATE" if self._is_sqlite else "SELECT pg_advisory_xact_lock(7415)"
        with self._transaction(alone):
            if not self._sql.inspect(self._connection).has_table("risk_head"):
                # Only an INTEGER key is the row's own address in SQLite.
                types = ("BIGINT P", "INTEGER P") if self._is_sqlite else ("BLOB", "BYTEA")
                for statement in _TABLES.replace(*types).split(";"):
                    self._run(statement)
                self._save(None)
                self.append(start.latest(None))
            elif start.policy.models:
                raise ValueError(
                    f"The store {address!r} has a log already, so the one in memory cannot move "
                    "there. Name a new database, or make a new RiskController to join that log."
                )
            ((found,),) = self._run("SELECT schema_version FROM risk_head")
        if found > SCHEMA:
            raise ValueError(
                f"The store {address!r} has schema {found}, and the installed sklearn_ordinal "
                f"reads schemas up to {SCHEMA}. Upgrade sklearn_ordinal to open it."
            )

    def _connect(self, address: str) -> Any:
        url, usable = None, False
        with suppress(self._sql.exc.ArgumentError, TypeError, ValueError):  # may show a password
            url = self._sql.make_url(address[:])
            if url.get_backend_name() == "sqlite":
                usable = url.database not in (None, "", ":memory:")
            elif url.get_backend_name() == "postgresql":
                usable = "@" not in (url.host or "")
        if url is None or not usable:
            raise ValueError(
                "store must be None, which keeps the log in memory, or a URL such as "
                "'sqlite:///triage.db' or 'postgresql+psycopg://user@host/database'. Escape any "
                "'@' in a password as '%40'."
            )
        if self._is_sqlite:
            # With a write-ahead log, reading the history holds up no decision.
            engine = self._sql.create_engine(url.set(query={"timeout": str(TIMEOUT), **url.query}))
            settings = ["PRAGMA synchronous = FULL", "PRAGMA journal_mode = WAL"]
            # In a long log, each id in no order touches a page of its own. So allow 64 MB of them.
            settings += ["PRAGMA cache_size = 16000", "PRAGMA wal_autocheckpoint = 16000"]
        else:
            engine = self._sql.create_engine(url)
            names = "lock_timeout", "idle_in_transaction_session_timeout"
            settings = [f"SET {name} = '{TIMEOUT}s'" for name in names]

        @self._sql.event.listens_for(engine, "connect")
        def configure(connection: Any, record: object) -> None:
            for setting in settings:
                # SQLite does not wait for another worker that is changing the journal's mode.
                with suppress(engine.dialect.loaded_dbapi.OperationalError):
                    connection.cursor().execute(setting)
            connection.commit()

        return engine

    def _run(self, statement: str, values: Any = ()) -> Any:
        marked = statement if self._is_sqlite else statement.replace("?", "%s")
        return self._connection.exec_driver_sql(marked, values)

    @contextmanager
    def _transaction(self, *openings: str) -> Iterator[Any]:
        """Yield the result of the last of the opening statements."""
        try:
            with self._lock, self._engine.connect() as self._connection:
                try:
                    results = [self._run(statement) for statement in openings]
                except self._sql.exc.DBAPIError as error:
                    if not error.connection_invalidated:
                        raise
                    self._connection.rollback()  # the server has been restarted since the last call
                    results = [self._run(statement) for statement in openings]
                yield results[-1]
                self._connection.commit()
        except self._sql.exc.DBAPIError as error:
            error.add_note(
                f"The store {self.address!r} failed, so this call has no result. It is safe to "
                "repeat with the same ids. A controller from a pickle has lost its password: give "
                "it the URL again with set_params(store=...)."
            )
            raise

    @contextmanager
    def session(self, *, write: bool) -> Iterator[Self]:
        with self._transaction(*_OPENINGS[self._is_sqlite, write]) as head:
            version, news, new_names, self.has_dropped = head.one()
            if version != self._version:
                self._stepped, self._version = self._load(), version
            news, new_names = np.frombuffer(news, ENTRY), dict(json.loads(new_names))
            self.policy = before = self._stepped._replace(news=news, new_names=new_names)
            yield self
            if write and self.policy is not before:
                self._save(before)

    def _load(self) -> Policy:
        text, *arrays = self._run("SELECT fields, accounts, lanes, flight FROM risk_policy").one()
        fields = json.loads(text)
        fields |= zip(_ARRAYS, map(np.frombuffer, arrays, _ARRAYS.values()), strict=True)
        return Policy(**fields | {"names": dict(fields["names"]), "new_names": {}})

    def _save(self, before: Policy | None) -> None:
        policy = self.policy
        if before is None or policy.accounts is not before.accounts:
            fields = {name: getattr(policy, name) for name in _FIELDS}
            text = json.dumps(fields | {"names": list(policy.names.items())})
            arrays = (getattr(policy, name).tobytes() for name in _ARRAYS)
            statement = "UPDATE risk_policy SET fields = ?, accounts = ?, lanes = ?, flight = ?"
            self._run(statement, (text, *arrays))
            # Random, so that no version is mistaken for one that was rolled back or restored.
            self._stepped, self._version = policy, uuid.uuid4().hex
        names = json.dumps(list(policy.new_names.items()))
        statement = "UPDATE risk_head SET version = ?, news = ?, new_names = ?, has_dropped = ?"
        self._run(statement, (self._version, policy.news.tobytes(), names, int(self.has_dropped)))

    def append(self, rows: Rows) -> None:
        try:
            if values := _to_sql(rows, COLUMNS):
                self._run(f"INSERT INTO risk_log VALUES ({_marks(COLUMNS)})", values)
        except self._sql.exc.IntegrityError as error:
            raise KnownIdError from error

    def find(self, ids: list[Hashable]) -> Rows:
        found, keys = [], list(map(_encode, ids))
        for start in range(0, len(keys), CHUNK):
            part = tuple(keys[start : start + CHUNK])
            found += self._run(f"SELECT * FROM risk_log WHERE id IN ({_marks(part)})", part)
        return _from_sql(found)

    def relabel(self, rows: Rows) -> None:
        values = _to_sql(rows, ("wrong", "truth", "position"))
        self._run("UPDATE risk_log SET wrong = ?, truth = ? WHERE position = ?", values)

    def latest(self, n_rows: int | None) -> Rows:
        found = self._run("SELECT * FROM risk_log ORDER BY position DESC LIMIT ?", _limit(n_rows))
        return _from_sql(found.all()[::-1])

    def waiting(self, lane: int, n_rows: int | None) -> list[Hashable]:
        query = f"SELECT id FROM risk_log WHERE {_OPEN} AND lane = {lane} ORDER BY position LIMIT ?"
        return _decode(self._run(query, _limit(n_rows)).scalars().all())

    def drop(self, before: int) -> int:
        old = f"SELECT position FROM risk_log WHERE time < ? AND NOT ({_OPEN}) LIMIT {CHUNK}"
        count = self._run(f"DELETE FROM risk_log WHERE position IN ({old})", (before,)).rowcount
        if count:
            self._run("UPDATE risk_head SET has_dropped = 1")
        return int(count)


def _marks(values: Sized) -> str:
    return ", ".join("?" * len(values))


def _limit(n_rows: int | None) -> tuple[int]:
    return (2**62 if n_rows is None else int(n_rows),)


def _encode(value: Hashable) -> str:
    """Return an id or a label as JSON, which tells 7 from "7"."""
    return str(value) if type(value) is int else json.dumps(value)


def _decode(texts: Sequence[str]) -> list[Any]:
    return json.loads(f"[{','.join(texts)}]")


def _to_sql(rows: Rows, names: Any) -> list[tuple[Any, ...]]:
    encoders: dict[str, Any] = {"id": _encode, "label": cache(_encode), "truth": cache(_encode)}
    columns = (map(encoders[n], rows[n]) if n in encoders else rows[n].tolist() for n in names)
    return list(zip(*columns, strict=True))


def _from_sql(found: Sequence[Any]) -> Rows:
    if not found:
        return no_rows()
    columns: dict[str, Any] = dict(zip(COLUMNS, zip(*found, strict=True), strict=True))
    columns |= {name: _decode(columns[name]) for name in ("id", "label", "truth")}
    columns["entries"] = list(map(bytes, columns["entries"]))
    return {name: np.array(columns[name], dtype) for name, dtype in COLUMNS.items()}
