//! All that a run has of the user's shell at one time, and what it makes of each command.

use std::ffi::OsStr;

use runpen_files::OsText;
use runpen_inbox::protocol::{Dressing, Ending, Folder};
use runpen_inbox::{ENTER, RunFolder};
use runpen_secrets::Secret;
use serde::{Deserialize, Serialize};

use crate::directory::{Trip, moves};
use crate::reach::Reach;
use crate::state::{Definition, Origin, tokens_in};
use crate::syntax::{Script, scan};
use crate::text::{code, quoted};
use crate::{
    CdMode, Family, Ground, Guard, Memory, Remark, Settings, Shadow, Source, State, bridge, guards,
    prelude,
};

const BLOCKED: u8 = 127;
const REFUSED: u8 = 126;

/// A run stores this: add to it, never rename.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kit {
    pub state: State,
    pub shadow: Shadow,
    pub guards: Vec<Guard>,
    pub cd: CdMode,
    /// The agent-only files.
    for_bash: Option<OsText>,
    for_zsh: Option<OsText>,
}

/// Where in an agent's wrapper the user's shell can be let in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    /// As the shell starts, for a command in a subshell of this depth.
    Start(u8),
    /// At this byte of the script, before the `eval` of the command.
    Within(usize),
    /// In a second shell, which the line at the first byte starts. Its options begin at the second.
    NextShell(Family, [usize; 2]),
}

pub struct Call<'a> {
    pub shell: &'a str,
    pub args: &'a [OsText],
    /// Which of them is the script, if any.
    pub script_at: Option<usize>,
    /// The model's own text.
    pub command: &'a str,
    pub opening: Opening,
    pub start: &'a Folder,
    pub step: Option<u32>,
    pub folder: &'a RunFolder,
}

/// What is to be done with a command, and what is needed when it has ended.
pub struct Outlook {
    pub dressing: Dressing,
    /// It is refused, and says so itself.
    refusal: Option<Remark>,
    /// It may change directory in a way that is not followed.
    may_stray: bool,
    trip: Trip,
    cd: CdMode,
}

impl Kit {
    /// `path` is where the replacements of guards are looked for.
    pub fn new(state: State, source: &Source, settings: &Settings, path: &OsStr) -> Self {
        let [for_bash, for_zsh] = [Family::Bash, Family::Zsh].map(|family| {
            let bytes = std::fs::read(source.agent_file(family)?).ok()?;
            Some(OsText::from_bytes(
                runpen_files::decode_text(&bytes).map_or(bytes, String::into_bytes),
            ))
        });
        let mut kit = Self {
            state,
            shadow: settings.shadow.clone(),
            guards: Vec::new(),
            cd: settings.cd,
            for_bash,
            for_zsh,
        };
        kit.guards = settings
            .guards
            .iter()
            .filter(|it| kit.why_not_set(it, path).is_none())
            .cloned()
            .collect();
        kit
    }

    pub fn why_not_set(&self, guard: &Guard, path: &OsStr) -> Option<String> {
        let (name, program) = (&guard.name, guard.program());
        let is_installed = || {
            self.is_users(program)
                || [path]
                    .into_iter()
                    .chain(self.state.path.iter().map(|it| &*it.0))
                    .any(|it| runpen_files::find_program(program, it).is_some())
        };
        let is_redefined = || {
            self.state.named(name).any(|(_, it)| it.origin == Origin::AgentFile)
                || self.agent_files().any(|text| scan(&text.lossy()).functions.contains(name))
        };
        if name == "cat" {
            Some("agents write files with it".into())
        } else if is_redefined() {
            Some("your agent-only file defines it".into())
        } else {
            (!is_installed()).then(|| format!("`{program}` is not installed"))
        }
    }

    fn agent_files(&self) -> impl Iterator<Item = &OsText> {
        self.for_bash.iter().chain(&self.for_zsh)
    }

    /// The secrets that the agent-only files export.
    pub fn exported_secrets(&self) -> Vec<(String, Secret)> {
        let exports = |text: &OsText| {
            text.lossy()
                .lines()
                .filter(|line| line.trim_start().starts_with("export "))
                .flat_map(tokens_in)
                .collect::<Vec<_>>()
        };
        self.agent_files().flat_map(exports).collect()
    }

    fn is_users(&self, name: &str) -> bool {
        self.state.named(name).any(|(_, it)| it.is_command() && !it.is_left_out(&self.shadow))
    }

    /// For a shell that the agent starts for itself. Some keep its PATH for every command.
    pub fn for_housekeeping(&self) -> Dressing {
        Dressing { path: self.state.path.clone(), ..Dressing::default() }
    }

