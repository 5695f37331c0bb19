//! Tells a command that checks the code, such as a test, a build or a linter, by its words.

use runpen_shell::{SimpleCommand, scan};

/// Programs that do nothing but check.
#[rustfmt::skip]
const CHECKERS: &[&str] = &[
    "pytest", "py.test", "unittest", "doctest", "tox", "nox", "mypy", "pyright", "ty", "ruff", "flake8",
    "pylint", "jest", "vitest", "mocha", "ava", "tsc", "eslint", "biome", "oxlint", "rspec", "rubocop",
    "phpunit", "phpstan", "golangci-lint", "staticcheck", "ctest", "bats", "shellcheck", "pre-commit",
];
/// Programs whose first argument says what to do.
#[rustfmt::skip]
const TASK_RUNNERS: &[&str] = &[
    "cargo", "go", "npm", "pnpm", "yarn", "bun", "deno", "make", "just", "task", "mise", "ninja", "mvn",
    "gradle", "dotnet", "swift", "zig", "mix", "rake", "rails", "bazel", "meson", "composer", "flutter",
    "dart", "sbt", "stack", "cabal", "dune", "playwright", "hatch", "pdm", "nx", "turbo",
];
/// Programs that start the program, script or task which their first argument names.
#[rustfmt::skip]
const LAUNCHERS: &[&str] = &[
    "uv", "uvx", "poetry", "pipenv", "npx", "bunx", "bundle", "coverage", "xvfb-run", "sh", "bash", "zsh",
    "node", "ruby", "php",
];
/// Words in the names of tasks and scripts that check.
#[rustfmt::skip]
const CHECK_WORDS: &[&str] = &[
    "test", "tests", "nextest", "spec", "check", "checks", "typecheck", "lint", "clippy", "vet", "verify",
    "build",
];

/// After one of these a check may not run, or its failure may not count.
const CONTROL_WORDS: &[&str] = &["!", "if", "for", "while", "until", "case", "function"];

/// The checks in one command line.
#[derive(Debug, PartialEq)]
pub struct CheckLine {
    /// Their words, by which two lines are known to run the same checks.
    pub words: Vec<String>,
    /// Whether a check that fails makes the whole line fail. In `pytest | tail` it does not.
    pub decides_status: bool,
}

/// `None` if the line has no check.
pub fn checks_in(line: &str) -> Option<CheckLine> {
    let commands = scan(line).commands;
    let first = commands.iter().position(is_check)?;
    let (last, before_last) = commands[first..].split_last()?;
    let checks = commands.iter().filter(|command| is_check(command));
    let words = checks.flat_map(SimpleCommand::without_launchers).map(|word| word.text.clone());
    let mut all_words = line.split(|c: char| c.is_whitespace() || ";&(){}".contains(c));
    let has_control_flow = line.contains("||")
        || line.contains("()")
        || all_words.any(|word| CONTROL_WORDS.contains(&word));
    Some(CheckLine {
        words: words.collect(),
        decides_status: !has_control_flow
            && !last.is_background
            && before_last.iter().all(|command| command.is_before_and),
    })
}

fn is_check(command: &SimpleCommand) -> bool {
    let words: Vec<_> = command.without_launchers().iter().map(|word| &*word.text).collect();
    let has_option = |options: &[&str]| words.iter().any(|word| options.contains(word));
    if has_option(&["--version", "--help", "--collect-only", "--no-run"]) {
        return false;
    }
    let is_operand = |word: &&str| !word.starts_with(['-', '+']) && !["run", "exec"].contains(word);
    let mut operands = words.iter().copied().filter(is_operand).peekable();
    while let Some(program) = operands.next() {
        let name = program.rsplit('/').next().unwrap_or(program);
        if LAUNCHERS.contains(&name) || name.starts_with("python") {
            if has_option(&["-c", "-e"]) {
                return false;
            } else if name == "node" && has_option(&["--test"]) {
                return true;
            }
            continue;
        }
        let is_script = program.contains(['/', '.']) && !program.starts_with("/usr/");
        let is_runner = TASK_RUNNERS.contains(&name);
        let names_check = |task: &&str| CHECKERS.contains(task) || has_check_word(task);
        return CHECKERS.contains(&name) && !(name == "ruff" && operands.peek() == Some(&"format"))
            || is_script && has_check_word(name)
            || (is_runner || is_script) && operands.peek().is_some_and(names_check)
            || name == "make" && operands.peek().is_none()
            || has_option(&["--check"]);
    }
    false
}

fn has_check_word(name: &str) -> bool {
    !name.contains('/') && name.split(['_', '-', '.', ':']).any(|word| CHECK_WORDS.contains(&word))
}

#[test]
fn a_check_is_known_by_its_words_and_a_pipe_hides_its_status() {
    let decisive = [
        "pytest -q",
        "cd web && npm run test:unit 2>&1",
        "uv run python3 -m pytest a.py",
        "make",
        "CI=1 timeout 60 npx vitest run",
        "cargo +nightly clippy && echo ok",
        "./dev test",
        "go vet ./...",
        "bash scripts/run_tests.sh",
        ".venv/bin/mypy .",
        "cargo fmt --check",
        "python test_a.py",
        "node --test",
    ];
    let hidden = [
        "pytest | tail -1",
        "pytest || true",
        "cargo test; echo $?",
        "npm test &",
        "echo $(tsc)",
        "! pytest",
        "for x in a b; do pytest $x; done",
        "if false; then pytest; fi",
        "[ -f x ] || pytest",
    ];
    let no_checks = [
        "test -f a",
        "cat test_a.py",
        "npm install jest",
        "git commit -m 'pytest'",
        "pytest --version",
        "cat > a <<EOF\npytest\nEOF",
        "rm -rf build",
        "uv add pytest",
        "make clean",
        "python -c 'import a.test'",
        "git checkout tests",
        "ruff format .",
        "",
    ];
    for (lines, expected) in
        [(&decisive[..], Some(true)), (&hidden, Some(false)), (&no_checks, None)]
    {
        for line in lines {
            assert_eq!(checks_in(line).map(|found| found.decides_status), expected, "{line}");
        }
    }
}
