//! Reads the sequences that set a style.
//!
//! Text must stay readable on any background. So backgrounds, black, white, greys, blinking and hiding
//! are all left out.

use anstyle::{Ansi256Color, Color, Effects, RgbColor, Style};

/// Red, green and blue that are this close to each other make a grey.
const MAX_GREY_SPREAD: u8 = 48;

/// `style`, as a sequence with these `parameters` changes it.
pub fn restyled(mut style: Style, parameters: &str) -> Style {
    let mut parameters = parameters.split(';');
    while let Some(parameter) = parameters.next() {
        // A colour's numbers follow it either after colons, or as parameters of their own.
        let (code, own_numbers) = parameter.split_once(':').unwrap_or((parameter, ""));
        let mut next_colour = || match own_numbers {
            "" => extended_colour(&mut parameters),
            _ => extended_colour(&mut own_numbers.split(':').filter(|number| !number.is_empty())),
        };
        let without = |effects| style.effects(style.get_effects().remove(effects));
        let code = if code.is_empty() { Ok(0) } else { code.parse::<u8>() };
        style = match code {
            Ok(0) => Style::new(),
            Ok(1) => style.bold(),
            Ok(2) => style.dimmed(),
            Ok(3) => style.italic(),
            Ok(4) if own_numbers != "0" => style.underline(),
            Ok(22) => without(Effects::BOLD | Effects::DIMMED),
            Ok(23) => without(Effects::ITALIC),
            Ok(4 | 24) => without(Effects::UNDERLINE),
            Ok(code @ 30..=37) => style.fg_color(from_palette(code - 30)),
            Ok(code @ 90..=97) => style.fg_color(from_palette(code - 90 + 8)),
            Ok(38) => style.fg_color(next_colour()),
            Ok(39) => style.fg_color(None),
            Ok(48 | 58) => {
                next_colour();
                style
            }
            _ => style,
        };
    }
    style
}

/// Reads `5;INDEX` or `2;RED;GREEN;BLUE`.
fn extended_colour<'a>(numbers: &mut impl Iterator<Item = &'a str>) -> Option<Color> {
    let mut next = || numbers.next()?.parse::<u8>().ok();
    match next()? {
        5 => from_palette(next()?),
        2 => {
            let [red, green, blue] = [next()?, next()?, next()?];
            let spread = red.max(green).max(blue) - red.min(green).min(blue);
            (spread > MAX_GREY_SPREAD).then_some(RgbColor(red, green, blue).into())
        }
        _ => None,
    }
}

/// One of the 256 numbered colours. `None` for black, white and the greys.
fn from_palette(index: u8) -> Option<Color> {
    let colour = Ansi256Color(index);
    match index {
        0 | 7 | 8 | 15 | 16 | 59 | 102 | 145 | 188 | 231.. => None,
        _ => Some(colour.into_ansi().map_or(colour.into(), Color::from)),
    }
}
