"""Several workers on one database, which are killed, locked out and cut off."""

import copy
import multiprocessing
import os
import pickle
import signal
import time

import numpy as np
import pytest
import sqlalchemy
from numpy.testing import assert_array_equal
from sklearn.base import clone

from sklearn_ordinal._selective.control import sql

from .conftest import PASSWORD, execute
from .streams import RISK, Stated, control, serve, stream, value

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.* may lead to deadlocks")


def start(target, *args):
    process = multiprocessing.get_context("fork").Process(target=target, args=args)
    process.start()
    return process


def report_decisions(controller, path, n_batches):
    X, y = stream(5)
    with path.open("a", buffering=1) as file:
        for _ in range(n_batches):
            batch = controller.decide(X)
            file.write("".join(f"{i} {int(r)}\n" for i, r in zip(*batch[3::-2], strict=True)))
            controller.update(batch.ids, y)


@forks
def test_forks_that_start_together_share_one_log(store, tmp_path):
    controller, paths = control(store=store), [tmp_path / f"{i}.txt" for i in range(3)]
    workers = [start(report_decisions, controller, path, 20) for path in paths]
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 3
    assert len({i for path in paths for i in np.loadtxt(path, int)[:, 0]}) == 300
    assert value(controller, "rows") == (300 if store else 0)


@forks
def test_killed_workers_lose_no_decision_that_they_returned(database, tmp_path):
    controller, rng = control(1, store=database), np.random.default_rng(0)
    controller.decide([[0.9]])  # so that each fork inherits an open store
    paths = [tmp_path / f"{i}.txt" for i in range(12)]
    for pair in zip(paths[::2], paths[1::2], strict=True):
        workers = [start(report_decisions, controller, path, 10**6) for path in pair]
        for worker, path in zip(workers, pair, strict=True):
            while worker.is_alive() and not (path.exists() and path.stat().st_size):
                time.sleep(0.01)
            time.sleep(0.03 * rng.random())
            worker.kill()
            worker.join()
            assert worker.exitcode == -signal.SIGKILL
    ids, rejected = np.vstack([np.loadtxt(path, int) for path in paths]).T
    assert_array_equal(controller.history(ids)["rejected"], rejected)
    # The accounts agree with the log, so no call was half written.
    log = controller.history().to_frame()
    answers = log[~log["rejected"]]
    assert log.index.tolist() == list(range(int(value(controller, "rows"))))
    assert value(controller, "waiting") == answers["truth"].isna().sum()
    assert value(controller, "errors", "lower") == (answers["truth"] == 1).sum()


def test_a_locked_database_answers_nothing(database, monkeypatch):
    monkeypatch.setattr(sql, "TIMEOUT", 0.2)
    controller, other = control(store=database), control(store=database)
    controller.decide([[0.9]], ids=["a"])
    engine = sqlalchemy.create_engine(database)
    with engine.connect() as connection:
        connection.exec_driver_sql("UPDATE risk_head SET has_dropped = 0")
        for call in lambda: controller.decide([[0.9]] * 50), lambda: controller.update(["a"], [0]):
            with pytest.raises(sqlalchemy.exc.OperationalError, match="safe to repeat"):
                call()
        assert value(controller, "rows") == 1  # reading goes on
    engine.dispose()
    controller.decide([[0.9]], ids=["b"])
    assert other.history()["id"].tolist() == ["a", "b"]


