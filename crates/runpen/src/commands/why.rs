//! `runpen why`

use std::path::Path;

use runpen_run::{Error, Machine, quoted};
use runpen_store::Exit;
use runpen_timeline::{Cause, ChangeKind, Edit, Timeline};
use serde_json::{Value, json};

use super::SUCCESS;
use crate::args::Why;
use crate::output::{self, BOLD, CYAN, DIM, YELLOW, local_time, one_line, timestamp};
use crate::runs;

const MAX_WIDTH: usize = 200;

struct Answer {
    run: String,
    at_us: u64,
    step: u32,
    path: String,
    kind: ChangeKind,
    /// `run`, `program` or `outside`.
    by: &'static str,
    commands: Vec<String>,
    tools: Vec<String>,
    prompt: Option<String>,
    said: Option<String>,
}

pub fn why(machine: &Machine, project: &Path, cwd: &Path, args: &Why) -> Result<Exit, Error> {
    // As editors and compilers write a place.
    let in_file = args
        .path
        .to_str()
        .map(|it| Path::new(it.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':')));
    let is_place = |file: &&Path| {
        !cwd.join(&args.path).exists()
            && cwd.join(file).is_file()
            && args.path.as_os_str().as_encoded_bytes().get(file.as_os_str().len()) == Some(&b':')
    };
    let (wanted, mut answers) =
        (runs::absolute(cwd, in_file.filter(is_place).unwrap_or(&args.path)), Vec::new());
    for run in runs::in_project(machine, project)? {
        let is_it =
            |edit: &&Edit| !edit.is_gits && project.join(run.path_of(edit)).starts_with(&wanted);
        answers.extend(
            runs::history(machine, &run)?
                .iter()
                .rev()
                .filter(is_it)
                .filter_map(|edit| Answer::of(&run, edit)),
        );
    }
    answers.sort_by_key(|it| std::cmp::Reverse(it.at_us));
    if args.json {
        return output::print_json(&answers.iter().map(Answer::json).collect()).map(|()| SUCCESS);
    } else if answers.is_empty() {
        output::note(&format!("no recorded run of this project changed {}", quoted(&args.path)));
    }
    output::print(&answers.iter().map(Answer::text).collect::<Vec<_>>().join("\n"))
        .map(|()| SUCCESS)
}

impl Answer {
    fn of(run: &Timeline, edit: &Edit) -> Option<Self> {
        let (by, commands, calls) = match &edit.cause {
            Cause::Run { commands, calls } => ("run", &commands[..], &calls[..]),
            Cause::Program => ("program", &[][..], &[][..]),
            Cause::Outside(servers) => ("outside", &servers[..], &[][..]),
        };
        let asked = calls
            .first()
            .copied()
            .or(commands.iter().find_map(|it| run.commands[*it].call))
            .filter(|_| by == "run");
        let asking = asked.and_then(|(number, _)| run.exchange(number));
        let prompt = run
            .prompts()
            .into_iter()
            .rfind(|(step, _)| *step <= edit.step)
            .filter(|_| by != "outside");
        // A call often comes with no words, and then the last ones since the prompt still hold.
        let said = asking.and_then(|asking| {
            let earlier = run
                .exchanges
                .iter()
                .rev()
                .skip_while(|it| it.request.exchange > asking.request.exchange);
            let since =
                earlier.take_while(|it| prompt.is_none_or(|(step, _)| it.during_step >= step));
            since
                .filter(|it| it.request.thread == asking.request.thread)
                .map(|it| it.answer.text.trim())
                .find(|it| !it.is_empty())
        });
        let tool = |(number, index): &(u32, usize)| {
            Some(run.exchange(*number)?.answer.calls.get(*index)?.name.clone())
        };
        Some(Self {
            run: run.run.summary.id.clone(),
            at_us: run
                .run
                .summary
                .started_us
                .saturating_add(run.checkpoint_times[edit.checkpoint + 1]),
            step: edit.step,
            path: run.path_of(edit).to_string_lossy().into(),
            kind: ChangeKind::of(&edit.change)?,
            by,
            commands: commands.iter().map(|it| run.commands[*it].text.lossy().into()).collect(),
            tools: calls.iter().filter_map(tool).collect(),
            prompt: prompt.map(|(_, text)| text.into()),
            said: said.map(Into::into),
        })
    }

    fn is_certain(&self) -> bool {
        self.commands.len() + self.tools.len() == usize::from(self.by == "run")
            && self.by != "program"
    }

    fn json(&self) -> Value {
        json!({
            "run": self.run, "time": timestamp(self.at_us).to_string(), "step": self.step, "path": self.path, "kind": self.kind, "by": self.by,
            "certain": self.is_certain(), "commands": self.commands, "tools": self.tools, "prompt": self.prompt, "said": self.said,
        })
    }

    fn text(&self) -> String {
        let short = |text: &String| one_line(text, MAX_WIDTH);
        let (kind, time) = (crate::report::kind_word(self.kind), local_time(self.at_us));
        let mut lines = vec![format!(
            "{kind} {}  {DIM}run {}, step {}, {time}{DIM:#}",
            short(&self.path),
            self.run,
            self.step
        )];
        lines.extend(self.prompt.iter().map(|it| format!("{CYAN}>{CYAN:#} {}", short(it))));
        lines.extend(self.said.iter().map(short));
        let doubt = match (self.by, self.is_certain()) {
            ("program", _) => "by the program itself, or from outside while it ran",
            ("outside", true) => "from outside the run",
            ("outside", false) => "from outside the run, or else by what ran in the background:",
            (_, false) => "uncertain: by one of these, which ran side by side:",
            (_, true) => "",
        };
        lines.extend((!doubt.is_empty()).then(|| format!("{YELLOW}{doubt}{YELLOW:#}")));
        lines.extend(self.commands.iter().map(|it| format!("{BOLD}${BOLD:#} {}", short(it))));
        lines.extend(
            self.tools
                .iter()
                .map(|it| format!("{CYAN}{}{CYAN:#} {}", short(it), short(&self.path))),
        );
        lines.join("\n  ") + "\n"
    }
}
