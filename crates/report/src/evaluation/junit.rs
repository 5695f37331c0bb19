//! An evaluation as JUnit's XML: a test suite for each variant, and a test case for each trial.

use super::{Evaluation, Trial};

/// `check_output` gives what the check of a run has printed.
pub fn junit(evaluation: &Evaluation, check_output: impl Fn(&str) -> Option<String>) -> String {
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\">\n",
        escaped(&evaluation.suite)
    );
    for variant in &evaluation.variants {
        let trials: Vec<_> =
            evaluation.trials.iter().filter(|trial| trial.variant == variant.name).collect();
        let count = |element| {
            trials
                .iter()
                .filter(|trial| problem_of(trial).is_some_and(|(name, _)| name == element))
                .count()
        };
        xml += &format!(
            "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n",
            escaped(&variant.name),
            trials.len(),
            count("failure"),
            count("error"),
            count("skipped"),
        );
        for trial in &trials {
            xml += &test_case(trial, &check_output);
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

/// The element that says why a trial has not passed, and its message.
fn problem_of(Trial { result, .. }: &Trial) -> Option<(&'static str, String)> {
    match (result.passed, &result.error, &result.stopped) {
        (Some(true), ..) => None,
        (Some(false), _, Some(stopped)) => {
            Some(("failure", format!("the check failed; the agent was {stopped}")))
        }
        (Some(false), _, None) => Some(("failure", "the check failed".into())),
        (None, Some(error), _) => Some(("error", error.clone())),
        (None, None, _) => Some(("skipped", "it has not been run to its end".into())),
    }
}

fn test_case(trial: &Trial, check_output: &impl Fn(&str) -> Option<String>) -> String {
    let mut xml = format!(
        "    <testcase classname=\"{}\" name=\"{} #{}\" time=\"{:.3}\">",
        escaped(&trial.variant),
        escaped(&trial.task),
        trial.repeat,
        trial.result.duration_ms as f64 / 1000.0,
    );
    let run = trial.result.run.as_deref();
    if let Some((element, message)) = problem_of(trial) {
        let output =
            run.filter(|_| element == "failure").and_then(check_output).unwrap_or_default();
        xml += &format!(
            "<{element} message=\"{}\">{}</{element}>",
            escaped(&message),
            escaped(&output)
        );
    }
    if let Some(run) = run {
        xml += &format!("<system-out>runpen show {}</system-out>", escaped(run));
    }
    xml + "</testcase>\n"
}

/// XML has no way to write most control characters, so those are spelled out.
fn escaped(text: &str) -> String {
    let mut xml = String::new();
    for c in text.chars() {
        match c {
            '&' | '<' | '>' | '"' => xml += &format!("&#{};", u32::from(c)),
            '\n' | '\t' => xml.push(c),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => xml.extend(c.escape_default()),
            _ => xml.push(c),
        }
    }
    xml
}

#[test]
fn a_failed_task_a_failure_of_the_machinery_and_a_trial_not_run_are_told_apart() {
    let xml = junit(&super::tests::evaluation(["+-!?", ""]), |_| None);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let problems: Vec<_> =
        cases.map(|case| case.first_element_child().map(|child| child.tag_name().name())).collect();
    assert_eq!(problems, [None, Some("failure"), Some("error"), Some("skipped")]);
    let error = document.descendants().find(|node| node.has_tag_name("error")).unwrap();
    assert_eq!(error.attribute("message"), Some("lost \\u{1b} & gone"));
    assert_eq!(error.parent().unwrap().attribute("name"), Some("<task> #3"));
    assert!(xml.contains(r#"tests="4" failures="1" errors="1" skipped="1""#));
}
