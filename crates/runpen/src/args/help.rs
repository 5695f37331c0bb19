//! The layout of `runpen --help`: the daily commands first, and then all of them by task.

pub const ABOUT: &str = "Runs a coding agent in a sandbox with its permission prompts off, and records all that it does.";

const TOP: &str = "\
{usage-heading} runpen [OPTIONS] [record] AGENT [ARGS]...
       runpen [OPTIONS] [-- ARGS...]
       runpen [OPTIONS] exec -- PROGRAM [ARGS]...
       runpen COMMAND

Every day:
  runpen claude      Box and record Claude Code; also `codex`, `opencode`, `gemini`. What follows goes to it
  runpen aider       The same by a profile; also `cline`, `copilot`, `pi`, `qwen`, and your own
  runpen             The same for your default agent
  runpen show        Tell the story of this project's last run
  runpen undo        Take back what it did to your files and to git
  runpen replay      Run it again with no network and no key, and judge the result
  runpen fork        Go on from any step, with another model or another hint
";

/// Each group's title, and its commands. A command's own doc comment says what it does.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Start a run", &["exec", "shell", "resume", "attach", "allow"]),
    ("Find out what happened", &["list", "show", "diff", "search", "why", "bisect", "cost", "ui"]),
    ("Take back, or try again", &["undo", "redo", "replay", "fork", "compare", "eval", "apply"]),
    ("Share", &["export", "import"]),
    ("Look after the store", &["gc", "scrub", "verify"]),
    ("Set up", &["demo", "doctor", "setup", "ssh-init", "completions"]),
];

/// The template from which clap makes the help of `cli`.
pub fn template(cli: &clap::Command) -> String {
    let mut text = format!("{ABOUT}\n\n{TOP}");
    for (title, names) in GROUPS {
        text += &format!("\n{title}:\n");
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            text += &format!("  {:12} {about}\n", command.get_name());
        }
    }
    text + "\n`runpen help COMMAND` has a command's options.\n\nOptions:\n{options}\n"
}
