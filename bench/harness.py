"""What every benchmark shares: a sealed home, trees of files, and timing in turns."""

import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parent / "tools"
RUNPEN = os.environ["RUNPEN"]
Word = str | Path


class Home:
    """A home with a project in it, and an environment with nothing of the machine's."""

    def __init__(self, top: Path) -> None:
        self.path, self.project = top / "home", top / "home/project"
        self.project.mkdir(parents=True)
        self.store = self.path / ".local/share/runpen"
        self.env = {"HOME": str(self.path), "PATH": "/usr/bin:/bin", "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        (self.path / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n[gc]\nauto = 0\n")

    def start(self, *words: Word) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        return subprocess.Popen(words, cwd=self.project, env=self.env, stdin=quiet, stdout=quiet, stderr=quiet)

    def run(self, *words: Word) -> str:
        done = subprocess.run(words, cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, f"{words}: {done.stdout[-500:]} {done.stderr[-2000:]}"
        return done.stdout

    def took(self, *words: Word) -> float:
        """Runs a command, and gives the seconds that it took."""
        start = time.perf_counter()
        assert self.start(*words).wait() == 0, words
        return time.perf_counter() - start

    def client(self, *args: str, options: Sequence[str] = ()) -> list[Word]:
        """The words that run `client.py` as a recorded agent."""
        return [RUNPEN, *options, "exec", "--", "python3", "-c", (HERE / "client.py").read_text(), *args]

    def fill(self, files: int) -> None:
        """Commits so many files of 2 kB, ten to a folder, in a packed repository."""
        text = Path(os.__file__).with_name("argparse.py").read_text()
        for number in range(files):
            folder = self.project / f"d{number // 1000}/d{number // 10 % 100}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"f{number % 10}.py").write_text(f"# {number}\n{text[number % 50_000:][:1900]}")
        self.run("git", "init", "-q")
        # Packing as it adds takes git quadratic time, so a huge tree goes in parts.
        tops, at_once = sorted(folder.name for folder in self.project.glob("d*")), 100 if files <= 100_000 else 25
        for first in range(0, len(tops), at_once):
            self.run("git", "-c", "core.bigFileThreshold=1", "add", *tops[first : first + at_once])
        self.run("git", "commit", "-qm", "first")
        settle()
        self.run("git", "status")


def settle() -> None:
    """Lets the disk catch up, and new files grow older than a tick of the clock."""
    os.sync()
    time.sleep(1.1)


@contextmanager
def home() -> Iterator[Home]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        yield Home(Path(top))


@contextmanager
def serving(process: subprocess.Popen[bytes], port: int) -> Iterator[None]:
    """Waits until `process` listens on `port`, and ends the process afterwards."""
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert process.poll() is None, process.args
            time.sleep(0.05)
        yield
    finally:
        process.terminate()
        process.wait()


def medians(rounds: int, *sides: Callable[[], float]) -> list[float]:
    """Runs the sides in turn, so that a machine which drifts does so for all."""
    return [statistics.median(times) for times in zip(*([side() for side in sides] for _ in range(rounds)))]


def on_disk(path: Path) -> int:
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0])


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f} ms"


def mb(size: float) -> str:
    return f"{size / 1e6:,.{2 if size < 1e7 else 0}f} MB"


def report(work: str, ours: float, peer: str, theirs: float, spell: Callable[[float], str] = ms) -> None:
    """Prints one row of the table. `spell` formats both figures."""
    ratio = ours / theirs
    shown = f"{ratio:.2f}" if ratio > 0.25 else f"1/{1 / ratio:.1f}"
    print(f"| {work} | {spell(ours)} | {peer} | {spell(theirs)} | {shown} |", flush=True)
