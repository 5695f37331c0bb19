use super::normalise;
use super::rules::LINE_RULES;

#[test]
fn two_faithful_runs_of_a_tool_read_the_same() {
    for (first, second) in [
        ("2 passed in 0.03s", "2 passed in 11.20s"),
        (
            "===== 1 failed, 2 passed, 1 warning in 9.99s ======",
            "== 1 failed, 2 passed, 1 warning in 61.00s (0:01:01) ==",
        ),
        ("Output: 2 passed in 0.03s", "Output: 2 passed in 0.04s"),
        ("\x1b[32m2 passed\x1b[0m in 0.03s\r\n", "\x1b[32m2 passed\x1b[0m in 0.04s\r\n"),
        (
            "12/40 tests collected (28 deselected) in 0.01s",
            "12/40 tests collected (28 deselected) in 0.02s",
        ),
        ("Using --randomly-seed=1234", "Using --randomly-seed=98"),
        ("/tmp/pytest-of-ann/pytest-0/test_a0", "/tmp/pytest-of-bo/pytest-12/test_a0"),
        ("self = <a.B object at 0x7f3a2c1d9e50>", "self = <a.B object at 0x7f0011223344>"),
        ("Ran 3 tests in 0.001s", "Ran 3 tests in 1.200s"),
        (
            "warning: a\nwarning: `p` (lib) generated 2 warnings\nwarning: b\nwarning: `p` (lib test) generated 3 warnings (2 duplicates)",
            "warning: a\nwarning: `p` (lib) generated 2 warnings (1 duplicate)\nwarning: b\nwarning: `p` (lib test) generated 3 warnings",
        ),
        ("    ✔ parses\n  3 passing (12ms)", "    ✔ parses (312ms)\n  3 passing (2s)"),
        ("ℹ duration_ms 51.2", "ℹ duration_ms 48.90"),
        (
            "PASS ./a.test.js\nPASS ./b.test.js (5.2 s)\nTest Suites: 2 passed\nTime:        0.4 s",
            "PASS ./b.test.js\nPASS ./a.test.js\nTest Suites: 2 passed\nTime:        0.3 s, estimated 1 s",
        ),
        (
            " RUN  v3.2.4 /p\n ✓ a.js (1 test) 3ms\n ✓ b.js (1 test) 2ms\n Test Files  2 passed (2)\n   Start at  10:00:01\n   Duration  300ms (transform 9ms)",
            " RUN  v3.2.4 /p\n ✓ b.js (1 test) 402ms\n   ✓ waits  401ms\n ✓ a.js (1 test) 4ms\n Test Files  2 passed (2)\n   Start at  11:20:01\n   Duration  1.02s (transform 19ms)",
        ),
        (
            "Compiling a v0.1.0 (/p)\n    Finished `test` profile [unoptimized] target(s) in 1m 02s",
            "Finished `test` profile [unoptimized] target(s) in 0.01s",
        ),
        (
            "running 2 tests\ntest a ... ok\ntest b ... FAILED\nthread 'b' (14) panicked at a.rs:1:1:\ntest result: FAILED. 1 passed; finished in 0.00s",
            "running 2 tests\ntest b ... FAILED\ntest a ... ok\nthread 'b' (203) panicked at a.rs:1:1:\ntest result: FAILED. 1 passed; finished in 0.12s",
        ),
        (
            "--- FAIL: TestA (0.00s)\nok  \ta/b\t0.002s",
            "--- FAIL: TestA (0.31s)\nok  \ta/b\t(cached)",
        ),
        (
            "[INFO] Tests run: 2, Time elapsed: 0.05 s -- in A\n[INFO] Total time:  1.2 s\n[INFO] Finished at: 2026-01-01T10:00:00Z",
            "[INFO] Nothing to compile - all classes are up to date\n[INFO] Tests run: 2, Time elapsed: 1,1 s -- in A\n[INFO] Total time:  01:02 min\n[INFO] Finished at: 2026-02-01T10:00:09Z",
        ),
        (
            "wrote /tmp/tmpab_c1234/x and /tmp/tmp.AbCdEfGh12",
            "wrote /tmp/tmpzzzzzzzz/x and /tmp/tmp.0123456789",
        ),
    ] {
        assert_eq!(normalise(first), normalise(second));
    }
}

#[test]
fn a_result_is_never_normalised_away() {
    for (first, second) in [
        ("2 passed in 0.03s", "37 failed in 0.03s"),
        ("=== 2 passed in 0.03s ===", "=== 3 passed in 0.03s ==="),
        ("Ran 3 tests in 0.001s", "Ran 4 tests in 0.001s"),
        ("  3 passing (12ms)", "  2 passing (12ms)"),
        ("    ✔ parses (50ms)", "    ✖ parses (50ms)"),
        ("   × adds 3ms", "   × subtracts 3ms"),
        ("test a ... ok\ntest result: ok.", "test a ... FAILED\ntest result: ok."),
        ("ok  \ta/b\t0.002s", "FAIL\ta/b\t0.002s"),
        ("[INFO] a ... SUCCESS [  1.0 s]", "[INFO] a ... FAILURE [  1.0 s]"),
        ("expected a timeout in 0.30s", "expected a timeout in 0.50s"),
        ("retry after (312ms)", "retry after (500ms)"),
        ("Compiling the report", "Compiling the index"),
        ("one\ntwo", "two\none"),
        (
            "test result: ok.\none\ntwo\ntest result: ok.",
            "test result: ok.\ntwo\none\ntest result: ok.",
        ),
        ("\x1b[31mred", "\x1b[32mred"),
    ] {
        assert_ne!(normalise(first), normalise(second));
    }
}

#[test]
fn the_manual_names_every_normaliser() {
    let page = include_str!("../../../../docs/replay.md");
    for (name, _, _) in LINE_RULES {
        assert!(page.contains(&format!("`{name}`")), "{name}");
    }
}
