//! Sizes as settings and options give them.

/// The bytes in a size such as `500m`, `10 gb` or `1.5 tib`.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0)?;
    let (prefix, suffix) = unit.split_at_checked(1)?;
    let power = match prefix {
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return None,
    };
    let base: f64 = match suffix {
        "" | "b" => 1000.0,
        "ib" => 1024.0,
        _ => return None,
    };
    Some((number * base.powi(power)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_positive_number_with_a_unit() {
        for (text, expected) in [
            ("10 gb", Some(10_000_000_000)),
            ("500m", Some(500_000_000)),
            ("1.5 kib", Some(1536)),
            ("1000", None),
            ("0 gb", None),
            ("gb", None),
            ("10 gigs", None),
            ("10 µb", None),
        ] {
            assert_eq!(parse_size(text), expected, "{text}");
        }
    }
}
