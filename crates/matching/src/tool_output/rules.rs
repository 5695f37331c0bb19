//! What each tool prints that differs from one run to the next. `docs/replay.md` lists the names.
//!
//! An agent may trim the start of a command's output, so no rule needs a first line's indent.

use self::Action::{Drop, Replace};

#[derive(Clone, Copy)]
pub enum Action {
    /// Replaces each match. `${1}` stands for its first group.
    Replace(&'static str),
    /// Removes the line, which depends on what the tool has cached or on how slow the machine is.
    Drop,
}

/// Each normaliser's name, a pattern for one line without its colours, and what is done to that line.
#[rustfmt::skip]
pub const LINE_RULES: &[(&str, &str, Action)] = &[
    // The bars around the summary are as long as its time leaves room for.
    ("pytest", r"^(?:=+ )?((?:\d+[\w/ ]+, )*\d+(?:/\d+)? [a-z ]+|no tests ran)( \(\d+ deselected\))? in \d+\.\d+(?:s| seconds)(?: \([\d:]+\))?(?: =+)?$", Replace("${1}${2} in <time>")),
    ("pytest", r"^\d+\.\d+s (?:call|setup|teardown) +\S+::", Drop),
    ("pytest", r"^\(\d+ durations < [\d.]+s hidden", Drop),
    ("pytest", r"(--(?:randomly|random-order|hypothesis)-seed=)\d+", Replace("${1}<seed>")),
    ("pytest", r"/pytest-of-[^/\s]+/pytest-\d+", Replace("/pytest-<name>")),
    ("unittest", r"^(Ran \d+ tests? in )[\d.]+s$", Replace("${1}<time>")),
    ("python-address", r"( at 0x)[0-9a-f]{8,16}\b", Replace("${1}<address>")),
    ("python-address", r"(Mock (?:\w+='[^']*' )*id=')\d+", Replace("${1}<address>")),

    ("mocha", r"^(\s*\d+ passing) \([\d.]+(?:ms|s|m|h)\)$", Replace("${1}")),
    // Only a slow test has its time. Jest and Node's own runner write it so too.
    ("mocha", r"^(\s*[✔✓√✕✖×] .*?) \([\d.]+ ?m?s\)$", Replace("${1}")),
    ("node-test", r"^(\s*(?:[ℹ#] )?duration_ms:? )[\d.]+$", Replace("${1}<time>")),
    ("node-test", r"^(\s*▶ .*?) \([\d.]+ms\)$", Replace("${1}")),
    ("jest", r"^(Time: {8})[\d.]+ ?m?s(?:, estimated .*)?$", Replace("${1}<time>")),
    ("jest", r"^(Seed: {8})-?\d+$", Replace("${1}<seed>")),
    ("jest", r"^(\s*(?:PASS|FAIL) .*?) \([\d.]+ ?s\)$", Replace("${1}")),
    // Below its file, a test that has passed is listed only if it was slow.
    ("vitest", r"^\s{3,}✓ .* \d+ms$", Drop),
    ("vitest", r"^(\s*[✓×❯↓] .*?) +[\d.]+m?s$", Replace("${1}")),
    ("vitest", r"^(\s*Start at  )\d\d:\d\d:\d\d$", Replace("${1}<time>")),
    ("vitest", r"^(\s*Duration  )[\d.]+m?s(?: \(.*\))?$", Replace("${1}<time>")),
    ("vitest", r#"(Running tests with seed ")\d+"#, Replace("${1}<seed>")),
    ("npm", r"^((?:added|removed|changed|up to date)\b.* in )\d+(?:ms|s|m)$", Replace("${1}<time>")),
    ("npm", r"(/_logs/)[\dT_-]+Z(-debug)", Replace("${1}<time>${2}")),

    ("cargo", r"^\s*(?:Compiling|Checking|Fresh|Downloaded) [\w-]+ v\d+\.\d+\.\d+", Drop),
    ("cargo", r"^\s*(?:Downloading crates \.\.\.|Updating \S+ index$|Blocking waiting for file lock)", Drop),
    ("cargo", r"^\s*(Finished .* target\(s\) in )[\d.ms ]+$", Replace("${1}<time>")),
    ("cargo", r"^(test result: .*; finished in )[\d.]+s$", Replace("${1}<time>")),
    // Targets are built side by side, and whichever ends later has the duplicates.
    ("cargo", r"^(warning: `.*` \(.*\) generated \d+ warnings?) \(\d+ duplicates?\)", Replace("${1}")),
    ("cargo", r"^all doctests ran in [\d.]+s", Drop),
    ("cargo", r"^test \S+ has been running for over \d+ seconds$", Drop),
    ("cargo", r"^(thread '.*') \(\d+\)( panicked at )", Replace("${1}${2}")),
    ("cargo", r"(/deps/\w+-)[0-9a-f]{16}\b", Replace("${1}<hash>")),

    ("go", r"^((?:ok  |FAIL)\s+\S+\s+)(?:\d+\.\d{3}s|\(cached\))", Replace("${1}<time>")),
    ("go", r"^(\s*--- (?:PASS|FAIL|SKIP): \S+) \([\d.]+s\)$", Replace("${1}")),
    ("go", r"^(-test\.shuffle )\d+$", Replace("${1}<seed>")),
    ("go", r"^go: downloading \S+ v\d", Drop),

    ("maven", r"^(\[INFO\] (?:Total time|Finished at): ).*$", Replace("${1}<time>")),
    ("maven", r"(Time elapsed: )[\d.,]+ ?s(?:ec)?\b", Replace("${1}<time>")),
    ("maven", r"^(\[INFO\] .* (?:SUCCESS|FAILURE)) \[ *[\d.,:]+ (?:s|min|h)\]$", Replace("${1}")),
    ("maven", r"^(?:\[INFO\] )?Download(?:ing|ed) from \S+: ", Drop),
    ("maven", r"^\[INFO\] (?:Changes detected - recompiling|Recompiling the module|Nothing to compile - |Compiling \d+ source file)", Drop),
    ("gradle", r"^(BUILD (?:SUCCESSFUL|FAILED) in )[\dhms ]+$", Replace("${1}<time>")),
    ("uv", r"^((?:Resolved|Audited|Checked|Prepared|Installed|Uninstalled) \d+ packages? in )[\d.ms ]+$", Replace("${1}<time>")),

    // Python's `tempfile`, `mktemp`, and Rust's `tempfile`.
    ("temporary-name", r"(/tmp/)(?:tmp[a-z0-9_]{8}|tmp\.[A-Za-z0-9]{10}|\.tmp[A-Za-z0-9]{6})\b", Replace("${1}<name>")),
    ("temporary-name", r"(/tmp/(?:go-build|Test\w*?|junit-?|surefire-?))\d{6,}", Replace("${1}<number>")),
    ("commit-date", r"^(Date:   )\w{3} \w{3} +\d+ [\d:]{8} \d{4} [+-]\d{4}$", Replace("${1}<time>")),
];

/// The first line, and the line after the last, of each part whose lines come in any order: cargo's,
/// Jest's and Vitest's.
pub const UNORDERED_PARTS: [(&str, &str); 3] = [
    (r"^running \d+ tests?$", r"^test result: "),
    (r"^\s*(?:PASS|FAIL) +\S", r"^Test Suites: "),
    (r"^\s*RUN +v\d", r"^\s*Test Files  "),
];