def test_a_failed_write_leaves_no_trace(database, monkeypatch):
    controller, reference, (X, y) = control(store=database), control(), stream(600)
    for each in controller, reference:
        serve(each, X, y)
    save = sql.SQLStore._save
    with monkeypatch.context() as patch:
        patch.setattr(sql.SQLStore, "_save", lambda *args: (save(*args), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            controller.decide(X)
    assert_array_equal(serve(controller, X, y), serve(reference, X, y))
    assert str(controller.summary()) == str(reference.summary())


def test_a_server_that_crashes_and_comes_back(server):
    controller, (X, _) = control(store=server.new_database()), stream(100)
    first = controller.decide(X, ids=range(100))
    server.crash()
    try:
        with pytest.raises(sqlalchemy.exc.OperationalError) as caught:
            controller.decide(X)
    finally:
        server.start()
    assert PASSWORD not in repr(caught.value) + str(caught.value.__notes__)
    assert_array_equal(controller.decide(X[::-1], ids=range(100)), first)
    server.crash()
    server.start()
    assert value(controller, "rows") == 100


class Boastful(Stated):
    def predict_proba(self, X):
        return super().predict_proba(1 - (1 - X) / 3)


def test_two_models_in_service_keep_the_promise_together(database):
    old = control(0.5, store=database)
    new, (X, y) = clone(old).set_params(model=Boastful().fit()), stream(20_000)
    for turn, rows in enumerate(np.arange(len(y)).reshape(-1, 250)):
        (old, new)[turn % 2].decide(X[rows], ids=rows)
        asked = (new, old)[turn % 2].queue()
        (new, old)[turn % 2].update(asked, y[asked])
    log = old.history().to_frame()
    assert log["model"].value_counts().to_dict() == {old.model_id_: 10_000, new.model_id_: 10_000}
    assert y[~log["rejected"]].mean() == pytest.approx(RISK, abs=0.01)
    assert log["rejected"].mean() < 0.45
    assert str(old.summary()) == str(new.summary())


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://me:s3cret@/db?host=/nonexistent",
        "postgresql+psycopg://me@/db?password=s3cret&host=/nonexistent",
        "postgresql+psycopg://me:pa/@s3cret@/db?host=/nonexistent",
        "postgresql+psycopg://me:s3cret@:port/db",
        "postgres://me:s3cret@/db",
        "postgresql:/me:s3cret@/db",
        "dbname=db password=s3cret",
        sqlalchemy.make_url("postgresql+psycopg://me:s3cret@/db?host=/nonexistent"),
    ],
    ids=range(8),
)
def test_a_password_is_never_shown_or_stored(url):
    for controller in control(store=url), control().set_params(store=url):
        with pytest.raises((ValueError, sqlalchemy.exc.OperationalError)) as caught:
            controller.decide([[0.9]])
        texts = [controller, controller.get_params(), vars(controller), f"{controller.store}"]
        texts += [
            controller._repr_html_(),
            pickle.dumps(controller),
            pickle.dumps(controller.store),
        ]
        texts += [caught.getrepr(style="native"), getattr(caught.value, "__notes__", "")]
        assert "s3cret" not in str([str(text) for text in texts])


def test_a_copy_keeps_the_password_and_a_pickle_needs_it_again(server):
    controller = control(store=(url := server.new_database()))
    controller.decide([[0.9]])
    assert value(copy.deepcopy(controller), "rows") == value(clone(controller), "rows") == 1
    restored = pickle.loads(pickle.dumps(controller))
    with pytest.raises(sqlalchemy.exc.OperationalError, match="set_params"):
        restored.decide([[0.9]])
    assert value(restored.set_params(store=url), "rows") == 1


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", "triage.db", "mysql://x", 3])
def test_other_stores_are_refused(url):
    with pytest.raises(ValueError, match="store must be None"):
        control(store=url).decide([[0.9]])


def test_a_newer_schema_is_refused(database):
    control(store=database).decide([[0.9]])
    execute(database, "UPDATE risk_head SET schema_version = schema_version + 1")
    with pytest.raises(ValueError, match="Upgrade sklearn_ordinal"):
        control(store=database).summary()


def test_a_log_in_memory_moves_into_a_new_database(database):
    controller, (X, y) = control(), stream(2000)
    serve(controller, X, y, delay=500)
    twin, late = copy.deepcopy(controller), copy.deepcopy(controller)
    assert_array_equal(controller.set_params(store=database).queue(), twin.queue())
    assert_array_equal(serve(control(store=database), X, y), serve(twin, X, y))
    with pytest.raises(ValueError, match="has a log already"):
        late.set_params(store=database).decide(X)
    assert value(late.set_params(store=None), "rows") == 2000
