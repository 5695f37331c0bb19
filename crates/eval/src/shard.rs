//! `--shard I/N`: one part of a suite's trials.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    /// Counts from 1.
    number: u32,
    count: u32,
}

impl Shard {
    /// Shards are runs of neighbours, so that a task's variants mostly share a machine.
    pub(crate) fn has(self, index: usize, total: usize) -> bool {
        index * self.count as usize / total + 1 == self.number as usize
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (number, count) = text.split_once('/')?;
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        };
        parse()
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("give one of `1/N` to `N/N`, such as `2/4`")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

#[test]
fn each_trial_is_in_one_shard_and_the_shards_are_even() {
    for (total, count) in [(40, 4), (7, 3), (2, 5), (1, 1)] {
        let shards: Vec<_> = (1..=count).map(|number| Shard { number, count }).collect();
        assert!(
            (0..total)
                .all(|index| shards.iter().filter(|shard| shard.has(index, total)).count() == 1)
        );
        let mut sizes =
            shards.iter().map(|shard| (0..total).filter(|index| shard.has(*index, total)).count());
        assert!(sizes.all(|size| size.abs_diff(total / count as usize) <= 1));
    }
    for text in ["0/4", "5/4", "1/0", "1", "a/b", "-1/2"] {
        assert!(text.parse::<Shard>().is_err(), "{text}");
    }
}
