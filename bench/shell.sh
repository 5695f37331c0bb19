#!/usr/bin/env bash
# What the user's shell costs a command, as a ratio to a bare shell. Usage: shell.sh RUNPEN
set -euo pipefail
runpen=$(realpath "$1")
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
mkdir "$home/project"
cd "$home/project"

for number in $(seq 1500); do
  cat <<END
f$number() {
  local name=\${1:-none} count=0
  for count in 1 2 3; do
    case \$name in a*) name=first ;; b*) name=second ;; *) name=other ;; esac
  done
  [ "\$name" != never ] || f$((number / 2 + 1)) "\$count"
}
END
done >"$home/rc"
for number in $(seq 300); do echo "alias a$number='f$number --flag'"; done >>"$home/rc"
for shell in bash zsh; do echo ". ~/rc" >"$home/.${shell}rc"; done

# Starts the bare shell and the shim in turn, as an agent would, and prints each median's ratio.
cat >measure.py <<'END'
import os, statistics, sys, time

def took(shell: str, command: str) -> float:
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(shell, [shell, "-c", command], os.environ), 0)
    assert status == 0, (shell, command)
    return time.perf_counter() - start

label, bare, shim = sys.argv[1:]
calls = [(bare, "true"), (shim, "true"), (shim, "a300")]
rounds = [[took(*call) for call in calls] for _ in range(400)]
alone, nothing, named = (statistics.median(times) for times in zip(*rounds))
print(f"| {os.path.basename(bare)} | {label} | {alone * 1000:.2f} ms | {nothing / alone:.2f} | {named / alone:.2f} |")
END

echo "| shell | through | bare shell | names nothing | names an alias for a function |"
echo "|---|---|---|---|---|"
for shell in bash zsh; do
  run() { env -i HOME="$home" PATH=/usr/bin:/bin LANG=C.UTF-8 SHELL="/usr/bin/$shell" "$@" </dev/null 2>"$home/said" || cat "$home/said"; }
  run "$runpen" setup opencode
  run python3 measure.py setup "/usr/bin/$shell" "$home/.local/share/runpen/setup/opencode/bin/$shell"
  run "$runpen" setup opencode --remove
  run "$runpen" --no-record exec -- python3 measure.py 'a box, unrecorded' "/usr/bin/$shell" "/run/runpen/bin/$shell"
  run "$runpen" exec -- python3 measure.py 'a box, recorded' "/usr/bin/$shell" "/run/runpen/bin/$shell"
done
