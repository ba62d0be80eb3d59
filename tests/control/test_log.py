"""Ids, labels and the log. Each test runs in memory, on SQLite and on PostgreSQL."""

import copy
import pickle
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_ordinal.exceptions import LabelWarning

from .streams import Stated, control, serve, stream, value


def test_every_store_decides_alike(store):
    X, y = stream(4000, 2)
    reference, controller = control(), control(store=store)
    for size, rows in (250, slice(3800)), (1, slice(3800, None)):
        found, expected = (
            serve(each, X[rows], y[rows], size=size, delay=size * 2)
            for each in (controller, reference)
        )
        assert_array_equal(found, expected)
    assert str(controller.summary()) == str(reference.summary())
    found, expected = (
        each.history().to_frame().drop(columns=["id", "time"]) for each in (controller, reference)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_a_retry_gets_the_first_decision_and_counts_once(store):
    controller, (X, _) = control(0.5, store=store, classes=("no", "yes")), stream(60)
    kinds = [
        np.arange(60),
        [str(i) for i in range(60)],
        pd.Series([f"ø'%s?\"\0;{i}" for i in range(60)], dtype=object),
        [2**70 + i for i in range(60)],
        [uuid.UUID(int=i) for i in range(60)],
    ]
    firsts = [controller.decide(X[:40], ids=ids[:40]) for ids in kinds]
    controller.set_model(Stated(("maybe", "yes")).fit()).set_params(max_risk=0.4)
    for ids, first in zip(kinds, firsts, strict=True):
        rows = [*range(59, -1, -1), 3, 50]
        again = controller.decide(X[rows], ids=[ids[row] for row in rows])
        for found, expected in zip(again, first, strict=True):
            assert found[20:60][::-1].tolist() == expected.tolist()
        assert again.labels[:20].tolist() == ["maybe"] * 20
        assert again.ids.tolist() == [ids[r] if ids is not kinds[4] else str(ids[r]) for r in rows]
    assert value(controller, "rows") == len(controller.history().index) == 300


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 1], "several different rows"),
        ([1], "1 ids for 2 rows"),
        ([1, None], "give each row one"),
        (pd.Series([1, None], dtype="Int64"), "give each row one"),
        (["a", ""], "texts of 1 to"),
        ([1.5, 2], "whole numbers"),
        ([Decimal("1.5"), Decimal("NaN")], "whole numbers"),
        (np.array([1e18, 2]), "Read long ids as text"),
        (np.array([1e8, 2], np.float32), "Read long ids as text"),
        ("ab", "single id in a list"),
    ],
)
def test_bad_ids_are_refused(ids, message):
    controller = control()
    with pytest.raises(ValueError, match=message):
        controller.decide([[0.9], [0.6]], ids=ids)
    assert value(controller, "rows") == 0


def test_decimal_ids_are_exact_whole_numbers():
    ids = [7, 10**30 + 1]
    assert control().decide([[0.9], [0.6]], ids=list(map(Decimal, ids))).ids.tolist() == ids


def test_ids_in_another_order_than_the_rows_are_refused():
    X = pd.DataFrame({"a": [0.9, 0.6]})
    with pytest.raises(ValueError, match="different orders"):
        control().decide(X, ids=pd.Series([1, 2])[::-1])


def test_labels_that_are_indexed_by_their_ids_land_on_no_other_row():
    (X, y), controller = stream(300), control()
    y = pd.Series(y, [f"case {i}" for i in range(300)])
    controller.decide(X, ids=y.index)
    asked = controller.queue()  # the audits first, and so not in the table's order
    found = y[y.index.isin(asked)]
    with pytest.raises(ValueError, match="another order"):
        controller.update(asked, found)
    assert_array_equal(controller.update(asked, found.loc[asked]).history(asked)["truth"], y[asked])
    table = pd.DataFrame({"id": [1, 0], "y": [1, 0]})
    controller.decide(X[:2], ids=[0, 1])
    assert controller.update(table["id"], table["y"]).history([0, 1])["truth"].tolist() == [0, 1]


