"""What the write journal costs: each work runs in a box that has one, and in a box that has none."""

from functools import partial

from harness import RUNPEN, TOOLS, Home, home, medians, report, settle

MAKEFILE = "build/all: $(patsubst %.c,build/%.o,$(wildcard *.c))\n\tar rc $@ $^\nbuild/%.o: %.c\n\tcc -O1 -c -o $@ $<\n"


def compare(user: Home, work: str, rounds: int, before: str, timed: str) -> None:
    """Times the command `timed` in the box. `before` sets the project up for it, outside the box."""

    def took(*options: str) -> float:
        user.run("sh", "-c", before)
        settle()
        script = f"start=$EPOCHREALTIME; {timed} >&2 && echo $start $EPOCHREALTIME"
        start, end = map(float, user.run(RUNPEN, *options, "exec", "--", "bash", "-c", script).split())
        return end - start

    ours, bare = medians(rounds, took, partial(took, "--no-journal"))
    report(work, ours, "`--no-journal`", bare)


def copies(files: int) -> None:
    """For other sizes, which no real lock file has."""
    with home() as user:
        user.fill(files)
        user.run("sh", "-c", "rm -rf .git; mkdir node_modules; mv d* node_modules")
        compare(user, f"`cp -a` of {files:,} files", 3, "rm -rf copy; mkdir copy", "cp -a node_modules copy")


def journal(scale: float) -> None:
    if scale != 1:
        return copies(int(8000 * scale))
    with home() as user:
        workload = TOOLS / "npm-workload/unpacked"
        user.run("sh", "-c", f"git init -q; echo 'build\ncache' > .gitignore; cp -a {workload}/package*.json {workload}/cache .")
        install = "npm ci --offline --cache cache --no-audit --no-fund --ignore-scripts"
        user.run("sh", "-c", install)
        files = int(user.run("sh", "-c", "find node_modules -type f | wc -l"))
        compare(user, f"`npm ci` of {files:,} files, over the installed ones", 5, "true", install)
        compare(user, "`cp -a` of those files", 5, "rm -rf copy; mkdir copy", "cp -a node_modules copy")
        compare(user, "`rm -rf` of them", 5, "mkdir -p copy; cp -a node_modules copy", "rm -rf copy/node_modules")
    with home() as user:
        (user.project / "Makefile").write_text(MAKEFILE)
        for number in range(200):
            (user.project / f"f{number}.c").write_text(f'#include <stdio.h>\nint f{number}(void) {{ return puts("{number}"); }}\n')
        user.run("sh", "-c", "git init -q; echo build > .gitignore")
        compare(user, "`make -j2` of 200 small C files", 5, "rm -rf build; mkdir build", "make -j2")
