"""Runs the benchmarks. Let nothing else run on the machine meanwhile."""

import argparse
from importlib import import_module

from . import packaged

# Each name's module and function, and whether it reads the folder of tables.
BENCHMARKS = {
    "linear-speed": ("linear_speed", "run", False),
    "mixed-speed": ("mixed", "speed", False),
    "insteval-speed": ("mixed", "insteval_speed", False),
    "insteval": ("mixed", "insteval_quality", False),
    "mixed-coverage": ("mixed", "coverage", False),
    "net-speed": ("net_speed", "large", True),
    "net-threads": ("net_speed", "threads", True),
    "net-parts": ("net_parts", "run", True),
    "net-peers": ("net_peers", "run", True),
    "net-cuda": ("net_speed", "cuda", True),
    "dates": ("dates", "later_rows", False),
    "dated-certificates": ("dates", "certificates", False),
    "text": ("text", "run", False),
    "prediction": ("serving", "prediction", False),
    "raw-serving": ("serving", "raw_serving", False),
    "onnx": ("serving", "onnx_latency", False),
    "encoding": ("serving", "encoding", False),
    "dask": ("cluster", "run", False),
    "certificates": ("certificates", "run", False),
    "groups": ("certificates", "groups", False),
    "wrapper-speed": ("certificates", "speed", False),
    "screening": ("screening", "run", True),
    "review-loop": ("review_loop", "rounds", True),
    "drift": ("review_loop", "drift", True),
    "controller": ("controller", "run", False),
    "controller-promises": ("controller", "promises", False),
    "controller-outage": ("controller", "outage", False),
    "controller-store": ("store", "cost", False),
    "controller-memory": ("store", "memory", False),
    "controller-workers": ("store", "workers", False),
    "heads": ("heads", "quality", True),
    "heads-speed": ("heads", "speed", False),
    "inference": ("inference", "run", False),
    "imputation": ("imputation", "run", False),
    "diagnostics": ("diagnostics", "run", False),
    "kappa": ("kappa", "run", True),
    "quality": ("quality", "run", True),
    "monotone": ("monotone", "run", True),
    "raw-frames": ("quality", "raw_frames", True),
    "unfamiliar": ("unfamiliar", "run", True),
    "guard": ("deployment", "guard", True),
    "segments": ("deployment", "segments", True),
    "costs": ("deployment", "costs", True),
    "monitor": ("deployment", "monitor", False),
    "diamonds": ("quality", "diamonds", True),
    "linear-gambling": ("gambling", "linear", True),
    "net-gambling": ("gambling", "nets", True),
    "review-cost": ("gambling", "review_cost", True),
    "label-noise": ("gambling", "label_noise", True),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--data", help="a folder of tables; by default, those in packages")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmarks {sorted(unknown)}; choose from {list(BENCHMARKS)}")
    for name in arguments.names or BENCHMARKS:
        module, function, needs_data = BENCHMARKS[name]
        folder = needs_data and (arguments.data or packaged.build("build/packaged"))
        getattr(import_module(f"benchmarks.{module}"), function)(folder)


if __name__ == "__main__":
    main()