def test_no_copy_gives_an_id_twice(store):
    controller, (X, y) = control(1, store=store), stream(50)
    ids = [controller.decide(X).ids]
    copies = [pickle.loads(pickle.dumps(controller)), copy.copy(controller)]
    copies = [each.set_params(store=store) for each in copies] + [copy.deepcopy(controller)]
    ids += [each.decide(X).ids for each in (*copies, controller, control(1))]
    assert len(np.unique(np.concatenate(ids).astype(float))) == 6 * 50
    assert np.max(ids) < 2**53
    with pytest.raises(ValueError, match="unknown"):
        controller.update(ids[-1], y)


def test_order_repeats_complaints_and_gaps_change_nothing(store):
    (X, y), rows = stream(1000), np.arange(1000)
    plain, untidy = control(), control(store=store)
    batch, _ = plain.decide(X, ids=rows), untidy.decide(X, ids=rows)
    asked = rows[batch.rejected | batch.audited]
    plain.update(asked, y[asked])
    complaints = rows[~batch.rejected & ~batch.audited]
    untidy.update(complaints, np.ones(len(complaints), int))
    untidy.update(asked[:3].tolist(), [None] * 3).update([], [])
    twice = np.random.default_rng(0).permutation(np.tile(asked, 2))
    untidy.update(pd.Series(twice, dtype=float), pl.Series(y[twice])).update(asked, y[asked])
    assert str(plain.summary()) == str(untidy.summary())
    assert_array_equal(plain.decide(X).rejected, untidy.decide(X).rejected)
    assert untidy.history(complaints)["truth"].tolist() == [1] * len(complaints)


def test_a_corrected_label_replaces_the_first(store):
    controller = control(1, store=store)
    controller.decide([[0.99]] * 30, ids=range(30))
    assert value(controller.update(range(30), [1, 7] + [0] * 28), "errors") == 2
    assert value(controller.update([0, 0], [1, 0]), "errors") == 1
    assert value(controller.update([1], [0]).cancel([1]), "errors", "upper") == 0


@pytest.mark.parametrize(
    ("ids", "y", "message"),
    [
        ([0, 5], [0, 1], r"ids \[5\] are unknown"),
        (["0"], [0], "text in place of numbers"),
        ([0.5], [0], "whole numbers"),
        ([True, False], [0, 1], r"batch.ids\[mask\]"),
        ([0, 1], ["no", "yes"], "both strings or both numbers"),
        ([0, 1], [0], "1 entries for 2 rows"),
        ([0], 1, "single label in a list"),
        ([0], "yes", "single label in a list"),
        ([0], {0: 1}, "of a dict"),
    ],
)
def test_a_refused_update_leaves_the_state(ids, y, message, store):
    controller = control(1, store=store)
    controller.decide([[0.99]] * 5, ids=range(5))
    before = str(controller.summary()), str(controller.history())
    with pytest.raises(ValueError, match=message):
        controller.update(ids, y)
    assert (str(controller.summary()), str(controller.history())) == before


def test_an_empty_batch(store):
    controller = control(store=store)
    for empty in [], np.zeros((0, 1)), pd.DataFrame({"a": []}), pl.DataFrame({"a": []}):
        batch = controller.decide(empty)
        assert [len(each) for each in batch] == [0] * 4
        controller.update(batch.ids[batch.audited], batch.labels).cancel(controller.queue(5))
    assert value(controller, "rows") == len(controller.history().to_frame()) == 0
    assert controller.stopped_ is None


