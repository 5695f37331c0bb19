//! The fields of a TOML profile. `docs/agents.md` describes them for users.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use regex::Regex;
use serde::Deserialize;

use super::source::{Source, is_variable_name};

/// The name in `[providers]` whose sources each say which provider they are for.
pub(super) const ANY_PROVIDER: &str = "*";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProfileFile {
    /// The program's name or path, if that is not the profile's name.
    pub program: Option<String>,
    /// A shell command that installs the agent.
    pub install: Option<String>,
    /// What the user is told if neither a key nor a base URL is found.
    pub no_key_hint: Option<String>,
    pub arguments: Arguments,
    pub home: Home,
    pub variables: Variables,
    pub providers: BTreeMap<String, ProviderRule>,
    pub shell: Shell,
    pub project: Project,
    pub traffic: Traffic,
    pub normalisers: Normalisers,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Arguments {
    /// What turns the permission prompts off. It is added in a box.
    pub skip_prompts: Vec<String>,
    /// Options by which the user chooses a mode, so that `skip_prompts` is not added.
    pub own_mode: Vec<String>,
    /// First arguments that start no session.
    pub subcommands: Vec<String>,
    /// Options that would hand the work to a server outside the run.
    pub refused: Vec<String>,
    /// Options with which the agent shows no screen.
    pub headless: Vec<String>,
    /// Whether a prompt with no option before it also means that there is no screen.
    pub bare_prompt_is_headless: bool,
    /// Options that go on with an earlier conversation.
    pub resume: Vec<String>,
    /// What comes before a prompt when there is no screen. A typed session needs it to be forked.
    pub prompt: Option<Vec<String>>,
    /// What comes before a prompt that opens the screen, if that differs from `prompt`.
    pub screen_prompt: Option<Vec<String>>,
    /// Other options that open the screen with a prompt.
    pub screen: Vec<String>,
}

/// The user's files, by kind. A path starts at `folder`, or after `~/` at the home.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Home {
    pub folder: String,
    /// Each variable by which the user can move a folder or a file, with that path's usual place.
    pub moved_by: BTreeMap<String, String>,
    /// Files that are searched for keys and copied. A change is held back.
    pub settings: Vec<String>,
    /// Top-level fields of the `settings` whose change is written back.
    pub preferences: Vec<String>,
    /// Top-level fields of the `settings` whose change is dropped.
    pub scratch_fields: Vec<String>,
    /// Files that are searched for keys and copied. A change is dropped.
    pub state: Vec<String>,
    /// Files that are copied, and whose change is written back.
    pub instructions: Vec<String>,
    /// A file that the agent reads as instructions, to which the box's copy adds the lines on the box.
    pub told_in: Option<String>,
    /// Files and folders that are copied. A change is held back.
    pub copied: Vec<String>,
    pub read_only: Vec<String>,
    /// Folders that last from run to run of a project, and that a resumed run's record has.
    pub conversations: Vec<String>,
    /// Folders that last from run to run of a project, and that no record has.
    pub caches: Vec<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Variables {
    /// The user's variables that the agent gets. A final `*` makes a prefix.
    pub pass: Vec<String>,
    pub set: BTreeMap<String, String>,
    /// Other places from which the agent takes variables.
    pub from: Vec<Source>,
    /// Whether those places beat the environment.
    pub files_win: bool,
    /// Whether the agent reads the providers' usual variables, such as `OPENAI_API_KEY`.
    pub usual_keys: bool,
}

impl Default for Variables {
    fn default() -> Self {
        Self {
            pass: Vec::new(),
            set: BTreeMap::new(),
            from: Vec::new(),
            files_win: false,
            usual_keys: true,
        }
    }
}

/// Where one provider's keys are, and where they may go.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProviderRule {
    pub keys: Vec<Source>,
    /// Access tokens, which are used as keys and not renewed.
    pub logins: Vec<Source>,
    /// Tables or lines of headers, of which the secret ones are keys.
    pub headers: Vec<Source>,
    /// Where the user names the provider's base URL.
    pub urls: Vec<Source>,
    /// Where the user names the provider's API, by a word such as `anthropic`, `google` or `responses`.
    pub apis: Vec<Source>,
    /// Where the keys go if the user names no URL.
    pub default_urls: Vec<String>,
    /// Another name of this provider, whose URLs it shares.
    pub same_as: Option<String>,
    /// Under [`ANY_PROVIDER`], where the provider is named for a source that does not name it.
    pub named_by: Vec<Source>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Shell {
    /// The tool by which the model runs commands.
    pub tool: Option<String>,
    /// The tool's parameter with the command, or with a list of commands.
    pub parameter: String,
    /// Patterns of the scripts that the agent runs for itself.
    pub housekeeping: Vec<String>,
    /// Patterns of the results by which the agent says that it has not run a command.
    pub refusals: Vec<String>,
    /// Whether the agent may start a shell by its path.
    pub by_path: bool,
}

impl Default for Shell {
    fn default() -> Self {
        Self {
            tool: None,
            parameter: "command".into(),
            housekeeping: Vec::new(),
            refusals: Vec::new(),
            by_path: true,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Project {
    /// Files and folders that can make the agent run code.
    pub settings: Vec<String>,
    /// Patterns of the agent's own files, which checkpoints leave out.
    pub state: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Traffic {
    /// A pattern whose first group is the user's prompt, in a message that has more than that.
    pub prompt: Option<String>,
    /// Patterns of the instructions in requests that are no steps, such as for a commit message.
    pub side_requests: Vec<String>,
    /// Parts of the paths whose responses shape the agent's model requests.
    pub auxiliary_paths: Vec<String>,
}

/// Each field is a list for one [`NormaliserRule`](crate::NormaliserRule).
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Normalisers {
    pub mask: Vec<String>,
    pub handle: Vec<String>,
    pub sort_lines: Vec<String>,
    pub drop_field: Vec<String>,
}

impl ProfileFile {
    /// Parses a profile, and checks all but its patterns, which are slow to compile.
    pub fn parse(text: &str) -> Result<Self, String> {
        let file: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        file.check_paths()?;
        file.check_names()?;
        Ok(file)
    }

    fn check_paths(&self) -> Result<(), String> {
        let home = &self.home;
        if !home.folder.is_empty() && !home.folder.starts_with("~/") {
            return Err("`home.folder` must start with `~/`".into());
        }
        let sources = self.sources().filter_map(|source| match source {
            Source::File { path, .. } => Some(path),
            _ => None,
        });
        let lasting = home.conversations.iter().chain(&home.caches).chain(&home.told_in);
        for path in home.users_files().chain(lasting).chain(home.moved_by.values()).chain(sources) {
            let in_home = home.path_of(path);
            let is_plain = in_home.components().all(|part| matches!(part, Component::Normal(_)));
            if !is_plain || in_home.as_os_str().is_empty() {
                return Err(format!("`{path}` must be a path below the home, with no `..`"));
            }
        }
        Ok(())
    }

    fn check_names(&self) -> Result<(), String> {
        let variables = &self.variables;
        let passed = variables.pass.iter().map(|name| name.strip_suffix('*').unwrap_or(name));
        let named = variables.set.keys().chain(self.home.moved_by.keys()).map(String::as_str);
        if let Some(name) = passed.chain(named).find(|name| !is_variable_name(name)) {
            return Err(format!("`{name}` is no name of a variable"));
        }
        let mut urls = self.providers.values().flat_map(|provider| &provider.default_urls);
        match urls.find(|url| !is_url(url)) {
            Some(url) => Err(format!("`{url}` must start with `https://` or `http://`")),
            None => Ok(()),
        }
    }

    /// Checks that each regular expression compiles, and has the groups that its field needs.
    pub fn check_patterns(&self) -> Result<(), String> {
        let Normalisers { mask, handle, sort_lines, drop_field: _ } = &self.normalisers;
        let Shell { housekeeping, refusals, .. } = &self.shell;
        let plain = [mask, sort_lines, housekeeping, refusals, &self.traffic.side_requests];
        let with_groups = (plain.into_iter().flatten().map(|pattern| (pattern, 0)))
            .chain(self.traffic.prompt.iter().map(|pattern| (pattern, 1)))
            .chain(handle.iter().map(|pattern| (pattern, 2)));
        for (pattern, groups) in with_groups {
            let regex = Regex::new(pattern).map_err(|error| {
                let error = error.to_string();
                let reason = error.rsplit("error: ").next().unwrap_or_default();
                format!("`{pattern}` is no regular expression: {reason}")
            })?;
            if regex.captures_len() <= groups {
                return Err(format!("`{pattern}` has too few groups: it needs {groups}"));
            }
        }
        Ok(())
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let of_providers = self.providers.values().flat_map(|rule| {
            [&rule.keys, &rule.logins, &rule.headers, &rule.urls, &rule.apis, &rule.named_by]
                .into_iter()
        });
        of_providers.flatten().chain(&self.variables.from)
    }

    /// What a stranger's profile keeps: how the run is read, and how its agent is given a prompt.
    /// Nothing in it names a file, a variable or a host of this user's, or a command to run.
    pub fn confined(self) -> Self {
        let Self { arguments, shell, traffic, normalisers, .. } = self;
        Self { arguments, shell, traffic, normalisers, ..Self::default() }
    }
}

impl Home {
    /// A path of the profile's, relative to the home.
    pub fn path_of(&self, path: &str) -> PathBuf {
        let folder = Path::new(self.folder.trim_start_matches("~/"));
        let joined = path.strip_prefix("~/").map_or_else(|| folder.join(path), PathBuf::from);
        joined.components().collect()
    }

    /// Every path of the user's that comes into the box.
    pub fn users_files(&self) -> impl Iterator<Item = &String> {
        [&self.settings, &self.state, &self.instructions, &self.copied, &self.read_only]
            .into_iter()
            .flatten()
    }

    /// Each variable that moves `in_home`, with the rest of the path. The most specific is first.
    pub fn movers_of<'a>(&'a self, in_home: &'a Path) -> Vec<(&'a str, &'a Path)> {
        let mover = |(variable, usual): (&'a String, &String)| {
            Some((variable.as_str(), in_home.strip_prefix(self.path_of(usual)).ok()?))
        };
        let mut movers: Vec<_> = self.moved_by.iter().filter_map(mover).collect();
        movers.sort_by_key(|(_, rest)| rest.components().count());
        movers
    }
}

pub(super) fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}