    pub fn before(&self, call: &Call<'_>, ground: &Ground, memory: &mut Memory) -> Outlook {
        let script = scan(if call.script_at.is_some() { call.command } else { "" });
        let meant = self.with_aliases_expanded(&script);
        let trip = memory.begin(call.step, call.start, &meant, ground, |name| self.is_users(name));
        let blocked = guards::refusal(&self.guards, &script)
            .map(|it| (Remark { note: Some(it), lost: None }, BLOCKED));
        let refusal =
            blocked.or_else(|| Some((trip.refusal(self.cd, ground.parameter?)?, REFUSED)));
        let mut outlook = Outlook {
            dressing: self.for_housekeeping(),
            refusal: None,
            may_stray: false,
            trip,
            cd: self.cd,
        };
        if let Some((remark, status)) = refusal {
            let words = [
                "-c",
                &format!("printf '%s\\n' \"$0\" >&2; exit {status}"),
                &told(remark.note.as_deref().unwrap_or_default()),
            ];
            outlook.dressing.args = Some(words.map(OsText::from).into());
            outlook.refusal = Some(remark);
            return outlook;
        }
        outlook.dressing.variables = self
            .state
            .exports
            .iter()
            .map(|it| (it.name.clone(), it.value.clone(), it.wins))
            .collect();
        let family = match call.opening {
            Opening::NextShell(family, _) => Some(family),
            _ => Family::of(call.shell),
        };
        let sources = |name: &str| matches!(name, "." | "source" | "eval");
        let may_move =
            script.commands.iter().any(|it| !it.is_apart && (moves(it) || sources(it.name())));
        let Some((family, script_at)) = family.zip(call.script_at) else {
            outlook.may_stray = may_move || call.script_at.is_none();
            return outlook;
        };
        let goes_around = |it: &crate::syntax::Simple| {
            moves(it)
                && (family == Family::Bash && it.unwrapped().len() < it.words.len()
                    || it.args().any(|arg| arg == "-q"))
        };
        outlook.may_stray = script.commands.iter().any(goes_around);

        let (removals, definitions) =
            (left_out_again(self, call, &script), self.definitions(family, call, &script));
        let is_followed = may_move
            || ["cd", "pushd"]
                .iter()
                .any(|it| definitions.windows(it.len()).any(|part| part == it.as_bytes()));
        if is_followed || outlook.trip.may_need_note() {
            outlook.dressing.probes = Some(outlook.trip.probes());
        }
        if !definitions.is_empty() {
            // On a terminal, a pager would wait for a key.
            outlook
                .dressing
                .variables
                .extend(["PAGER", "GIT_PAGER"].map(|name| (name.into(), "cat".into(), false)));
        }
        // An alias would be expanded in the very definition of a function of its name.
        let overridden: Vec<_> = (script.functions.iter())
            .filter(|name| self.state.named(name).any(|(_, it)| it.is_alias()))
            .flat_map(|name| code!("\n\\builtin unalias -- ", quoted(name)))
            .collect();
        if is_followed || !definitions.is_empty() || !removals.is_empty() || !overridden.is_empty()
        {
            let depth = if let Opening::Start(depth) = call.opening { depth } else { 0 };
            let follow =
                if is_followed { prelude::follow_directory(family, depth) } else { Vec::new() };
            outlook.dressing.prelude =
                Some(OsText::from_bytes(code!(removals, follow, definitions, overridden)));
            let_in(&mut outlook.dressing, call, family, script_at);
        }
        outlook
    }

    /// For the directory rules, to which `..` may be a `cd` and `gst` may be git.
    fn with_aliases_expanded(&self, script: &Script) -> Script {
        let mut meant = Script::default();
        for command in &script.commands {
            let alias = self.state.named(command.name()).find(|(_, it)| {
                it.is_alias()
                    && !it.is_left_out(&self.shadow)
                    && !script.functions.contains(&it.name)
            });
            let mut parts =
                alias.map(|(_, it)| scan(&it.text.lossy()).commands).unwrap_or_default();
            match parts.last_mut() {
                Some(last) => last.words.extend_from_slice(&command.words[1..]),
                None => parts.push(command.clone()),
            }
            parts.iter_mut().for_each(|part| part.is_apart |= command.is_apart);
            meant.commands.extend(parts);
        }
        meant
    }

