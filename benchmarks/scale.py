"""Time and memory as rows and features grow, on streams, and through Dask."""

import argparse
import time
import tracemalloc

import dask.array as da
import numpy as np
from common import blobs, continuous_split, read_tables, show, timed
from distributed import Client, LocalCluster
from distributed.diagnostics import MemorySampler

from skmultiview import LowRankHistogramDensity


def fixed():
    return LowRankHistogramDensity(64, 64, smoothing=1, max_iter=10, tol=0)


def sizes(_):
    """Peak memory is what the fit allocates beyond X."""
    rows = []
    for n, d in [(10**5, 10), (10**6, 10), (10**7, 10), (10**5, 100), (10**5, 1000)]:
        X, row = blobs(n, d), {"rows": n, "d": d}
        for name, model in (("k=b=64", fixed()), ("default", LowRankHistogramDensity())):
            row[f"{name}, s"] = timed(model.fit, X)[1]
        tracemalloc.start()  # Tracing slows a fit, so it gets a run of its own.
        fixed().set_params(max_iter=1).fit(X)
        row |= {"peak, MB": tracemalloc.get_traced_memory()[1] / 1e6, "X, MB": X.nbytes / 1e6}
        tracemalloc.stop()
        rows.append(row)
    show("fit", rows)


def streams(options):
    problems = {"blobs": (blobs(200_000, 10), blobs(5000, 10, seed=1))}
    for name, frame in read_tables(options.folder) if options.folder else []:
        if name in (options.tables or [name]):
            problems[name] = continuous_split(frame, max_rows=None)
    rows = []
    for name, (train, test) in problems.items():
        model, start = LowRankHistogramDensity(), time.perf_counter()
        for batch in np.array_split(train, 50):
            model.partial_fit(batch)
        seconds = time.perf_counter() - start
        whole, fit_seconds = timed(LowRankHistogramDensity().fit, train)
        gap = (model.score(test) - whole.score(test)) / len(test)
        rows.append(
            {
                "table": name,
                "rows": len(train),
                "nats beside fit": gap,
                "stream, s": seconds,
                "fit, s": fit_seconds,
            }
        )
    show("50 shuffled batches", rows)


def lazy_blobs(n, chunk=500_000):
    def make(block_id=None):
        return blobs(chunk, 10, seed=block_id[0])

    return da.map_blocks(make, chunks=((chunk,) * (n // chunk), (10,)), meta=np.empty((0, 0)))


def on_cluster(model, n, workers):
    options = {"threads_per_worker": 1, "memory_limit": "2GB", "dashboard_address": None}
    with LocalCluster(n_workers=workers, host="127.0.0.1", **options) as cluster, Client(cluster):
        fixed().fit(lazy_blobs(10**6, 250_000))  # Load the kernels on the workers.
        sampler = MemorySampler()
        with sampler.sample("fit"):
            seconds = timed(model.fit, lazy_blobs(n))[1]
        peak = sampler.to_pandas()["fit"].max() / 1e9
    score = model.score_samples(blobs(5000, 10, seed=10**6)).mean()
    return {
        "rows": n,
        "workers": workers,
        "fit, s": seconds,
        "all workers' peak, GB": peak,
        "test score": score,
    }


def workers(_):
    show("k=b=64, 10 passes", [on_cluster(fixed(), 10**7, count) for count in (1, 2)])


def huge(_):
    show("Defaults, 2 GB a worker", [on_cluster(LowRankHistogramDensity(), 10**8, 2)])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, streams, workers, huge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", help="for streams: tables to add to the synthetic one")
    parser.add_argument("--tables", nargs="+", help="only the tables of these names")
    arguments = parser.parse_args()
    LowRankHistogramDensity().fit(blobs(500, 3)).score(blobs(5, 3))  # Compile first.
    parts[arguments.part](arguments)
