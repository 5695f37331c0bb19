//! Matrices: one test function, run on several agents, shells or back ends.
//!
//! `.config/nextest.toml` chooses the members of each matrix that `./dev test` runs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use runpen_testkit::Running;

/// Makes a test from each of these functions for each real agent, or for each of those listed.
macro_rules! for_each_agent {
    ($($test:ident $([$($agent:ident),*])?),* $(,)?) => {$(
        mod $test {
            crate::for_each_agent!(@tests $test $($($agent)*)?);
        }
    )*};
    (@tests $test:ident) => {
        crate::for_each_agent!(@tests $test claude codex opencode opencode2 gemini);
    };
    (@tests $test:ident $($agent:ident)+) => {$(
        #[test]
        fn $agent() {
            super::$test(stringify!($agent));
        }
    )+};
}
pub(crate) use for_each_agent;

/// The names of the end-to-end tests that nextest selects with these options.
fn selected_tests(options: &[&str]) -> Vec<String> {
    let build = PathBuf::from(std::env::var_os("RUNPEN_TEST_BUILD").expect("use `./dev test`"));
    let mut list = Command::new("cargo");
    list.args(["nextest", "list", "--color", "never", "--message-format", "oneline"]).args(options);
    list.arg("--cargo-metadata").arg(build.join("cargo.json"));
    list.arg("--binaries-metadata").arg(build.join("binaries.json"));
    let listing = Running::new(&mut list).wait().ok().stdout;
    listing.lines().filter_map(|line| line.strip_prefix("runpen::it ")).map(Into::into).collect()
}

/// The module that holds a test. For a member of a matrix, that is the matrix.
fn module_of(test: &str) -> &str {
    test.rsplit_once("::").unwrap_or_default().0
}

#[test]
fn every_matrix_has_a_member_in_the_default_suite() {
    let full_suite = selected_tests(&["--ignore-default-filter"]);
    let default_suite = selected_tests(&[]);
    assert!(!default_suite.is_empty() && default_suite.len() < full_suite.len());

    let mut left_out: BTreeSet<_> = full_suite.iter().map(|test| module_of(test)).collect();
    // These files are no matrices. All of each is left to the full suite, since it needs a large download.
    left_out.remove("llama_cpp");
    left_out.remove("kubernetes");
    for test in &default_suite {
        left_out.remove(module_of(test));
    }
    assert!(left_out.is_empty(), "in .config/nextest.toml, choose a member of {left_out:#?}");
}
