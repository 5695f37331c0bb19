//! How far chance may have moved a pass rate, on the suite's own tasks.

use serde::Serialize;

/// So many standard errors hold 95% of a normal distribution.
const Z: f64 = 1.959964;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub interval: [f64; 2],
}

/// Wilson's score interval, which stays honest with few trials and at 0% or 100%.
pub fn wilson_interval(passed: usize, total: usize) -> Option<[f64; 2]> {
    let (passed, total) = (passed as f64, total as f64);
    let centre = (passed + Z * Z / 2.0) / (total + Z * Z);
    let half = Z * (passed * (total - passed) / total + Z * Z / 4.0).sqrt() / (total + Z * Z);
    (total > 0.0).then(|| [(centre - half).max(0.0), (centre + half).min(1.0)])
}

/// The second pass rate less the first. The interval is Agresti and Min's, which adds half a pair to each
/// of the four outcomes.
pub fn paired_difference(pairs: &[(bool, bool)]) -> Option<Estimate> {
    let count = |outcome| pairs.iter().filter(|pair| **pair == outcome).count() as f64;
    let (gained, lost) = (count((false, true)), count((true, false)));
    let adjusted_total = pairs.len() as f64 + 2.0;
    let centre = (gained - lost) / adjusted_total;
    let half =
        Z * (((gained + lost + 1.0) / adjusted_total - centre * centre) / adjusted_total).sqrt();
    (!pairs.is_empty()).then(|| Estimate {
        value: (gained - lost) / pairs.len() as f64,
        interval: [(centre - half).max(-1.0), (centre + half).min(1.0)],
    })
}

#[test]
fn the_intervals_have_their_known_values() {
    let text = |[low, high]: [f64; 2]| format!("{low:.4} {high:.4}");
    // From Newcombe's comparison of seven methods, 1998.
    for (passed, total, expected) in [
        (81, 263, "0.2553 0.3662"),
        (15, 148, "0.0624 0.1605"),
        (0, 20, "0.0000 0.1611"),
        (1, 29, "0.0061 0.1718"),
    ] {
        assert_eq!(text(wilson_interval(passed, total).unwrap()), expected);
    }
    assert!(wilson_interval(0, 0).is_none() && paired_difference(&[]).is_none());

    // By hand: 5/20 and 1.96 × √((8/20 − 1/16) / 20).
    let pairs = [vec![(false, true); 6], vec![(true, false)], vec![(true, true); 11]].concat();
    let difference = paired_difference(&pairs).unwrap();
    assert_eq!((difference.value, &*text(difference.interval)), (5.0 / 18.0, "-0.0046 0.5046"));
}
