//! The behaviour of an agent that a TOML profile describes.

use std::ffi::OsString;
use std::sync::OnceLock;

use regex::Regex;
use runpen_dialect::{Conversation, Role, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_guest::protocol::ShellCall;
use serde_json::Value;

use super::home;
use super::schema::ProfileFile;
use super::source::Source;
use crate::arguments::{end_of_options, has_flag, script_in};
use crate::generic::EXEC;
use crate::{
    AUXILIARY_THREAD, Agent, AgentKind, AgentSetup, Forking, HeaderLookup, Instructions,
    MAIN_THREAD, ModelTraffic, Normaliser, NormaliserRule, Profile, SetupContext, ShellTool,
    Startup, UrlPattern, UserSettings, WriteBack, clouds, is_agents_note,
};

/// Options after which no agent starts a session.
const INFORMING_OPTIONS: [&str; 3] = ["-h", "--help", "--version"];

/// It lasts as long as the process, like the agents that are built in.
pub(super) struct ProfiledAgent {
    file: &'static ProfileFile,
    profile: Profile,
    settings_write_back: WriteBack,
    patterns: OnceLock<Patterns>,
}

/// The profile's regular expressions, which are compiled when they are first needed.
struct Patterns {
    housekeeping: Vec<Regex>,
    refusals: Vec<Regex>,
    side_requests: Vec<Regex>,
    prompt: Option<Regex>,
}

impl ProfiledAgent {
    /// `text` is the TOML from which `file` was parsed.
    pub fn leak(name: &str, text: &str, file: ProfileFile) -> &'static Self {
        let file: &'static ProfileFile = Box::leak(Box::new(file));
        let auxiliary_paths = file.traffic.auxiliary_paths.iter();
        let mut auxiliary_urls = EXEC.profile().auxiliary_urls.to_vec();
        auxiliary_urls.extend(auxiliary_paths.map(|path| UrlPattern::PathContains(path)));
        let profile = Profile {
            toml: Some(text.to_owned().leak()),
            install_command: file.install.as_deref(),
            project_settings: leaked(&file.project.settings),
            project_state: leaked(&file.project.state),
            user_settings: UserSettings { other_paths: obeyed_paths(file), ..UserSettings::NONE },
            forking: forking(file),
            auxiliary_urls: auxiliary_urls.leak(),
            normalisers: normalisers(file),
            ..Profile::new(name.to_owned().leak(), AgentKind::Profiled)
        };
        let settings_write_back =
            WriteBack::Fields(leaked(&file.home.preferences), leaked(&file.home.scratch_fields));
        Box::leak(Box::new(Self { file, profile, settings_write_back, patterns: OnceLock::new() }))
    }

    fn patterns(&self) -> &Patterns {
        let compile = |pattern: &String| Regex::new(pattern).ok();
        self.patterns.get_or_init(|| Patterns {
            housekeeping: self.file.shell.housekeeping.iter().filter_map(compile).collect(),
            refusals: self.file.shell.refusals.iter().filter_map(compile).collect(),
            side_requests: self.file.traffic.side_requests.iter().filter_map(compile).collect(),
            prompt: self.file.traffic.prompt.as_ref().and_then(compile),
        })
    }

    fn starts_session(&self, args: &[OsString]) -> bool {
        let subcommands = &self.file.arguments.subcommands;
        !args.first().is_some_and(|first| subcommands.iter().any(|name| first == name.as_str()))
            && !has_flag(args, &INFORMING_OPTIONS)
    }
}

fn leaked(texts: &'static [String]) -> &'static [&'static str] {
    Vec::from_iter(texts.iter().map(String::as_str)).leak()
}

fn has_any(args: &[OsString], flags: &[String]) -> bool {
    flags.iter().any(|flag| has_flag(args, &[flag]))
}

/// Each path of the user's that the agent or runpen obeys, as a shell would take it.
fn obeyed_paths(file: &ProfileFile) -> &'static [&'static str] {
    let searched = file.sources().filter_map(|source| match source {
        Source::File { path, .. } => Some(path),
        _ => None,
    });
    let mut words = Vec::new();
    for path in file.home.users_files().chain(searched).map(|path| file.home.path_of(path)) {
        words.push(format!("~/{}", path.display()));
        for (variable, rest) in file.home.movers_of(&path) {
            words.push(match rest.to_string_lossy() {
                rest if rest.is_empty() => format!("${variable}"),
                rest => {
                    let usual = file.home.path_of(&file.home.moved_by[variable]);
                    format!("${{{variable}:-~/{}}}/{rest}", usual.display())
                }
            });
        }
    }
    words.sort();
    words.dedup();
    leaked(words.leak())
}

fn forking(file: &'static ProfileFile) -> Option<Forking> {
    let arguments = &file.arguments;
    let prompt = arguments.prompt.as_ref()?;
    let screen_prompt = arguments.screen_prompt.as_ref().unwrap_or(prompt);
    let session_args = [&arguments.resume[..], &arguments.screen, screen_prompt].concat();
    Some(Forking {
        session_args: leaked(session_args.leak()),
        before_interactive_prompt: leaked(screen_prompt),
        headless_start: &[],
        before_headless_prompt: leaked(prompt),
        takes_model: false,
    })
}

