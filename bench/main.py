"""Measures runpen beside peers (similar tools) and floors (the least that the work can cost).

Usage: main.py [--scale 0.1|10] [ROW…]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from branches import branch
from containers import container_rows
from harness import HERE, RUNPEN, TOOLS, Home, home, mb, medians, on_disk, report, serving, settle
from search import search_rows
from suites import cluster, measure_trials
from write_journal import journal

MODEL, NGINX, MITM = "18400", "18401", "18402"
NGINX_CONF = f"""daemon off; master_process off; pid nginx.pid; events {{}}
http {{ access_log off; client_max_body_size 0; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
  upstream model {{ server 127.0.0.1:{MODEL}; keepalive 4; }}
  server {{ listen 127.0.0.1:{NGINX}; location / {{ proxy_pass http://model; proxy_http_version 1.1;
    proxy_set_header Connection ""; proxy_buffering off; proxy_request_buffering off; }} }} }}"""


@contextmanager
def with_model() -> Iterator[Home]:
    """A home whose base URL leads to `provider.py`."""
    with home() as user, serving(user.start(sys.executable, HERE / "provider.py", MODEL), int(MODEL)):
        user.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{MODEL}"
        yield user


def mitmproxy(user: Home) -> subprocess.Popen[bytes]:
    mode = f"reverse:http://127.0.0.1:{MODEL}@127.0.0.1:{MITM}"
    return user.start(TOOLS / "peers/venv/bin/mitmdump", "--mode", mode, "-w", user.path / "flows", "--quiet", "-s", HERE / "keep_streams.py")


def plain_client(user: Home, *args: str) -> str:
    return user.run("python3", HERE / "client.py", *args)


def same_bubblewrap(user: Home) -> Callable[[], float]:
    """Bubblewrap with the arguments of a run, which is kept alive so that its folders are there."""
    run = user.start(RUNPEN, "exec", "--", "sh", "-c", "touch ready; while [ -e ready ]; do sleep 1; done")
    while not (user.project / "ready").exists():
        time.sleep(0.05)
    child = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()[0]
    words = Path(f"/proc/{child}/cmdline").read_text().split("\0")[:-2]
    scratch = user.path / ".local/state/runpen/scratch"
    user.run("sh", "-c", f"cp -a {scratch} {scratch}-copy; rm ready")
    run.wait()
    return partial(user.took, *(word.replace(f"{scratch}/", f"{scratch}-copy/") for word in words), "/bin/true")


def start(scale: float) -> None:
    with home() as user:
        user.fill(files := int(1000 * scale))
        settings = {"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}
        (user.path / ".srt-settings.json").write_text(json.dumps(settings))
        recorded, srt = partial(user.took, RUNPEN, "exec", "--", "true"), partial(user.took, TOOLS / "peers/node_modules/.bin/srt", "true")
        ours, floor = medians(60, recorded, same_bubblewrap(user))
        report(f"start to exit, {files:,} files", ours, "bubblewrap", floor)
        ours, peer = medians(9, recorded, srt)
        report("the same", ours, "srt", peer)
        command(user, files)


def command(user: Home, files: int) -> None:
    """The floor is the real shell, since the box has the shim over `/usr/bin/bash` too."""
    bare, ours = map(float, user.run(*user.client("commands", "/run/runpen/shells/bash", "/run/runpen/bin/bash")).split())
    report(f"a command that writes a file, {files:,} files", ours, "`bash -c`", bare)


def large(scale: float) -> None:
    with with_model() as user, home() as small:
        user.fill(files := int(100_000 * scale))
        small.fill(1000)
        status, slow_rounds = partial(user.took, "git", "status"), 1 if scale > 1 else 3

        def until_printed_time(*words: str | Path) -> float:
            began = time.time()
            return float(user.run(*words)) - began

        def first(*args: str) -> float:
            shutil.rmtree(user.store, ignore_errors=True)
            return until_printed_time(*user.client(*args))

        ours, written, floor = medians(slow_rounds, partial(first, "first_answer", MODEL), partial(first, "first_write"), status)
        report(f"first run, to its first answer, {files:,} files", ours, "`git status`", floor)
        report("the same, to its first write", written, "`git status`", floor)
        ours, base, floor = medians(15, *(partial(each.took, RUNPEN, "exec", "--", "true") for each in (user, small)), status)
        report(f"start to exit, {files:,} files", ours, "`git status` + the same with 1,000", floor + base)
        command(user, files)

        def replay() -> float:
            """The agent's first act is to print the time, which the verdict then shows."""
            began = time.time()
            printed = subprocess.run([RUNPEN, "replay", "--json"], cwd=user.project, env=user.env, capture_output=True).stdout
            settle()
            return float(json.loads(printed)["first_difference"]["replayed"].split()[-1]) - began

        def copy() -> float:
            took = user.took("cp", "-a", ".", "../copy")
            shutil.rmtree(user.path / "copy")
            settle()
            return took

        user.run(RUNPEN, "exec", "--", "sh", "-c", "$SHELL -c 'date +%N\\ %s.%N'")

        def first_replay() -> float:
            user.run(RUNPEN, "gc")
            settle()
            return replay()

        ours, floor = medians(slow_rounds, first_replay, copy)
        report(f"a first replay, to its agent's start, {files:,} files", ours, "`cp -a`", floor)
        ours, floor = medians(5, replay, status)
        report("a later one", ours, "`git status`", floor)


