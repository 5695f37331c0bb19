//! Output as a terminal showed it, in the few colours that the page has for both of its themes.

use anstyle::{Color, Effects, RgbColor, Style};

use super::utf16_len;
use crate::api::Output;

/// By their number in a terminal's palette, whose bits are red, green and blue.
const COLOURS: [&str; 8] = ["", "red", "green", "yellow", "blue", "magenta", "cyan", ""];
const EFFECTS: [(Effects, &str); 4] = [
    (Effects::BOLD, "bold"),
    (Effects::DIMMED, "faint"),
    (Effects::ITALIC, "italic"),
    (Effects::UNDERLINE, "underline"),
];

pub fn output(bytes: impl AsRef<[u8]>) -> Output {
    let mut output = Output::default();
    let mut offset = 0;
    let mut current = Style::new();
    runpen_ansi::for_each_line(bytes.as_ref(), |line| {
        for (style, text) in line.spans() {
            if style != current {
                output.styles.push((offset, classes(style)));
                current = style;
            }
            offset += utf16_len(text);
        }
        output.text.push_str(line.text());
        output.text.push('\n');
        offset += 1;
    });
    output.text.truncate(output.text.trim_end_matches('\n').len());
    output
}

fn classes(style: Style) -> String {
    let effects = EFFECTS.iter().filter(|(effect, _)| style.get_effects().contains(*effect));
    let colour = style.get_fg_color().map(nearest_colour);
    Vec::from_iter(colour.into_iter().chain(effects.map(|(_, name)| *name))).join(" ")
}

fn nearest_colour(colour: Color) -> &'static str {
    let channels = match colour {
        Color::Ansi(colour) => return COLOURS[colour as usize % COLOURS.len()],
        Color::Ansi256(colour) => {
            let in_cube = colour.0.saturating_sub(16);
            [in_cube / 36, in_cube / 6 % 6, in_cube % 6]
        }
        Color::Rgb(RgbColor(red, green, blue)) => [red, green, blue],
    };
    let [red, green, blue] = channels;
    let middle = red.max(green).max(blue).midpoint(red.min(green).min(blue));
    let [red, green, blue] = channels.map(|channel| usize::from(channel > middle));
    COLOURS[red | green << 1 | blue << 2]
}

#[test]
fn colours_become_classes_at_offsets_that_javascript_understands() {
    let shown =
        output("1%\r😀 \x1b[1;31mbad\x1b[K\x1b(B\x1b[m\n\x1b[38;5;51ma\x1b[38;2;9;200;9mb\n");
    assert_eq!(shown.text, "😀 bad\nab");
    let styles: Vec<_> = shown.styles.iter().map(|(offset, style)| (*offset, &**style)).collect();
    assert_eq!(styles, [(3, "red bold"), (7, "cyan"), (8, "green")]);
}
