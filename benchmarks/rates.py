"""Rate and latency of Translate, and the cost of a stream event, beside an echo server. Needs Go.

uv run python benchmarks/rates.py [--seconds N] [--rounds N]
"""

import argparse

from harness import dragoman, echo_server, load, table
from traffic import request, stream

WORKLOADS = {"1 kB, text": (1_000, 0), "1 kB, one tool": (1_000, 1), "100 kB, 20 tools": (100_000, 20)}
CONCURRENCY = 32
EVENTS = 5_000


def rate(run):
    return run["calls"] / run["seconds"]


def in_turns(servers, rounds, *what, **how):
    """The median run on each server. They take turns, so that a busy spell hits both."""
    runs = [[load(server, *what, **how) for server in servers] for _ in range(rounds)]
    return [sorted(own, key=rate)[rounds // 2] for own in zip(*runs, strict=True)]


def cpu_microseconds(run, count):
    return [f"{1e6 * spent / count:.0f}" for spent in (run["front"], sum(run["workers"]), run["generator"])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    spent = ("Front µs", "Workers µs", "Generator µs")
    rates = [("Request", "Echo calls/s", "Translate calls/s", "Share", "Echo µs", *spent)]
    latencies = [("Request", "Alone p50 ms", "Alone p99 ms", "Saturated p50 ms", "Saturated p99 ms")]
    with echo_server() as echo, dragoman() as server:
        for name, (size, tools) in WORKLOADS.items():
            calls = ("Translate", [request(size, tools=tools, number=n) for n in range(100)])
            load(server, *calls, concurrency=CONCURRENCY, seconds=0.3)
            bare, full = in_turns(
                (echo, server), options.rounds, *calls, concurrency=CONCURRENCY, seconds=options.seconds
            )
            alone = load(server, *calls, seconds=options.seconds)
            speeds = (f"{rate(bare):,.0f}", f"{rate(full):,.0f}", f"{rate(full) / rate(bare):.0%}")
            echo_cpu = cpu_microseconds(bare, bare["calls"])[0]
            rates.append((name, *speeds, echo_cpu, *cpu_microseconds(full, full["calls"])))
            latencies.append(
                (name, *(f"{1000 * run[cut]:.2f}" for run in (alone, full) for cut in ("p50", "p99")))
            )
        table(*rates)
        table(*latencies)
        runs = in_turns((echo, server), options.rounds, "TranslateStream", stream(EVENTS), concurrency=8)
    table(
        ("Stream events", "Events/s", *spent),
        *(
            (name, f"{EVENTS * rate(run):,.0f}", *cpu_microseconds(run, EVENTS * run["calls"]))
            for name, run in zip(("Echo", "TranslateStream"), runs, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
