"""
A web service with several workers
==================================

Each worker makes its own controller, and all share one log. With Flask and gunicorn installed::

    MODEL=model.pickle STORE=sqlite:///triage.db gunicorn --workers 2 service:app
"""

import os
import pickle
from pathlib import Path

import pandas as pd
from flask import Flask, request

from sklearn_ordinal import RiskController

app = Flask(__name__)
model = pickle.loads(Path(os.environ["MODEL"]).read_bytes())
controller = RiskController(model, store=os.environ["STORE"])


@app.put("/cases/<case>")
def decide(case):
    """Return the label, or null if a person must decide. A client may safely try again."""
    batch = controller.decide(pd.DataFrame([request.json]), ids=[case])
    return {"label": batch.filled(None).tolist()[0]}


@app.get("/queue")
def queue():
    """Return the cases for the reviewers, who must not see the model's answers."""
    return controller.queue(30).tolist()


@app.put("/labels/<case>")
def label(case):
    controller.update([case], [request.json])
    return {}


@app.errorhandler(ValueError)
def refuse(error):
    return {"error": str(error)}, 400
