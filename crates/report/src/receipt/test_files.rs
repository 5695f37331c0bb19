//! Tells which changed files hold tests, and how many.

use std::io;
use std::path::Path;

use runpen_checkpoint::Node;
use runpen_store::Objects;
use runpen_timeline::FileDiff;

/// Words that mark a folder or a file of tests.
const TEST_WORDS: &[&str] =
    &["test", "tests", "spec", "specs", "testdata", "conftest", "e2e", "snap"];
/// What a line starts with that defines a test, in the usual frameworks.
#[rustfmt::skip]
const TEST_STARTS: &[&str] = &[
    "#[test]", "#[tokio::test", "#[rstest", "def test", "async def test", "func Test", "it(", "test(",
    "it.each", "test.each", "it '", "it \"", "test '", "test \"", "@Test", "[Test]", "[Fact]", "[Theory]",
    "TEST(", "TEST_F(", "TEST_CASE(", "public function test", "func test", "@test ",
];
/// A longer file's tests are not counted.
const MAX_COUNTED_LEN: u64 = 4 << 20;

/// How many tests a file had before its change, and has after it. `None` unless its name says that it
/// holds tests, or it has any.
pub fn test_counts(objects: &Objects, file: &FileDiff) -> io::Result<Option<[usize; 2]>> {
    let count = |node: &Option<Node>| match node {
        Some(Node::File { content, size: ..MAX_COUNTED_LEN, .. }) => {
            objects.get(*content).map(|text| count_tests(&String::from_utf8_lossy(&text)))
        }
        _ => Ok(0),
    };
    let counts = [count(&file.change.before)?, count(&file.change.after)?];
    let is_prose = file.change.path.extension().is_some_and(|extension| extension == "md");
    Ok((file.paths().any(is_test_path) || counts != [0, 0] && !is_prose).then_some(counts))
}

fn is_test_path(path: &Path) -> bool {
    let path = path.to_string_lossy();
    path.split(['/', '.', '_', '-']).any(|word| {
        TEST_WORDS.contains(&&*word.to_ascii_lowercase())
            || word.ends_with("Test")
            || word.ends_with("Tests")
    })
}

fn count_tests(text: &str) -> usize {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_start);
    lines.filter(|line| TEST_STARTS.iter().any(|start| line.starts_with(start))).count()
}

#[test]
fn tests_are_known_by_their_paths_and_their_first_lines() {
    for path in
        ["tests/a.py", "a_test.go", "src/a.spec.ts", "web/__tests__/a.js", "src/ParserTest.java"]
    {
        assert!(is_test_path(path.as_ref()), "{path}");
    }
    for path in ["src/latest.rs", "contest/a.py", "inspect.c"] {
        assert!(!is_test_path(path.as_ref()), "{path}");
    }
    assert_eq!(
        count_tests("def test_a():\r\n    it('b', c)\n  #[test]\n// test(d)\nit.skip('e')"),
        3
    );
}
