"""The example of a web service, behind gunicorn with two workers."""

import json
import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import sklearn_ordinal as so

from .streams import value

pytest.importorskip("gunicorn")


@pytest.mark.slow
def test_two_workers_serve_one_log(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000)})
    y = np.where(3 * X.x + rng.logistic(size=len(X)) > 0, "yes", "no")
    model = so.TunedRejectClassifier(LogisticRegression(), max_risk=0.1, random_state=0).fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    settings = {"MODEL": str(tmp_path / "model"), "STORE": f"sqlite:///{tmp_path / 'log.db'}"}
    listener = socket.create_server(("127.0.0.1", 0))

    def call(method, path, body=None):
        with closing(HTTPConnection(*listener.getsockname(), timeout=120)) as connection:
            connection.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
            return json.load(connection.getresponse())

    options = ["--workers=2", f"--bind=fd://{listener.fileno()}", "--timeout=120"]
    options += [f"--pythonpath={Path(__file__).parents[2] / 'examples'}"]
    options += [f"--access-logfile={tmp_path / 'requests'}", "--access-logformat=%(p)s"]
    server = subprocess.Popen(
        [sys.executable, "-m", "gunicorn", *options, "service:app"],
        env=os.environ | settings,
        pass_fds=[listener.fileno()],
    )
    try:
        with ThreadPoolExecutor(4) as pool:  # each case is sent twice
            rows = np.arange(150).repeat(2)
            answers = list(pool.map(lambda i: call("PUT", f"/cases/{i}", {"x": X.x[i]}), rows))
        while asked := call("GET", "/queue"):
            assert [call("PUT", f"/labels/{i}", y[int(i)]) for i in asked] == [{}] * len(asked)
        assert "unknown" in call("PUT", "/labels/none", "yes")["error"]
    finally:
        server.terminate()
        server.wait()
        listener.close()
    assert len(set((tmp_path / "requests").read_text().split())) == 2
    assert answers[::2] == answers[1::2]
    controller = so.RiskController(model, store=settings["STORE"])
    log = controller.history([str(i) for i in range(150)]).to_frame()
    assert [each["label"] for each in answers[::2]] == np.where(
        log["rejected"], None, log["label"]
    ).tolist()
    assert (log["truth"] == y[:150]).equals(log["rejected"] | log["audited"])
    assert log["model"].nunique() == 1
    assert value(controller, "rows") == 150