    /// The code that defines what the command reaches, with the agent-only file last.
    fn definitions(&self, family: Family, call: &Call<'_>, script: &Script) -> Vec<u8> {
        let file_for = |family| if family == Family::Zsh { &self.for_zsh } else { &self.for_bash };
        let last = |family| {
            file_for(family)
                .as_ref()
                .map(|text| {
                    code!(
                        if family == Family::Bash {
                            "\\builtin shopt -s expand_aliases\n"
                        } else {
                            ""
                        },
                        text.bytes(),
                        "\n"
                    )
                })
                .unwrap_or_default()
        };
        let own = self.state.family;
        let reach = |with_file: bool| {
            let mut reach = Reach::new(&self.state, &self.shadow);
            reach.command(call.command, script);
            file_for(own).iter().filter(|_| with_file).for_each(|text| reach.code(&text.lossy()));
            reach.finish()
        };
        let native = || {
            // The file defines these again, and must not meet them as it does.
            let mut reached: Vec<&Definition> = reach(true);
            reached.retain(|it| !it.is_alias() || it.origin != Origin::AgentFile);
            code!(prelude::definitions(&self.state, &reached), last(own))
        };
        match (own, family) {
            (Family::Zsh, Family::Bash) => match reach(false) {
                reached if reached.is_empty() => last(family),
                reached => {
                    code!(bridge::definitions(&self.state, &reached, &native()), last(family))
                }
            },
            (Family::Bash, Family::Zsh) => last(family),
            _ => native(),
        }
    }
}

/// An agent that has read the rc by itself has the names that are left out, too.
fn left_out_again(kit: &Kit, call: &Call<'_>, script: &Script) -> Vec<u8> {
    let named = script
        .commands
        .iter()
        .flat_map(|it| it.words.iter().take(16))
        .flat_map(|word| kit.state.named(&word.text));
    let named = named.filter(|(_, it)| {
        matches!(call.opening, Opening::Within(_)) && it.is_left_out(&kit.shadow)
    });
    let undo = |(_, it): (usize, &Definition)| {
        code!(
            "\\builtin ",
            if it.is_alias() { "unalias" } else { "unset -f" },
            " -- ",
            quoted(&it.name),
            "\n"
        )
    };
    named.flat_map(undo).collect()
}

/// Has the shell that parses the command read the prelude first.
fn let_in(dressing: &mut Dressing, call: &Call<'_>, family: Family, script_at: usize) {
    let (variable, hook) = call.folder.entry_hook(family.name());
    // Without this, a bash whose input may be a socket reads `.bashrc` in place of the hook.
    let no_rc = (family == Family::Bash).then_some("--norc");
    let mut args = call.args.to_vec();
    let script = call.args[script_at].bytes();
    let with = |parts: &[&[u8]]| OsText::from_bytes(parts.concat());
    match call.opening {
        Opening::Start(_) => {
            args.splice(0..0, no_rc.map(OsText::from));
            dressing.hook = Some((variable.into(), hook.into()));
        }
        Opening::Within(at) => {
            args[script_at] = with(&[
                &script[..at],
                format!("\\builtin eval \"${ENTER}\" && ").as_bytes(),
                &script[at..],
            ])
        }
        Opening::NextShell(_, [line, options]) => {
            let arm = code!(
                "export ",
                runpen_inbox::DISPLACED,
                "=\"${",
                variable,
                "+=$",
                variable,
                "}\" ",
                variable,
                "=",
                quoted(hook.as_os_str().as_encoded_bytes()),
                "\n"
            );
            let no_rc = no_rc.map(|it| format!("{it} ")).unwrap_or_default();
            args[script_at] = with(&[
                &script[..line],
                &arm,
                &script[line..options],
                no_rc.as_bytes(),
                &script[options..],
            ]);
        }
    }
    dressing.args = Some(args);
}

/// A line of runpen's among a command's output.
fn told(note: &str) -> String {
    format!("runpen: {note}")
}

impl Outlook {
    /// Where the command ended, if that is known.
    pub fn end_of(&self, ending: &Ending, start: &OsText) -> Option<OsText> {
        (!self.may_stray).then(|| ending.folder.as_ref().map_or(start, |it| &it.path).clone())
    }

    /// Its note is the line that the shim must add to the command's output.
    pub fn after(&self, ending: &Ending, ground: &Ground, memory: &mut Memory) -> Remark {
        if let Some(refusal) = &self.refusal {
            return Remark { note: None, ..refusal.clone() };
        }
        let mut remark = ground
            .parameter
            .map(|it| memory.end(&self.trip, ending, it, ground))
            .unwrap_or_default();
        remark.note = remark.note.as_deref().filter(|_| self.cd != CdMode::Off).map(told);
        remark
    }
}
