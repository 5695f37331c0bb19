//! `runpen doctor`: prints each check as it is made, or all of them as JSON.

use std::path::Path;

use runpen_config::program;
use runpen_doctor::{Check, Observer};
use runpen_host::{Error, Machine};
use runpen_store::Exit;
use serde_json::{Value, json};

use crate::args::DoctorArgs;
use crate::output;
use crate::output::{DIM, GREEN, RED, Stderr, hint_line, one_line};

const MAX_WIDTH: usize = 600;

pub fn doctor(machine: &Machine, project: &Path, args: &DoctorArgs) -> Result<Exit, Error> {
    let only =
        args.agent.as_ref().map(|name| program::agent_called(name, "the command")).transpose()?;
    let mut printer = CheckPrinter { is_json: args.json, checks: Vec::new(), all_passed: true };
    let diagnosis = runpen_doctor::diagnose(machine, project, only, &mut printer, &Stderr)?;
    if args.json {
        output::print_json(&json!({
            "ok": printer.all_passed,
            "checks": printer.checks,
            "not_installed": diagnosis.not_installed,
            "shell": diagnosis.shell,
            "set_up": diagnosis.set_up,
            "warnings": diagnosis.settings_warnings,
            "tool_settings": diagnosis.tool_settings,
        }))?;
    } else if !diagnosis.not_installed.is_empty() && only.is_none() {
        output::print(&format!(
            "{DIM}not installed: {}{DIM:#}\n",
            diagnosis.not_installed.join(", ")
        ))?;
    }
    Ok(if printer.all_passed { Exit::SUCCESS } else { Exit::Code(1) })
}

struct CheckPrinter {
    /// With `--json`, nothing is printed until the end.
    is_json: bool,
    /// The checks so far, for `--json`.
    checks: Vec<Value>,
    all_passed: bool,
}

impl Observer for CheckPrinter {
    fn checked(&mut self, Check { subject, box_kind, outcome }: Check) -> Result<(), Error> {
        let error = outcome.err();
        self.all_passed &= error.is_none();
        let problem = error.as_ref().map(Error::to_string);
        let hint = error.as_ref().and_then(|error| error.hints().first());
        if self.is_json {
            self.checks.push(json!({
                "name": subject,
                "box": box_kind,
                "ok": error.is_none(),
                "problem": problem,
                "hint": hint,
            }));
            return Ok(());
        }
        let verdict = match problem {
            None => format!("{GREEN}ok{GREEN:#}\n"),
            Some(problem) => {
                let hint = hint.map(|hint| hint_line(hint)).unwrap_or_default();
                format!("{RED}failed:{RED:#} {}\n{hint}", one_line(&problem, MAX_WIDTH))
            }
        };
        let flag = box_kind.map(|kind| format!("--box {kind}")).unwrap_or_default();
        output::print(&format!("{subject:10} {flag:12} {verdict}"))
    }

    fn remark(&mut self, remark: &str) -> Result<(), Error> {
        if self.is_json {
            return Ok(());
        }
        output::print(&format!("  {DIM}{}{DIM:#}\n", one_line(remark, MAX_WIDTH)))
    }
}
