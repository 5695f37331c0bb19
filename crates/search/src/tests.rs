//! Searches made-up runs, with and without the cache.

#[path = "../../timeline/src/tests/fixture.rs"]
mod fixture;

use runpen_host::Notices;
use runpen_host::state_layout::SEARCH;
use runpen_store::Store;

use self::fixture::Act::{Prompt, Put, Say, Shell, Step, Subagent};
use self::fixture::Call::Tool;
use self::fixture::Fixture;
use super::*;

/// Each hit as `STEP KIND TEXT`, with the match in brackets.
fn find(fixture: &Fixture, text: &str) -> Vec<String> {
    let runs = Store::open(&fixture.machine.store).unwrap().runs().unwrap();
    let notices = Notices::default();
    let found = search(&fixture.machine, &runs, &Query::new(text).unwrap(), &notices);
    assert!(notices.take().iter().all(|notice| notice.starts_with("reading runs")));
    let describe = |Hit { step, kind, mut text, matched }| {
        text.insert(matched.end, ']');
        text.insert(matched.start, '[');
        format!("{step} {} {text}", kind.word())
    };
    found.into_iter().flat_map(|run| run.hits).map(describe).collect()
}

/// The first search reads the runs, and the second the cache.
#[track_caller]
fn check(fixture: &Fixture, text: &str, expected: &[&str]) {
    clear_cache(&fixture.machine.state).unwrap();
    assert_eq!(find(fixture, text), expected);
    assert_eq!(find(fixture, text), expected);
}

#[test]
fn each_kind_of_text_is_found_with_its_step() {
    let fixture = Fixture::new(&[]);
    fixture.record(&[
        Prompt("Please\n  fix the Parser"),
        Say("The parser, the PARSER."),
        Step(&[Tool("Read", "parser.rs")]),
        Shell("make parser", &[Put("out/parser", "")]),
        Say("A sub-agent's parser"),
        Subagent(&[]),
    ]);
    let expected = [
        "1 prompt fix the [Parser]",
        "1 answer The [parser], the PARSER.",
        "1 tool Read [parser].rs",
        "2 answer A sub-agent's [parser]",
        "2 command make [parser]",
        "2 path out/[parser]",
    ];
    check(&fixture, "parSer", &expected);
    check(&fixture, "-", &["1 output [-]", "2 answer A sub[-]agent's parser"]);
    check(&fixture, "p.rser", &[]);
}

#[test]
fn letter_case_does_not_count_in_any_script() {
    let fixture = Fixture::new(&[]);
    let long = format!("{}Ärger{}", "é".repeat(500), "ü".repeat(500));
    fixture.record(&[Prompt("ΟΔΌΣ İ Привет 日本語"), Say(&long), Step(&[])]);
    check(&fixture, "οδός", &["1 prompt [ΟΔΌΣ] İ Привет 日本語"]);
    check(&fixture, "пРИВЕТ 日\r\n", &["1 prompt ΟΔΌΣ İ [Привет 日]本語"]);
    check(&fixture, "äRGER", &[&format!("1 answer …{}[Ärger]{}…", "é".repeat(80), "ü".repeat(80))]);
    assert!(Query::new(" ").is_err() && Query::new("two\nlines").is_err());
}

#[test]
fn the_index_never_hides_a_line() {
    let mut random = fastrand::Rng::with_seed(2);
    let fixture = Fixture::new(&[]);
    let mut lines = Vec::new();
    for _ in 0..3 {
        let mut line = || String::from_iter((0..50).map(|_| random.alphanumeric()));
        let new_lines: Vec<_> = (0..1500).map(|_| line()).collect();
        fixture.record(&[Prompt("go"), Say(&new_lines.join("\n")), Step(&[])]);
        lines.extend(new_lines.iter().map(|line| line.to_lowercase()));
        for _ in 0..20 {
            let start = random.usize(..10);
            let text = &lines[random.usize(..lines.len())][start..start + random.usize(3..40)];
            let expected = lines.iter().filter(|line| line.contains(text)).count();
            assert_eq!(find(&fixture, text).len(), expected, "{text}");
        }
    }
}

#[test]
fn a_cached_run_is_not_read_again_and_a_live_one_is() {
    let fixture = Fixture::new(&[]);
    let finished = fixture.record(&[Prompt("finished work"), Step(&[])]);
    fixture.start().play(&[Prompt("killed work"), Step(&[])]).kill();
    let live = fixture.start().play(&[Prompt("live work"), Step(&[])]);
    assert_eq!(find(&fixture, "work").len(), 3);

    std::fs::remove_file(fixture.machine.store.join("runs").join(finished).join("bodies")).unwrap();
    let _live = live.play(&[Say("more work"), Step(&[])]);
    assert_eq!(find(&fixture, "work").len(), 4);
}

#[test]
fn a_damaged_cache_changes_no_result() {
    let fixture = Fixture::new(&[]);
    let id = fixture.record(&[Prompt("find the needle"), Step(&[])]);
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.fill(0xff),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().rev().take(10_000).for_each(|byte| *byte ^= 0x55),
    ];
    check(&fixture, "needle", &["1 prompt find the [needle]"]);
    for name in [&id, "index-1"] {
        let path = fixture.machine.state.join(SEARCH).join(name);
        for damage in damages {
            let mut bytes = std::fs::read(&path).unwrap();
            damage(&mut bytes);
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(find(&fixture, "needle"), ["1 prompt find the [needle]"]);
        }
    }
}

#[test]
fn a_run_that_cannot_be_read_is_named() {
    let fixture = Fixture::new(&[]);
    let id = fixture.record(&[Prompt("work"), Step(&[])]);
    std::fs::write(fixture.machine.store.join("runs").join(&id).join("events"), "").unwrap();
    let runs = Store::open(&fixture.machine.store).unwrap().runs().unwrap();
    let notices = Notices::default();
    assert!(search(&fixture.machine, &runs, &Query::new("work").unwrap(), &notices).is_empty());
    assert!(notices.take()[0].starts_with(&format!("not searched: cannot read run {id}")));
}