fn normalisers(file: &'static ProfileFile) -> &'static [Normaliser] {
    let lists = &file.normalisers;
    let masks = lists.mask.iter().map(|pattern| NormaliserRule::Mask(pattern));
    let rules = masks
        .chain(lists.handle.iter().map(|pattern| NormaliserRule::Handle(pattern)))
        .chain(lists.sort_lines.iter().map(|pattern| NormaliserRule::SortLines(pattern)))
        .chain(lists.drop_field.iter().map(|pointer| NormaliserRule::DropField(pointer)));
    Vec::from_iter(rules.map(|rule| Normaliser::new("masked", rule))).leak()
}

/// Whether an argument is a prompt: a sentence, or a word that follows no option.
fn has_bare_prompt(args: &[OsString]) -> bool {
    let is_option = |arg: &OsString| arg.as_encoded_bytes().starts_with(b"-");
    let is_prompt = |at: usize| {
        let is_sentence = args[at].as_encoded_bytes().contains(&b' ');
        !is_option(&args[at]) && (is_sentence || at == 0 || !is_option(&args[at - 1]))
    };
    end_of_options(args) + 1 < args.len() || (0..args.len()).any(is_prompt)
}

impl Agent for ProfiledAgent {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn program(&self) -> &str {
        self.file.program.as_deref().unwrap_or(self.profile.name)
    }
}

impl Startup for ProfiledAgent {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        let mut setup = home::gather(self.file, &self.settings_write_back, context, args);
        if self.file.variables.usual_keys {
            clouds::program::add_named_clouds(context, &mut setup);
        }
        let arguments = &self.file.arguments;
        if context.placement.skips_prompts
            && self.starts_session(args)
            && !has_any(args, &arguments.own_mode)
        {
            setup.args.extend(arguments.skip_prompts.iter().map(OsString::from));
        }
        setup.args.extend_from_slice(args);
        setup.offer_shims(context);
        if self.file.shell.by_path {
            setup.cover_shells(context);
            // With no box, or at a path that is not covered, bash and zsh still hand over to the shim.
            setup.hook_shells(context);
        }
        setup
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        let arguments = &self.file.arguments;
        let asks_for_screen = has_any(args, &arguments.screen)
            || has_any(args, arguments.screen_prompt.as_deref().unwrap_or_default());
        let is_headless = has_any(args, &arguments.headless)
            || arguments.bare_prompt_is_headless && has_bare_prompt(args) && !asks_for_screen;
        arguments.prompt.is_some() && self.starts_session(args) && !is_headless
    }

    fn escaping_argument(&self, args: &[OsString]) -> Option<&'static str> {
        let mut refused = self.file.arguments.refused.iter().map(String::as_str);
        refused.find(|option| has_flag(args, &[option]))
    }
}

impl ShellTool for ProfiledAgent {
    fn is_housekeeping(&self, call: &ShellCall) -> bool {
        let script = script_in(&call.args).map(OsText::lossy).unwrap_or_default();
        self.patterns().housekeeping.iter().any(|pattern| pattern.is_match(&script))
    }
}

impl Instructions for ProfiledAgent {
    /// The text goes into a file of the box's home, so a run with no box gets none.
    fn instruct(&self, _: &SetupContext<'_>, setup: &mut AgentSetup, text: &str) {
        let Some(file) = &self.file.home.told_in else { return };
        let path = self.file.home.path_of(file);
        match setup.files.iter_mut().find(|file| file.path == path) {
            Some(users) => {
                users.bytes.extend(format!("\n\n{text}").bytes());
                // The user's own file must not get runpen's lines.
                users.write_back = WriteBack::Never;
            }
            None => setup.add_text(
                &path.to_string_lossy(),
                text.into(),
                "".as_ref(),
                WriteBack::DISCARD,
            ),
        }
    }
}

impl ModelTraffic for ProfiledAgent {
    fn thread_of(&self, _: HeaderLookup<'_>, conversation: &Conversation) -> String {
        let instructions =
            conversation.messages.iter().filter(|message| message.role == Role::System);
        let mut texts =
            instructions.flat_map(|message| &message.texts).chain(&conversation.instructions);
        let side_requests = &self.patterns().side_requests;
        let is_side = self.file.shell.tool.is_some() && conversation.tools.is_empty()
            || texts.any(|text| side_requests.iter().any(|pattern| pattern.is_match(text)));
        if is_side { AUXILIARY_THREAD } else { MAIN_THREAD }.into()
    }

    fn prompt_in(&self, conversation: &Conversation) -> Option<String> {
        let from_user =
            conversation.new_messages().iter().filter(|message| message.role == Role::User);
        let mut texts = from_user.flat_map(|message| &message.texts).map(|text| text.trim());
        let prompt = match &self.patterns().prompt {
            Some(pattern) => texts.rev().find_map(|text| pattern.captures(text)?.get(1))?.as_str(),
            None => texts.rfind(|text| !is_agents_note(text))?,
        };
        Some(prompt.trim().to_owned())
    }

    fn was_refused(&self, result: &ToolResult) -> bool {
        let mut refusals = self.patterns().refusals.iter();
        result.is_error || refusals.any(|pattern| pattern.is_match(&result.text))
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        self.shell_commands(call).first().copied()
    }

    fn shell_commands<'a>(&self, call: &'a ToolCall) -> Vec<&'a str> {
        let shell = &self.file.shell;
        let Some(tool) = &shell.tool else { return EXEC.shell_commands(call) };
        match &call.input[&shell.parameter] {
            _ if call.name != *tool => Vec::new(),
            Value::Array(commands) => commands.iter().filter_map(Value::as_str).collect(),
            command => command.as_str().into_iter().collect(),
        }
    }
}
