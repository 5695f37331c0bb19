//! The built-in prices, which `tools/prices/make_table.py` writes to `prices.tsv`.
//!
//! A row has these columns, where `-` is nothing. Of a model's rows, the last that holds for a call counts.
//!
//! | column | holds |
//! |---|---|
//! | provider, names | the provider, and the model's names there, in lower case |
//! | when | the first day, or the hours of each day as in `01:00..04:00`; both in UTC |
//! | service tier | the tier that the answer must name |
//! | above | the number of input tokens that the request must pass |
//! | five rates | the fields of a [`Price`] |

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use crate::price::Price;

pub const TABLE: &str = include_str!("../prices.tsv");
const NOTHING: &str = "-";

/// The day on which the built-in table was made, such as `2026-12-31`.
pub fn table_date() -> &'static str {
    TABLE.lines().next().unwrap_or_default().trim_start_matches("# date: ")
}

/// The rows of one model at one provider.
pub struct Listing(Vec<Row>);

pub struct Row {
    when: When,
    service_tier: Option<&'static str>,
    above: u64,
    price: Price,
}

enum When {
    Always,
    From(Date),
    Daily { start: Time, end: Time },
}

impl Listing {
    /// Finds `model` by its whole name, or else by that name with no date or version.
    pub fn find(provider: &str, model: &str) -> Option<Self> {
        let columns =
            |line: &'static str| line.strip_prefix(provider)?.strip_prefix('\t')?.split_once('\t');
        let lines: Vec<_> = TABLE.lines().filter_map(columns).collect();
        let model = model.to_ascii_lowercase();
        let with_name = |name: &str| {
            let own = lines.iter().filter(|(names, _)| names.split(' ').any(|own| own == name));
            let rows: Vec<_> = own.filter_map(|(_, rest)| Row::parse(rest)).collect();
            (!rows.is_empty()).then_some(Self(rows))
        };
        // On Bedrock a name may start with a group of regions.
        let in_any_region =
            ["us.", "eu.", "apac."].iter().find_map(|start| model.strip_prefix(start));
        let spellings = [Some(model.as_str()), in_any_region].into_iter();
        spellings
            .flat_map(|spelling| std::iter::successors(spelling, |name| less_specific(name)))
            .find_map(with_name)
    }

    /// The price of a request of `input_tokens`, cached ones included. With a `service_tier`, it is
    /// `None` unless that has a price of its own.
    pub fn price(
        &self,
        at: Timestamp,
        service_tier: Option<&str>,
        input_tokens: u64,
    ) -> Option<Price> {
        let in_utc = TimeZone::UTC.to_datetime(at);
        let holds = |row: &&Row| {
            row.service_tier == service_tier
                && (row.above == 0 || input_tokens > row.above)
                && row.when.includes(in_utc)
        };
        self.0.iter().rfind(holds).map(|row| row.price)
    }
}

/// The name of the same model, with one more ending removed that only says which copy of it is meant.
fn less_specific(name: &str) -> Option<&str> {
    if let Some(rest) = name.strip_prefix("models/") {
        return Some(rest);
    }
    if name.starts_with("arn:") {
        return Some(name.rsplit_once('/')?.1);
    }
    // Vertex AI has its versions after `@`, and Claude Code marks a long context with `[1m]`.
    if let Some((start, _)) = name.split_once(['@', '[']) {
        return Some(start);
    }
    // Each `#` is a digit. Gemini CLI asks for a copy that prefers its own tools.
    ["-v#:#", "-v1", "-20######", "-20##-##-##", "-latest", "-customtools"].into_iter().find_map(
        |shape| {
            let (start, ending) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
            let mut pairs = shape.bytes().zip(ending.bytes());
            let fits =
                pairs.all(|(wanted, is)| wanted == is || wanted == b'#' && is.is_ascii_digit());
            fits.then_some(start)
        },
    )
}

impl Row {
    /// Reads the columns after the names.
    pub fn parse(text: &'static str) -> Option<Self> {
        let columns: Vec<_> = text.split('\t').collect();
        let [when, service_tier, above, input, output, read, write, write_1h] = columns[..] else {
            return None;
        };
        let when = match when.split_once("..") {
            Some((start, end)) => {
                When::Daily { start: start.parse().ok()?, end: end.parse().ok()? }
            }
            None if when == NOTHING => When::Always,
            None => When::From(when.parse().ok()?),
        };
        Some(Self {
            when,
            service_tier: Some(service_tier).filter(|tier| *tier != NOTHING),
            above: above.parse().ok()?,
            price: Price {
                input: input.parse().ok()?,
                output: output.parse().ok()?,
                cache_read: read.parse().ok(),
                cache_write: write.parse().ok(),
                cache_write_1h: write_1h.parse().ok(),
            },
        })
    }
}

impl When {
    fn includes(&self, moment: DateTime) -> bool {
        match *self {
            Self::Always => true,
            Self::From(first_day) => moment.date() >= first_day,
            Self::Daily { start, end } if start <= end => (start..end).contains(&moment.time()),
            Self::Daily { start, end } => !(end..start).contains(&moment.time()),
        }
    }
}
