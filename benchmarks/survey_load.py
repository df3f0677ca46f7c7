"""Many simulated respondents at once, against a survey that this script starts on loopback.

    python benchmarks/survey_load.py [--respondents 200] [--think 2]

Exits with an error if a request fails, or the export differs from the acknowledged answers.
"""

import argparse
import http.client
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

import druthers


class Client:
    """One connection, kept open as a browser keeps it."""

    def __init__(self, port, secret=""):
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self._headers = {"Content-Type": "application/json", "Authorization": f"Bearer {secret}"}
        self.times = []  # (kind, began, seconds)

    def call(self, path, body=None):
        began = time.monotonic()
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, f"/api/{path}", content, self._headers)
        reply = self._connection.getresponse()
        text = reply.read()
        self.times.append((path.rpartition("/")[2], began, time.monotonic() - began))
        if reply.status != 200:
            raise RuntimeError(f"{reply.status} from {path}: {text!r}")
        return json.loads(text)


def respond(port, utilities, think, seed):
    random, client, given = np.random.default_rng(seed), Client(port), []
    own = utilities + random.standard_normal(len(utilities))
    time.sleep(random.uniform(0, think))
    person = f"respondents/{client.call('respondents', {})['token']}"
    while not (question := client.call(f"{person}/question"))["done"]:
        time.sleep(think * random.uniform(0.5, 1.5))
        lead = own[int(question["a"])] - own[int(question["b"])] + random.standard_normal()
        outcome = "tie" if abs(lead) < 0.2 else "a" if lead > 0 else "b"
        client.call(f"{person}/answers", {"question": question["id"], "outcome": outcome})
        given.append((question["a"], question["b"], outcome))
    client.call(f"{person}/ranking")
    return client.times, given


def watch(owner, finished, states):
    while not finished.wait(0.2):
        summary = owner.call("owner/summary")
        states.append((time.monotonic(), summary["refitting"], summary["fitted_answers"]))
        if summary["problem"]:
            raise RuntimeError(summary["problem"])


def cpu_seconds(process):
    """Of the server, without its refits; NaN where there is no /proc."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return np.nan
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(process, port, secret, options):
    owner, finished, states = Client(port, secret), threading.Event(), []
    while not owner.call("owner/summary")["adaptive"] and not options.at_once:
        time.sleep(0.2)
    utilities = np.random.default_rng(0).standard_normal(options.items)
    began, cpu_before = time.monotonic(), cpu_seconds(process)
    with ThreadPoolExecutor(options.respondents + 1) as pool:
        watching = pool.submit(watch, owner, finished, states)
        try:
            results = list(
                pool.map(
                    lambda seed: respond(port, utilities, options.think, seed),
                    range(1, options.respondents + 1),
                )
            )
        finally:
            finished.set()
        watching.result()
    took, times = time.monotonic() - began, [row for rows, _ in results for row in rows]
    kind, start, seconds = map(np.array, zip(*times, strict=True))
    moment, refitting, fitted = map(np.array, zip(*states, strict=True))
    in_refit = refitting[moment.searchsorted(start).clip(max=len(moment) - 1)]
    print(f"{len(times):,} requests in {took:.1f} s, {np.count_nonzero(np.diff(fitted))} refits")
    cpu = 1000 * (cpu_seconds(process) - cpu_before) / np.count_nonzero(kind == "answers")
    print(f"The server used {cpu:.1f} ms of CPU for each question and its answer.")
    print("| request | when | count | median, ms | 99th percentile, ms |\n|---|---|--:|--:|--:|")
    for name in ("question", "answers"):
        for when, chosen in (("between refits", ~in_refit), ("during a refit", in_refit)):
            if (own := 1000 * seconds[chosen & (kind == name)]).size:
                median, tail = np.quantile(own, [0.5, 0.99])
                print(f"| {name} | {when} | {own.size:,} | {median:.1f} | {tail:.0f} |")
    return Counter(answer for _, given in results for answer in given)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--respondents", type=int, default=200)
    parser.add_argument("--items", type=int, default=100)
    parser.add_argument("--think", type=float, default=2.0, help="mean seconds over a question")
    parser.add_argument("--at-once", action="store_true", help="do not wait for the engine")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "items.csv").write_text("\n".join(["item", *map(str, range(options.items))]))
        command = [sys.executable, "-m", "druthers", "serve", "items.csv", "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                url, _, secret, *_ = (server.stdout.readline().split()[-1] for _ in range(6))
                acknowledged = measure(server.pid, urlsplit(url).port, secret, options)
            finally:
                server.kill()
        rows = druthers.export(Path(folder, "survey.db"))[["a", "b", "outcome"]]
    if Counter(rows.itertuples(index=False, name=None)) != acknowledged:
        sys.exit("The export differs from the acknowledged answers.")
    print(
        f"No request failed, and all {len(rows):,} answers outlived the killed server, once each."
    )


if __name__ == "__main__":
    main()