def checkpoint(scale: float) -> None:
    sources = [path for top in (sysconfig.get_path("stdlib"), "/usr/include", "/usr/share") for path in sorted(Path(top).rglob("*"))]
    real = [path for path in sources if path.is_file() and not {"__pycache__", "node_modules"} & set(path.parts)]
    with home() as user:
        for path in (chosen := real[: int(5000 * scale)]):
            (copy := user.project / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        settle()
        git = user.path / "git"

        def first() -> float:
            shutil.rmtree(user.store, ignore_errors=True)
            return user.took(RUNPEN, "exec", "--", "true")

        def add() -> float:
            shutil.rmtree(git, ignore_errors=True)
            user.run("git", "init", "-q", "--bare", git)
            took = user.took("git", f"--git-dir={git}", "--work-tree=.", "add", "-A")
            os.sync()
            return took

        ours, peer = medians(5, first, add)
        report(f"a whole first run, {len(chosen):,} real files of {mb(on_disk(user.project))}", ours, "`git add -A`", peer)
        report("its disk", on_disk(user.store), "the same", on_disk(git), mb)


def proxy(scale: float) -> None:
    args = (str(size := int(200_000 * scale)), str(events := int(500 * scale)))
    with with_model() as user:
        (user.path / "nginx.conf").write_text(NGINX_CONF)
        nginx = user.start(TOOLS / "peers/unpacked/usr/sbin/nginx", "-p", user.path, "-c", "nginx.conf", "-e", "stderr")
        with serving(nginx, int(NGINX)), serving(mitmproxy(user), int(MITM)):
            through = lambda port: float(plain_client(user, "exchanges", port, *args))
            recorded = lambda: float(user.run(*user.client("exchanges", MODEL, *args)))
            ours, floor, peer, direct = medians(9, recorded, *(partial(through, port) for port in (NGINX, MITM, MODEL)))
    report(f"a request of {size // 1000} kB and {events:,} events", ours, "nginx", floor)
    report("the same", ours, "mitmproxy", peer)
    report("the same", ours, "no proxy", direct)
    report("the time that the proxy adds", ours - direct, "mitmproxy", peer - direct)


def download(scale: float) -> None:
    with with_model() as user:
        del user.env["ANTHROPIC_BASE_URL"]
        line = f"curl -sfo /dev/null -w %{{time_total}} http://127.0.0.1:{MODEL}/{int(1000 * scale)}"
        boxed = [RUNPEN, "--allow-host", f"127.0.0.1:{MODEL}", "exec", "--", "sh", "-c", f"$SHELL -c '{line}'"]
        ours, floor = medians(5, lambda: float(user.run(*boxed)), lambda: float(user.run("sh", "-c", line)))
        report(f"a download of {scale:g} GB", ours, "direct", floor)


def size(scale: float) -> None:
    args = (str(turns := int(200 * scale)), "0")
    with with_model() as user:
        sent = int(user.run(*user.client("conversation", MODEL, *args)))
        with serving(mitmproxy(user), int(MITM)):
            plain_client(user, "conversation", MITM, *args)
        report(f"disk for {turns:,} turns, {mb(sent)} sent", on_disk(user.store), "mitmproxy", on_disk(user.path / "flows"), mb)


def growth(scale: float) -> None:
    with home() as user:
        user.run(*user.client("appends", str(count := int(1000 * scale))))
        report(f"disk for {count:,} commands that each add 2 kB to a log", on_disk(user.store), "the log", on_disk(user.project), mb)


def containers(_: float) -> None:
    with with_model() as user:
        container_rows(user, MODEL)


def peak_memory(process: subprocess.Popen[bytes]) -> int:
    """The most memory that the process has used so far, without its children."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def memory(scale: float) -> None:
    turns = int(2000 * scale)
    with with_model() as user:
        run, ours = user.start(*user.client("conversation", MODEL, str(turns), "500000")), 0
        while run.poll() is None:
            ours = max(ours, peak_memory(run))
            time.sleep(0.005)
        assert run.returncode == 0
        with serving(peer := mitmproxy(user), int(MITM)):
            plain_client(user, "conversation", MITM, str(turns), "0")
            report(f"peak memory, {turns:,} turns and {mb(turns * 5e5)} of output", ours, "mitmproxy", peak_memory(peer), mb)


def reading(scale: float) -> None:
    with with_model() as user:
        def commits(count: int) -> Callable[[], float]:
            script = "".join(f"commit refs/heads/main\ncommitter A <a@example.com> {1_700_000_000 + number} +0000\ndata 8\n{number:08}\n" for number in range(count))
            user.run("git", "init", "-q", "--bare", "-b", "main", git := user.path / f"{count}.git")
            subprocess.run(["git", "-C", git, "fast-import", "--quiet"], input=script, text=True, env=user.env, check=True)
            return partial(user.took, "git", "-C", git, "log")

        user.run(*user.client("steps", MODEL, str(steps := int(2000 * scale))))
        first = user.took(RUNPEN, "show")
        ours, floor = medians(9, partial(user.took, RUNPEN, "show"), commits(steps))
        report(f"`show`, {steps:,} steps", ours, "`git log`", floor)
        report("the first `show`, which fills its cache", first, "`git log`", floor)
        viewer = subprocess.Popen([RUNPEN, "ui"], cwd=user.project, env=user.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert viewer.stdout
        user.env["NODE_PATH"] = str(TOOLS / "browser/node_modules")
        opened, frame = map(float, user.run("node", HERE.parent / "crates/runpen/tests/viewer.mjs", "timed", viewer.stdout.readline().strip() + "#last").split())
        viewer.terminate()
        report(f"the viewer opens {steps:,} steps", opened / 1000, "its goal", 1)
        report("its slowest frame in 20, scrolling", frame / 1000, "60 a second", 1 / 60)

        shutil.rmtree(user.store)
        user.run(RUNPEN, "exec", "--", "true")
        one = next((user.store / "runs").iterdir())
        for number in range(1, runs := int(10_000 * scale)):
            summary = shutil.copytree(one, one.with_name(f"{number:010x}")) / "summary.json"
            summary.write_text(summary.read_text().replace(one.name, f"{number:010x}"))
        ours, floor = medians(9, partial(user.took, RUNPEN, "list"), commits(runs))
        report(f"`list`, {runs:,} runs", ours, "`git log`", floor)


def search(scale: float) -> None:
    with with_model() as user:
        search_rows(user, MODEL, scale)


def fork(scale: float) -> None:
    with with_model() as user:
        user.fill(1000)
        user.run(*user.client("conversation", MODEL, str(last := int(200 * scale)), "0"))

        def first_request(step: int) -> float:
            began = time.time()
            subprocess.run([RUNPEN, "fork", "--from", str(step), "--max-steps", "1"], cwd=user.project, env=user.env, capture_output=True)
            return float(user.run("curl", "-s", f"http://127.0.0.1:{MODEL}/asked")) - began

        late, early = medians(11, partial(first_request, last), partial(first_request, 2))
        report(f"a fork from step {last:,}, to its first request", late, "from step 2", early)


def suite(scale: float) -> None:
    with with_model() as user:
        measure_trials(user, MODEL, "local", int(100 * scale))


def pods(scale: float) -> None:
    with with_model() as user, cluster(user):
        measure_trials(user, MODEL, "kubernetes", int(10 * scale))


def shell(_: float) -> None:
    print(flush=True)
    subprocess.run([HERE / "shell.sh", RUNPEN], check=True)


ROWS = {row.__name__: row for row in (start, large, checkpoint, proxy, download, size, growth, memory, reading, search, fork, branch, journal, suite, containers, pods, shell)}
parser = argparse.ArgumentParser(description=f"The rows are {', '.join(ROWS)}.")
parser.add_argument("--scale", type=float, default=1.0)
parser.add_argument("rows", nargs="*", default=[name for name in ROWS if name not in ("containers", "pods")], help="by default all but containers and pods, which need root")
given = parser.parse_args()
print("| work | runpen | beside | its figure | ratio |\n|---|---|---|---|---|")
for name in given.rows:
    ROWS[name](given.scale)
