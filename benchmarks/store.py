"""What a controller's log costs. PostgreSQL runs if POSTGRESQL_URL names an empty database."""

import multiprocessing
import os
import pickle
import tempfile
import time
import uuid
from contextlib import contextmanager
from itertools import count

import numpy as np
import sqlalchemy as sa
from sklearn.linear_model import LogisticRegression

from sklearn_ordinal import RiskController, TunedRejectClassifier

from .common import race, show, simulate

# The rows that stand in for years of service. They have no label to wait for.
FILL = """WITH RECURSIVE old(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM old WHERE i < {n})
INSERT INTO risk_log SELECT -i, '"case-' || (i * CAST(7919 AS BIGINT) % 1000000007) || '"',
0, 'old', '1', 0.9, 0.8, '', 3, -1, 'null', '' FROM old"""
COPY = """INSERT INTO bare (id) SELECT replace(id, '"', '') FROM risk_log ORDER BY 1"""


@contextmanager
def database(kind):
    """Yield the URL of an empty database, and an engine on it."""
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/log.db" if kind == "sqlite" else os.environ["POSTGRESQL_URL"]
        engine, tables = sa.create_engine(url), sa.MetaData()
        if sa.inspect(engine).get_table_names():
            raise ValueError("POSTGRESQL_URL must name an empty database.")
        try:
            yield url, engine
        finally:
            tables.reflect(engine)
            tables.drop_all(engine)
            engine.dispose()


def kinds():
    return ["sqlite"] + ["postgresql"] * ("POSTGRESQL_URL" in os.environ)


def fit(inner=None):
    X, y = simulate(20_000, 20, n_levels=2)
    model = TunedRejectClassifier(inner or LogisticRegression(), max_risk=0.15, random_state=0)
    return model.fit(X, y), X, y


def cost(folder, sizes=(0, 10**7)):
    """Time a decision beside the model's prediction and an insert of its id, label and verdict.

    Both tables have the same number of rows, and an index on the id.
    """
    (model, X, y), rows, serial = fit(), [], count()

    def new_ids(size):  # in no order, as is hardest for an index
        return [f"case-{next(serial) * 104_729 % 1_000_000_007}-new" for _ in range(size)]

    for kind, n_logged in ((kind, n) for kind in kinds() for n in sizes):
        with database(kind) as (url, engine):
            controller = RiskController(model, store=url, random_state=0)
            controller.update(controller.decide(X).ids, y)
            columns = sa.Column("label", sa.Integer), sa.Column("rejected", sa.Boolean)
            bare = sa.Table(
                "bare", sa.MetaData(), sa.Column("id", sa.Text, primary_key=True), *columns
            )
            with engine.begin() as connection:
                bare.create(connection)
                if n_logged:
                    connection.execute(sa.text(FILL.format(n=n_logged)))
                    connection.execute(sa.text(COPY))
            os.sync()

            def plain(batch, engine=engine, bare=bare):
                labels, rejected = model.predict_with_reject(batch)
                values = zip(new_ids(len(batch)), labels.tolist(), rejected.tolist(), strict=True)
                with engine.begin() as connection:
                    connection.execute(
                        bare.insert(),
                        [dict(zip(bare.c.keys(), each, strict=True)) for each in values],
                    )

            def stored(batch, controller=controller):
                controller.decide(batch, ids=new_ids(len(batch)))

            rows.append([kind, n_logged])
            for batches in X[:200, None], X.reshape(20, 1000, -1):
                calls = {
                    f: lambda f=f, batches=batches: list(map(f, batches)) for f in (plain, stored)
                }
                times = [1e3 * each[1] / len(batches) for each in race(calls, most=6).values()]
                rows[-1] += [*times, times[1] / times[0]]
    header = [f"{size}: {what}" for size in (1, 1000) for what in ("bare, ms", "ours, ms", "ratio")]
    show("A stored decision", ["store", "logged rows", *header], rows)


def memory(folder):
    """Serve ten million rows in memory, and time single ones along the way."""
    (model, X, y), rows, served = fit(), [], 0
    controller = RiskController(model, random_state=0)
    for n_rows in 10**6, 10**7:
        start, n_new = time.perf_counter(), n_rows - served
        for part in np.resize(np.arange(20), n_new // 1000) * 1000:
            _, rejected, audited, ids = controller.decide(X[part : part + 1000])
            controller.update(ids[rejected | audited], y[part : part + 1000][rejected | audited])
        seconds, served, stored = time.perf_counter() - start, n_rows, pickle.dumps(controller)
        calls = model.predict_with_reject, pickle.loads(stored).decide
        found = race({f: lambda f=f: list(map(f, X[:200, None])) for f in calls}, most=4)
        singles = [5 * each[1] for each in found.values()]
        rows.append([n_rows, len(stored) / 1e6, 1e6 * seconds / n_new, *singles])
    header = ["rows served", "pickle, MB", "microseconds a row", "one row: model, ms", "ours, ms"]
    show("A controller in memory", header, rows)


class Slow(LogisticRegression):
    """Keeps a core busy for 5 ms."""

    def predict_proba(self, X):
        end = time.process_time() + 0.005
        while time.process_time() < end:
            pass
        return super().predict_proba(X)


def _work(controller, X, barrier, total, seconds=4):
    controller.decide(X[:1])
    barrier.wait()
    end, n_rows = time.perf_counter() + seconds, 0
    while time.perf_counter() < end:
        controller.decide(X[n_rows % len(X), None], ids=[uuid.uuid4()])
        n_rows += 1
    with total.get_lock():
        total.value += n_rows / seconds


def workers(folder):
    (model, X, _), rows, forks = fit(Slow()), [], multiprocessing.get_context("fork")
    for kind in kinds():
        rates = []
        for n_workers in 1, 2:
            with database(kind) as (url, _):
                shared = (
                    RiskController(model, store=url),
                    X,
                    forks.Barrier(n_workers),
                    forks.Value("d"),
                )
                running = [forks.Process(target=_work, args=shared) for _ in range(n_workers)]
                for each in running:
                    each.start()
                for each in running:
                    each.join()
                rates.append(shared[-1].value)
        rows.append([kind, *rates, rates[1] / rates[0]])
    show("Single rows a second, with a model that takes 5 ms", ["", "one", "two", "ratio"], rows)