def test_a_new_model_keeps_the_account_and_old_rows_keep_their_answers(store):
    controller = control(1, store=store, classes=("no", "yes"))
    old, first = controller.decide([[0.99]] * 2).ids, controller.model_id_
    controller.set_model(Stated(("maybe", "no", "yes")).fit())
    new = controller.decide([[0.99]] * 2).ids
    controller.update(np.r_[old, new], [" No", "maybe", "maybe", "maybe"])
    assert [value(controller, row) for row in ("answered", "errors")] == [4, 1]
    assert controller.history()["model"].tolist() == [first] * 2 + [controller.model_id_] * 2
    assert first != controller.model_id_
    with pytest.raises(ValueError, match="both strings or both numbers"):
        controller.set_model(Stated().fit())
    assert controller.decide([[0.99]]).labels == ["maybe"]


def test_the_history_and_the_queue(store):
    controller, (X, y), start = control(0.3, store=store), stream(400), time.time()
    batch = controller.decide(X, ids=range(400))
    answered, ids = ~batch.rejected, batch.ids
    audits = [*ids[batch.audited & answered], *ids[batch.audited & ~answered]]
    assert controller.queue().tolist() == [*audits, *ids[~batch.audited & ~answered]]
    controller.update(audits[:2], y[audits[:2]]).cancel(audits[2:4])
    assert controller.queue(5).tolist() == controller.pending_[:5].tolist() == audits[4:9]

    log = controller.history().to_frame()
    assert_array_equal(log[["label", "rejected", "audited", "id"]].T, batch)
    assert_array_equal(log["confidence"], X[:, 0])
    assert_array_equal(log["confidence"] >= log["threshold"], answered)
    assert_array_equal(log["reason"], np.where(answered, "", "low confidence"))
    assert log["truth"].dropna().to_dict() == dict(zip(audits[:2], y[audits[:2]], strict=True))
    assert log.index[log["cancelled"]].tolist() == audits[2:4]
    assert start - 1 < log["time"][0].timestamp() < time.time() + 1
    assert controller.history(last=2)["id"].tolist() == [398, 399]
    assert controller.history([7, 3, 7])["id"].tolist() == [7, 3, 7]


def test_pruning_keeps_the_accounts_and_the_rows_that_wait(store):
    controller, (X, y) = control(store=store), stream(3000)
    serve(controller, X, y, size=500, delay=500)
    summary, waiting, ids = (
        str(controller.summary()),
        controller.queue(),
        controller.history()["id"],
    )
    assert controller.prune(timedelta(hours=1)) == 0
    assert controller.prune(timedelta(0)) == 3000 - len(waiting) > 2500
    assert str(controller.summary()) == summary
    assert_array_equal(controller.queue(), waiting)
    with pytest.warns(LabelWarning, match="ids were ignored"):
        controller.update(ids, y)
    assert value(controller, "waiting") == 0
    assert serve(controller, X, y, size=500).mean() > 0.6
    with pytest.raises(ValueError, match="timedelta"):
        controller.prune(30)


def test_threads_lose_no_row_and_no_label(store):
    controller, (X, y) = control(1, store=store), stream(2000)

    def work(rows):
        batch = controller.decide(X[rows], ids=rows)
        if store is None and not rows[0] % 400:
            stored = pickle.loads(pickle.dumps(controller))
            assert len(stored.pending_) == value(stored, "waiting")
        controller.update(rows, y[rows])
        return batch.rejected

    with ThreadPoolExecutor(8) as pool:  # each request comes twice
        rejected = np.array(list(pool.map(work, np.arange(2000).reshape(-1, 20).repeat(2, axis=0))))
    assert_array_equal(rejected[::2], rejected[1::2])
    assert value(controller, "rows") == 2000
    assert value(controller, "errors") == y[~rejected[::2].ravel()].sum()


@pytest.mark.parametrize(("fitted", "given"), [("f4", "f8"), ("f8", "f4")])
def test_fractional_labels_match_in_either_precision(fitted, given, store):
    controller = control(1, store=store, classes=np.array([0.1, 0.2], fitted))
    ids = controller.decide([[0.99]] * 3).ids
    assert value(controller.update(ids, np.array([0.1, 0.1, 0.2], given)), "errors") == 1
