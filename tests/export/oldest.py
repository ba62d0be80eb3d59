"""Runs graphs in a second process, on the oldest onnxruntime that the package names.

``make test-slow`` installs it in a folder, and puts that in OLDEST_ONNXRUNTIME.
"""

import atexit
import os
import pickle
import subprocess
import sys
from functools import cache

FOLDER = os.environ.get("OLDEST_ONNXRUNTIME")
SERVER = """
import pickle, sys
sys.path.insert(0, sys.argv[1])
import onnxruntime

def send(answer):
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()

send(onnxruntime.__version__)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
while sys.stdin.buffer.peek(1):
    graph, batches = pickle.load(sys.stdin.buffer)
    try:
        session = onnxruntime.InferenceSession(graph, options)
        send([session.run(None, batch) for batch in batches])
    except Exception as error:
        send(repr(error))
"""


@cache
def server():
    """Return the process, and the version that it runs."""
    command = [sys.executable, "-c", SERVER, FOLDER]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process, pickle.load(process.stdout)


def run(exported, batches):
    """Yield each batch's outputs as one list, or nothing without the folder."""
    if not FOLDER:
        return
    process, version = server()
    pickle.dump((exported.SerializeToString(), batches), process.stdin)
    process.stdin.flush()
    if not process.stdout.peek(1):
        server.cache_clear()
        raise AssertionError(f"onnxruntime {version} crashed.")
    answer = pickle.load(process.stdout)
    assert not isinstance(answer, str), f"onnxruntime {version}: {answer}"
    yield answer
