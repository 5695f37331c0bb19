"""The time that `search` takes, beside ripgrep on the same text in a plain file for each run."""

import itertools
import json
import shutil
import subprocess
import time
from collections import defaultdict
from functools import partial

from harness import RUNPEN, Home, Word, mb, medians, on_disk, report, settle

STEPS = 50
# So many runs are recorded, each with other text. The rest are copies of those.
RECORDED = 20


def fill_store(user: Home, port: str, runs: int) -> None:
    for number in range(min(runs, RECORDED)):
        user.run(*user.client("reader", port, str(STEPS), str(number)))
    recorded = sorted((user.store / "runs").iterdir())
    for number, original in zip(range(runs - len(recorded)), itertools.cycle(recorded)):
        summary = shutil.copytree(original, original.with_name(f"{number:010x}")) / "summary.json"
        summary.write_text(summary.read_text().replace(original.name, f"{number:010x}"))
    user.run(RUNPEN, "shell", "echo only_in_one_run")


def write_plain_files(user: Home) -> None:
    """Writes each run's prompts, answers, commands, output and paths. A copy has its original's text."""
    (folder := user.path / "plain").mkdir()
    ids_by_start = defaultdict(list)
    for run in json.loads(user.run(RUNPEN, "list", "--json")):
        ids_by_start[run["started"]].append(run["id"])
    for ids in ids_by_start.values():
        shown = json.loads(user.run(RUNPEN, "show", ids[0], "--json"))
        texts = [entry["text"] for entry in shown["prompts"] + shown["exchanges"]]
        texts += [command[key] for command in shown["commands"] for key in ("command", "stdout", "stderr")]
        texts += [change["path"] for change in shown["changes"]]
        for run_id in ids:
            (folder / run_id).write_text("\n".join(texts) + "\n")


def search_rows(user: Home, port: str, scale: float) -> None:
    fill_store(user, port, runs := int(1000 * scale))
    write_plain_files(user)
    settle()

    def took(*words: Word) -> float:
        """ripgrep stops at the first hit if its output goes nowhere, so both write to a file."""
        with open(user.path / "hits", "wb") as hits:
            start = time.perf_counter()
            subprocess.run(words, cwd=user.project, env=user.env, stdin=subprocess.DEVNULL, stdout=hits, stderr=subprocess.DEVNULL, check=True)
            return time.perf_counter() - start

    first = took(RUNPEN, "search", "only_in_one_run")
    settle()
    work = f"`search`, {runs:,} runs of {STEPS} steps and {mb(on_disk(user.path / 'plain'))} of text"
    for text in ("ONLY_in_one_run", "NotImplementedError", "return"):
        ours_words: list[Word] = [RUNPEN, "search", text]
        peer_words: list[Word] = ["rg", "--ignore-case", "--fixed-strings", text, user.path / "plain"]
        hits = user.run(*ours_words).count("\n")
        assert hits == user.run(*peer_words).count("\n"), text
        ours, peer = medians(15, partial(took, *ours_words), partial(took, *peer_words))
        report(f"{work}, {hits:,} found", ours, "`rg -iF`", peer)
        work = "the same"
    report("the first search, which reads every run", first, "a later one", took(RUNPEN, "search", "only_in_one_run"))
    report("its cache", on_disk(user.path / ".local/state/runpen/search"), "the plain files", on_disk(user.path / "plain"), mb)
