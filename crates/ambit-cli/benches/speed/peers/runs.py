"""A peer's durable runs: a scripted turn, a key read, and a scripted answer.

Usage: runs.py dbos URL, or runs.py langgraph FILE. For each line "THREADS SECONDS", it prints runs a second.
"""

import functools
import os
import sqlite3
import sys
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

GOAL = "What does my first order say?"


@functools.cache
def shop(_thread: int) -> sqlite3.Connection:
    return sqlite3.connect("app.db", check_same_thread=False)


def choose(_goal: str) -> int:
    return 1


def read(order: int) -> str:
    return str(
        shop(threading.get_ident())
        .execute("SELECT * FROM orders WHERE id = ?", [order])
        .fetchone()[2]
    )


def answer(note: str) -> str:
    return f"Found: {note}"


def dbos(url: str) -> Callable[[], str]:
    from dbos import DBOS

    if url.startswith("sqlite:///"):
        sqlite3.connect(url.removeprefix("sqlite:///")).execute(
            "PRAGMA journal_mode = WAL"
        ).fetchall()
    DBOS(
        config={
            "name": "peer",
            "system_database_url": url,
            "executor_id": str(os.getpid()),
            "log_level": "ERROR",
        }
    )
    first, second, third = DBOS.step()(choose), DBOS.step()(read), DBOS.step()(answer)

    @DBOS.workflow()
    def run() -> str:
        return third(second(first(GOAL)))

    DBOS.launch()
    return run


class State(TypedDict, total=False):
    goal: str
    order: int
    note: str
    answer: str


def langgraph(file: str) -> Callable[[], str]:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph

    graph = StateGraph(State)
    graph.add_node("choose", lambda state: {"order": choose(state["goal"])})
    graph.add_node("read", lambda state: {"note": read(state["order"])})
    graph.add_node("reply", lambda state: {"answer": answer(state["note"])})
    graph.add_edge(START, "choose").add_edge("choose", "read").add_edge("read", "reply")
    agent = graph.compile(
        checkpointer=SqliteSaver(
            sqlite3.connect(file, timeout=30, check_same_thread=False)
        )
    )
    return lambda: str(
        agent.invoke(
            {"goal": GOAL}, {"configurable": {"thread_id": str(uuid.uuid4())}}
        )["answer"]
    )


def runs_a_second(run: Callable[[], str], threads: int, seconds: float) -> float:
    began = time.monotonic()

    def keep_running(_: int) -> int:
        count = 0
        while time.monotonic() - began < seconds:
            assert run() == "Found: Order 1."
            count += 1
        return count

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(keep_running, range(threads))) / (time.monotonic() - began)


def main() -> None:
    run = {"dbos": dbos, "langgraph": langgraph}[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        threads, seconds = line.split()
        print(runs_a_second(run, int(threads), float(seconds)), flush=True)


main()
