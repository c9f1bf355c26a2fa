"""A pytest plugin that runs firstlight on labgrid places, and gives a case for each of its tests.

A board's tests depend on its hardware, so they are known only once it has run. The boards therefore
run while pytest collects, all at once, and the cases then report what happened.
"""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest
from labgrid import Target
from labgrid.resource import NetworkSerialPort, RemotePlace
from labgrid.util.proxy import proxymanager

# How long an exporter may take to start a place's console, in seconds.
EXPORT_TIME = 30


class LabError(Exception):
    """A place cannot be used."""


@dataclass
class Result:
    """What becomes one pytest case."""

    name: str
    status: str
    message: str = ""
    seconds: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("firstlight").addoption
    add("--firstlight-place", action="append", default=[], metavar="PLACE", help="may be repeated")
    add("--firstlight-args", default="", metavar="FLAGS", help="more flags for firstlight")
    add("--firstlight-monitor", action="store_true", help="the boards boot the image by themselves")
    add("--firstlight-logs", default="firstlight-logs", metavar="DIR", help="for logs and reports")
    add("--firstlight-command", default="firstlight", metavar="PATH", help="if it is not on PATH")


def labgrid_client(place: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", "labgrid.remote.client", "--place", place, *arguments]


@contextmanager
def acquired(place: str) -> Iterator[None]:
    """Holds a place. One that this user holds already stays theirs afterwards."""
    tried = subprocess.run(
        labgrid_client(place, "acquire"), check=False, capture_output=True, text=True
    )
    if tried.returncode != 0 and f"You have already acquired place {place}." not in tried.stderr:
        raise LabError(tried.stderr.strip())
    try:
        yield
    finally:
        if tried.returncode == 0:
            # If this fails, labgrid says why, and the results are still reported.
            subprocess.run(labgrid_client(place, "release"), check=False)


def console_of(place: str) -> tuple[str, int]:
    """The URL and the baud rate of an acquired place's console."""
    target = Target(place)
    RemotePlace(target, name=place)
    console = target.get_resource(NetworkSerialPort)
    deadline = time.monotonic() + EXPORT_TIME
    while console.port is None:
        if time.monotonic() > deadline:
            raise LabError("the exporter did not start the console")
        target.update_resources()
        time.sleep(0.1)
    host, port = proxymanager.get_host_and_port(console)
    scheme = "rfc2217" if console.protocol == "rfc2217" else "tcp"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}", console.speed


def run_firstlight(config: pytest.Config, place: str, url: str, baud: int) -> list[Result]:
    """A result for each test in the report, and a last one for the verdict."""
    folder = Path(config.getoption("firstlight_logs"))
    folder.mkdir(parents=True, exist_ok=True)
    log, report = (folder / f"{quote(place, safe='')}.{kind}" for kind in ("log", "json"))
    report.unlink(missing_ok=True)
    command = [config.getoption("firstlight_command")]
    command += ["monitor"] if config.getoption("firstlight_monitor") else ["flash", "--serial"]
    command += [url, f"--baud={baud}", f"--log={log}", f"--json={report}", f"--label=place={place}"]
    command += ["--power-cycle", shlex.join(labgrid_client(place, "power", "cycle"))]
    command += shlex.split(config.getoption("firstlight_args"))
    ran = subprocess.run(command, check=False, capture_output=True, text=True, errors="replace")

    text = report.read_text(encoding="utf-8") if report.exists() else ""
    found: dict[str, Any] = json.loads(text) if text else {"tests": [], "running": None}
    results = [
        Result(
            test["name"],
            test["status"],
            found["reason"] if test["status"] == "running" else test["message"],
            found.get("durations", {}).get(test["name"], 0.0),
            test["metrics"],
        )
        for test in filter(None, [*found["tests"], found["running"]])
    ]
    # With --boots, the report has the worst run, and a test may have failed only in another.
    runs = found.get("runs", {}).get("tests", {})
    for result in results:
        if result.status != "fail" and (failed := runs.get(result.name, {}).get("failed")):
            result.status, result.message = "fail", f"it failed in {failed} of the other runs"
    # Only the exit status says that the run was whole, and did all that was asked.
    last_lines = ran.stdout.splitlines()[-1:] if text else ran.stderr.splitlines()[-20:]
    status = "pass" if ran.returncode == 0 else "fail"
    return [*results, Result("verdict", status, "\n".join(last_lines))]


def run_places(config: pytest.Config, places: list[str]) -> dict[str, list[Result]]:
    """A place that cannot be used fails its verdict, and does not stop the others."""
    results: dict[str, list[Result]] = {}

    @contextmanager
    def attempt(place: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001, as labgrid's errors have no common base
            results[place] = [Result("verdict", "fail", f"cannot use {place}: {error}")]

    with ExitStack() as held, ThreadPoolExecutor(len(places)) as pool:
        # labgrid's library learns who holds what when it first connects, so all are acquired before.
        for place in places:
            with attempt(place):
                held.enter_context(acquired(place))
        runs = {}
        for place in [place for place in places if place not in results]:
            with attempt(place):
                runs[place] = pool.submit(run_firstlight, config, place, *console_of(place))
        for place, run in runs.items():
            with attempt(place):
                results[place] = run.result()
    return results


class Case(pytest.Item):
    """One test on one board."""

    result: Result
    # labgrid's own plugin reads this of every case.
    fixturenames = ()

    def runtest(self) -> None:
        self.user_properties.extend(self.result.metrics.items())
        if self.result.status == "skip":
            pytest.skip(self.result.message)
        if self.result.status != "pass":
            pytest.fail(self.result.message, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid


class Board(pytest.Collector):
    """One place."""

    results: list[Result]

    def collect(self) -> Iterator[Case]:
        for result in self.results:
            case = Case.from_parent(self, name=result.name)
            case.result = result
            yield case


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> None:
    places = list(dict.fromkeys(config.getoption("firstlight_place")))
    results = run_places(config, places) if places and not config.option.collectonly else {}
    for place in places:
        board = Board.from_parent(session, name=place, nodeid=place)
        board.results = results.get(place, [Result("verdict", "skip")])
        items.extend(session.genitems(board))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if isinstance(item, Case) and report.when == "call":
        report.duration = item.result.seconds
    return report
