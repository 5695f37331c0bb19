"""The cost of starting a branch run, once the project has had one."""

import itertools
import shutil
from functools import partial

from harness import RUNPEN, home, mb, medians, on_disk, report, settle


def branch(scale: float) -> None:
    with home() as user:
        user.fill(files := int(30_000 * scale))
        for folder in list(user.project.glob("d*")):
            shutil.copytree(folder, user.project / "node_modules" / folder.name)
        (user.project / ".git/info/exclude").write_text("node_modules\n")
        settle()
        numbers = itertools.count()

        def new_branch() -> float:
            return user.took(RUNPEN, "--branch", f"b{next(numbers)}", "exec", "--", "true")

        def disk() -> int:
            return on_disk(user.path / ".local")

        first = new_branch()
        settle()
        before = disk()
        ours, floor = medians(rounds := 9, new_branch, partial(user.took, "git", "status"))
        report(f"a second branch run of `true`, {files:,} files and as many in dependencies", ours, "`git status`", floor)
        report("its disk", (disk() - before) / rounds, "the project", on_disk(user.project), mb)
        report("the first branch run there", first, "`cp -a`", user.took("cp", "-a", user.project, user.path / "copy"))
