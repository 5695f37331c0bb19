//! What becomes of real programs' output, and of any other.

use super::*;

#[test]
fn a_line_is_as_it_was_last_written() {
    for (output, expected) in [
        ("one\n\ntwo", "one\n\ntwo\n"),
        ("one\r\n\r\ntwo\r\n", "one\n\ntwo\n"),
        (" 10%\r 50%\r100%\ndone\n", "100%\ndone\n"),
        ("Building [=> ] 1/9\r\x1b[KFinished\n", "Finished\n"),
        ("long line\rok\n", "okng line\n"),
        ("wait |\x08/\x08-\x08 \n", "wait\n"),
        ("a: 1%\nb: 1%\n\x1b[2A\x1b[2Ka: done\n\x1b[2Kb: done\n", "a: done\nb: done\n"),
        ("kept\nspin\nspin\x1b[1F\x1b[Jend\n", "kept\nend\n"),
        ("\x1b[?25l⠋\x1b[1G\x1b[0K⠙\x1b[1G\x1b[0Kadded\x1b[?25h\n", "added\n"),
        ("\x1b]8;;https://a.example\x1b\\link\x1b]8;;\x07\x1b(B.", "link.\n"),
        ("before\x1b[2J\x1b[Hafter", "before\nafter\n"),
        ("\x1b]0;never ends\nstill here", "\u{fffd}]0;never ends\nstill here\n"),
        ("a\0b\u{202e}c\u{9b}", "a\u{fffd}b\u{fffd}c\u{fffd}\n"),
    ] {
        assert_eq!(plain_text(output.as_bytes()), expected, "{output:?}");
    }
}

#[test]
fn colours_stay_unless_they_could_hide_text() {
    for (output, width, expected) in [
        ("\x1b[31mFAILED\x1b[0m a", 99, "\x1b[31mFAILED\x1b[0m a"),
        ("\x1b[1;32mok\x1b[22m!", 99, "\x1b[1m\x1b[32mok\x1b[0m\x1b[32m!\x1b[0m"),
        ("\x1b[38:2::250:0:0ma", 99, "\x1b[38;2;250;0;0ma\x1b[0m"),
        ("\x1b[48;5;31;30;8;7ma\x1b[38;2;9;9;9mb", 99, "ab"),
        ("ab\x1b[31mcdef", 3, "ab\x1b[31mc\x1b[0m…"),
    ] {
        assert_eq!(tail(output.as_bytes(), 1).lines[0].styled(width), expected, "{output:?}");
    }
}

#[test]
fn the_tail_is_the_last_lines_that_say_something() {
    for (output, left_out, expected) in [
        ("", 0, ""),
        ("\na\n\nb\n\n", 0, "a||b"),
        ("a\nb\nc\nd\n", 0, "a|b|c|d"),
        ("a\nb\nc\n\n\nd\ne\n\n", 2, "c|d|e"),
    ] {
        let tail = tail(output.as_bytes(), 3);
        let lines: Vec<_> = tail.lines.iter().map(Line::text).collect();
        assert_eq!((tail.left_out, &*lines.join("|")), (left_out, expected), "{output:?}");
    }
    let long = "\x1b[1mline\n".repeat(500);
    assert_eq!(tail(long.as_bytes(), 3).left_out, 497);
}

#[test]
fn no_output_gets_a_control_character_through() {
    let parts = [
        "\x1b",
        "[",
        "]",
        "\x1b[",
        "1",
        "38;5;",
        "999999999999999999",
        ";",
        ":",
        "m",
        "A",
        "B",
        "C",
        "E",
        "F",
        "G",
        "H",
        "J",
        "K",
        "\n",
        "\r",
        "\x08",
        "\x07",
        "\\",
        "é",
        "\u{9d}",
        "a",
        " ",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let output: String = (0..30).map(|_| parts[random.usize(..parts.len())]).collect();
        for_each_line(output.as_bytes(), |line| {
            assert!(!line.text().contains(|c| is_unsafe(c) || c == '\n'), "{output:?}");
            assert_eq!(line.spans().map(|(_, text)| text).collect::<String>(), line.text());
        });
    }
}
