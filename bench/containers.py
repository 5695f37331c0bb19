"""A command, an exchange and a download in Docker and Podman, beside the same in bubblewrap."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import HERE, RUNPEN, Home, Word, medians, report

# `tools/engines/serve` has made this image for this user.
IMAGE = "localhost/test-image:1"
USER = "4321"
ENGINES = ("docker", "podman")


def container_rows(user: Home, model: str) -> None:
    shared = Path(os.environ["RUNPEN_TEST_SHARED"])
    user.fill(1000)
    binary = shutil.copy(RUNPEN, user.path.parent)
    user.run("chown", "-R", f"{USER}:{USER}", user.path.parent)
    user.env.update(line.partition("=")[::2] for line in (shared / "variables").read_text().splitlines())
    user.env["PATH"] += f":{shared}/tools/engines/unpacked/usr/bin:/usr/sbin"

    def last_number(words: list[Word], box: str) -> float:
        """Runs runpen with `words` in this kind of box, and gives the last number that is printed."""
        image = ["--image", IMAGE] if box in ENGINES else []
        as_user = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        return float(user.run(*as_user, binary, "--box", box, *image, *words).split()[-1])

    def compare(work: str, *words: Word) -> None:
        sides: list[Callable[[], float]] = [partial(last_number, list(words), box) for box in ("bwrap", *ENGINES)]
        floor, *figures = medians(5, *sides)
        for engine, figure in zip(ENGINES, figures):
            report(f"{work}, in {engine}", figure, "bubblewrap", floor)

    client = ["exec", "--", "python3", "-c", (HERE / "client.py").read_text()]
    compare("a command that writes a file", *client, "commands", "/run/runpen/bin/bash")
    compare("a request of 200 kB and 500 events", *client, "exchanges", model, "200000", "500")
    del user.env["ANTHROPIC_BASE_URL"]
    line = f"curl -sfo /dev/null -w %{{time_total}} http://127.0.0.1:{model}/1000"
    compare("a download of 1 GB", "--allow-host", f"127.0.0.1:{model}", "exec", "--", "sh", "-c", f"$SHELL -c '{line}'")
