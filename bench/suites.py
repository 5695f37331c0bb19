"""What a trial of `runpen eval` adds to its agent's work, and what it takes of the machine that runs the suite."""

import json
import resource
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import HERE, RUNPEN, TOOLS, Home, Word, mb, medians, ms, report

PODS = "[kubernetes]\nimage = 'localhost/test-image:1'\ncpu = '10m'\nmemory = '256Mi'\n"
# The agent's one command sleeps for as many seconds as this file says.
PAUSE = "pause"


@contextmanager
def cluster(user: Home) -> Iterator[None]:
    """Puts the `kubectl` of a new cluster on the user's PATH."""
    folder = user.path.parent / "cluster"
    folder.mkdir()
    with subprocess.Popen([TOOLS / "kubernetes/serve", folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout and server.stdout.readline() == b"ready\n"
        user.env["PATH"] = f"{folder}/bin:{user.env['PATH']}"
        yield


def memory_below(pid: int) -> int:
    """The proportional set size of a process and all that it has started, less the agents' own."""
    try:
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
        if Path(f"/proc/{pid}/comm").read_text().startswith("python"):
            return 0
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:")) + sum(map(memory_below, children))


def processor_time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_trials(user: Home, model: str, place: str, at_once: int) -> None:
    """`place` is what `--on` takes."""
    (user.project / PAUSE).write_text("0")
    user.fill(1000)
    user.run(*user.client("pausing", model, PAUSE))
    (user.project / "done").unlink()
    run = json.loads(user.run(RUNPEN, "list", "--json"))[0]["id"]

    def suite_of(trials: int, jobs: int) -> list[Word]:
        task = f"[[task]]\nrun = '{run}'\nverify = 'test -e done'\n[[variant]]\nname = 'a'\nwith = ['{PAUSE}']\n"
        (user.path / "suite.toml").write_text(f"repeat = {trials}\nthreshold = 1\n{task}{PODS}")
        return [RUNPEN, "eval", user.path / "suite.toml", "--on", place, "--jobs", str(jobs)]

    def cost_of(trials: int) -> tuple[float, float]:
        """The suite's time, and this machine's processor time."""
        before = processor_time_of_children()
        start = time.perf_counter()
        user.run(*suite_of(trials, 1))
        return time.perf_counter() - start, processor_time_of_children() - before

    # The difference leaves out what a suite does only once.
    (short, short_busy), (long, long_busy) = cost_of(1), cost_of(11)
    (alone,) = medians(5, lambda: user.took("python3", HERE / "client.py", "pausing", model, PAUSE))
    report(f"one more trial, `--on {place}`, 1,000 files", (long - short) / 10, "its agent alone", alone)
    print(f"| its processor time on the client | {ms((long_busy - short_busy) / 10)} | | | |")
    print(f"| a suite of one trial | {ms(short)} | | | |")

    # This is long enough for the last trial to start before the first one ends.
    (user.project / PAUSE).write_text("75")
    suite, peak = user.start(*suite_of(at_once, at_once + 1)), 0
    while suite.poll() is None:
        peak = max(peak, memory_below(suite.pid))
        time.sleep(1)
    assert suite.returncode == 0
    print(f"| the client's peak memory for each of {at_once} trials at once | {mb(peak / at_once)} | | | |", flush=True)
