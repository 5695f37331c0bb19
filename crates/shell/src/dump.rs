//! Turns the records that the shell printed into its state: what is kept, and whose it is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_files::OsText;
use runpen_secrets::{holds_secret, is_secret_name, secrets_in_code};

use crate::capture::{AGENT_FILE_FD, fd_path};
use crate::state::{Definition, Export, Kind, Origin};
use crate::text::{code, is_name_char, quoted};
use crate::{Family, Source, State};

/// Those that change what code means. The rest are for typing, or would end a command early.
const ZSH_OPTIONS: &str = "autopushd bareglobqual bashrematch braceccl bsdecho caseglob casematch cbases \
    cdablevars chasedots chaselinks cprecedences cshnullglob equals extendedglob forcefloat globdots \
    globstarshort globsubst ksharrays kshglob kshzerosubscript magicequalsubst markdirs multios nomatch \
    nullglob numericglobsort octalzeroes pipefail promptsubst pushdignoredups pushdminus pushdsilent \
    pushdtohome rcexpandparam rematchpcre shglob shwordsplit typesetsilent";
const BASH_OPTIONS: &str = "cdable_vars dotglob extglob failglob globstar lastpipe nocaseglob nocasematch nullglob xpg_echo";
/// A shell calls these by itself, or has them anyway.
const NOT_COMMANDS: &str = "chpwd precmd preexec periodic zshexit zshaddhistory zsh_directory_name TRAP* \
    command_not_found_handle* __runpen_* run-help which-command";
/// They must be functions to change the shell that calls them.
const WRAPPERS: &str =
    "nvm fnm pyenv rbenv nodenv goenv jenv rvm conda mamba micromamba sdk asdf mise module";
/// Exported, these would move the agent's own files or outlive their session. A function must still
/// find them: `rm -r "$XDG_CACHE_HOME/app"`.
const ONLY_FOR_FUNCTIONS: &str = "XDG_* TMPDIR ZDOTDIR VIRTUAL_ENV CONDA_PREFIX";
/// Tools put these files straight into the home.
const TOOLS_FILES: &str =
    ".fzf.* .p10k* .iterm2* .bash-preexec* .z.* .zcompdump* .git-* .asdf* .grc*";
/// These belong to one terminal or session, steer the shell itself, or are runpen's to decide.
const NOT_PASSED: &str = "_ __runpen_* RUNPEN_* HOME USER LOGNAME SHELL PATH path FPATH CDPATH PWD OLDPWD SHLVL IFS ENV ZDOTDIR \
    BASH* SHELLOPTS GLOBIGNORE POSIXLY_CORRECT TMOUT FUNCNAME PIPESTATUS REPLY OPTARG COLUMNS LINES TERM TTY *_TTY PS1 PS2 PS3 PS4 \
    PROMPT* RPROMPT* HIST* SAVEHIST *_functions *PAGER LESS* GREP_OPTIONS CLICOLOR_FORCE TMPDIR XDG_* DISPLAY WAYLAND_* \
    DBUS_* SSH_AUTH_SOCK SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION TMUX* STY VIRTUAL_ENV CONDA_PREFIX CONDA_SHLVL CONDA_DEFAULT_ENV DIRENV_* \
    *_PROXY *_proxy SSL_CERT_* *_CA_BUNDLE *_CA_CERTS";
const FRAMEWORK_SIGNS: [&str; 19] = [
    "oh-my-",
    "ohmy",
    "prezto",
    "/.zim",
    "zinit",
    "antidote",
    "antigen",
    "zplug",
    "zgen",
    "znap",
    "sheldon",
    "bash_it",
    "bash-it",
    "/plugins/",
    "/themes/",
    "/.cache/",
    "/.local/share/",
    "/.nvm/",
    "framework",
];
/// Nobody writes more into one file besides their rc.
const MAX_OWN_ALIASES: usize = 150;

/// `list` has names apart by spaces. One may start or end with `*`.
fn is_among(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|it| match (it.strip_prefix('*'), it.strip_suffix('*')) {
        (Some(ending), _) => name.ends_with(ending),
        (_, Some(start)) => name.starts_with(start),
        _ => name == it,
    })
}

pub fn is_passed_variable(name: &str, value: &str) -> bool {
    name.chars().all(is_name_char)
        && !is_among(name, NOT_PASSED)
        && !is_secret_name(name)
        && !holds_secret(name, value)
        && secrets_in_code(value).is_empty()
}

/// Code that gives functions a variable that is not exported to commands.
pub fn default_for_functions(name: &str, value: &[u8]) -> Option<Definition> {
    let is_allowed = is_passed_variable(name, &String::from_utf8_lossy(value))
        || name.chars().all(is_name_char) && is_among(name, ONLY_FOR_FUNCTIONS);
    is_allowed.then(|| Definition {
        name: name.into(),
        kind: Kind::Support,
        text: OsText::from_bytes(code!(": ${", name, "=", quoted(value), "}")),
        origin: Origin::Other,
        shadows: None,
    })
}

struct Record<'a> {
    kind: &'a [u8],
    name: &'a OsStr,
    detail: &'a [u8],
    text: &'a [u8],
}

pub struct Dump<'a> {
    source: &'a Source,
    agent_file: Option<&'a Path>,
    records: Vec<Record<'a>>,
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// Under `rcquotes`, zsh prints the `'it''s'` in a function's file as `'it's'`.
fn with_quotes_mended(printed: &[u8], file: &Path) -> Vec<u8> {
    let Some(mut text) =
        str::from_utf8(printed).ok().filter(|it| it.contains('\'')).map(str::to_owned)
    else {
        return printed.into();
    };
    for line in
        std::fs::read_to_string(file).unwrap_or_default().lines().filter(|it| it.contains("''"))
    {
        let mut rest = line;
        while let Some((_, opened)) = rest.split_once('\'') {
            let Some(len) = opened.replace("''", "..").find('\'') else { break };
            let written = &opened[..len];
            text = text.replace(
                &format!("'{}'", written.replace("''", "'")),
                &format!("'{}'", written.replace("''", r"'\''")),
            );
            rest = &opened[len + 1..];
        }
    }
    text.into()
}

impl<'a> Dump<'a> {
    pub fn new(bytes: &'a [u8], source: &'a Source, agent_file: Option<&'a Path>) -> Self {
        let fields: Vec<_> = bytes.split(|byte| *byte == 0).collect();
        let record = |&[kind, name, detail, text]: &[&'a [u8]; 4]| Record {
            kind,
            name: OsStr::from_bytes(name),
            detail,
            text,
        };
        Self { source, agent_file, records: fields.as_chunks().0.iter().map(record).collect() }
    }

    fn all(&self, kind: &'static str) -> impl Iterator<Item = &Record<'a>> {
        self.records.iter().filter(move |record| record.kind == kind.as_bytes())
    }

    pub fn is_whole(&self) -> bool {
        self.all("end").next().is_some()
    }

    /// Each file in which a command ran or a function was defined, and an rc file that was looked for.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let read = self.all("read").chain(self.all("rc")).map(|record| Path::new(record.name));
        let named = read.chain(self.all("function").map(|record| self.file_of(record)));
        named
            .filter(|file| {
                file.as_os_str().as_bytes().contains(&b'/')
                    && !file.starts_with("/dev")
                    && !file.starts_with("/proc")
            })
            .map(|file| self.source.home.join(file))
            .collect()
    }

    /// bash prints the name, the line and the file.
    fn file_of(&self, function: &Record<'a>) -> &'a Path {
        as_path(match self.source.family {
            Family::Zsh => function.detail,
            Family::Bash => function
                .detail
                .trim_ascii_end()
                .splitn(3, |byte| *byte == b' ')
                .nth(2)
                .unwrap_or_default(),
        })
    }

    /// The value of a variable at the end, if it is a plain one.
    pub fn value_of(&self, name: &str) -> Option<String> {
        let text = |kind| {
            self.all(kind).find(|it| it.name == name).map(|it| String::from_utf8_lossy(it.text))
        };
        let declared = || {
            Some(
                text("variable")?
                    .split_once('=')?
                    .1
                    .trim_end()
                    .trim_matches(['"', '\''])
                    .to_owned(),
            )
        };
        text("export")
            .map(Into::into)
            .or_else(declared)
            .or_else(|| Some(self.source.env.get(name)?.to_str()?.into()))
    }

    pub fn origin_of(&self, file: &Path) -> Origin {
        let file = self.source.home.join(file);
        let text = format!("/{}", file.strip_prefix(&self.source.home).unwrap_or(&file).display());
        let name = text.rsplit('/').next().unwrap_or_default();
        let is_system = ["/etc", "/usr", "/opt", "/nix"].iter().any(|it| file.starts_with(it));
        let is_own = [
            "alias", "zshrc", "zshenv", "bashrc", "profile", "dotfiles", "/.zsh/", "/.bash/",
            "/zsh/", "/bash/", "/shell/", ".d/", ".local",
        ]
        .iter()
        .any(|sign| text.contains(sign));
        match name {
            _ if Some(&*file) == self.agent_file || file == fd_path(AGENT_FILE_FD) => {
                Origin::AgentFile
            }
            ".zshrc" | ".zshenv" | ".bashrc" | ".bash_profile" => Origin::Own,
            // Where oh-my-zsh and its like have users put their own.
            _ if file.parent().is_some_and(|it| it.ends_with("custom")) => Origin::Own,
            _ if is_system && !file.starts_with(&self.source.home) => Origin::Framework,
            _ if FRAMEWORK_SIGNS.iter().any(|sign| text.contains(sign)) => Origin::Framework,
            _ if is_among(name, TOOLS_FILES) => Origin::Other,
            _ if is_own || file.parent() == Some(&self.source.home) => Origin::Own,
            _ => Origin::Other,
        }
    }

    /// Of each alias, the closest to the user of the files that defined it.
    fn alias_origins(&self) -> HashMap<String, Origin> {
        let mut by_file: BTreeMap<&Path, Vec<String>> = BTreeMap::new();
        for record in self.all("origin") {
            let places = record.text.split(|byte| *byte == b'\n');
            let mut files = places.filter_map(|place| {
                Some(as_path(&place[..place.iter().rposition(|byte| *byte == b':')?]))
            });
            let words = record.name.to_string_lossy();
            let names =
                words.split(' ').filter_map(|word| Some(word.split_once('=')?.0.to_owned()));
            by_file.entry(files.next().unwrap_or("".as_ref())).or_default().extend(names);
        }
        let mut origins = HashMap::new();
        for (file, names) in by_file {
            let is_rc = file
                .file_name()
                .is_some_and(|it| is_among(&it.to_string_lossy(), ".zsh* .bash* .alias*"));
            let origin = match self.origin_of(file) {
                Origin::Own if !is_rc && names.len() > MAX_OWN_ALIASES => Origin::Other,
                origin => origin,
            };
            for name in names {
                origins
                    .entry(name)
                    .and_modify(|it: &mut Origin| *it = origin.max(*it))
                    .or_insert(origin);
            }
        }
        origins
    }

    /// `own_text` is that of the user's own files.
    pub fn state(&self, own_text: &str) -> State {
        let mut definitions = self.commands();
        // What `eval "$(tool init)"` defines counts as that file's, but the user did not write it.
        let written: HashSet<_> =
            own_text.split(|c: char| c.is_whitespace() || "='\";".contains(c)).collect();
        // As in `for n in 1 2; do alias "go$n=…"; done`.
        let starts: Vec<_> = own_text
            .split("alias ")
            .skip(1)
            .filter_map(|rest| {
                rest.trim_start_matches('"').split(['=', ' ', '\n']).next()?.split_once('$')
            })
            .filter(|(start, variable)| !start.is_empty() && !variable.starts_with('('))
            .collect();
        for alias in definitions.iter_mut().filter(|it| it.is_alias() && it.origin == Origin::Own) {
            if !written.contains(&*alias.name)
                && !starts.iter().any(|it| alias.name.starts_with(it.0))
            {
                alias.origin = Origin::Other;
            }
        }
        definitions.extend(self.support());
        let kept_back =
            self.exported_by_rc(own_text).filter(|it| is_among(&it.name, ONLY_FOR_FUNCTIONS));
        definitions
            .extend(kept_back.filter_map(|it| default_for_functions(&it.name, it.value.bytes())));
        let real = self.real_commands(&definitions);
        // A module's `stat` or `rm` would replace the program for the agent's own command too.
        definitions.retain(|it| {
            !it.text.bytes().starts_with(b"zmodload")
                || !real.get(&it.name).is_some_and(|it| it.starts_with('/'))
        });
        for definition in definitions.iter_mut().filter(|it| it.is_command()) {
            let is_wrapper = !definition.is_alias() && is_among(&definition.name, WRAPPERS);
            definition.shadows = real.get(&definition.name).filter(|_| !is_wrapper).cloned();
        }
        definitions.sort_by(|a, b| a.name.cmp(&b.name));
        State {
            family: self.source.family,
            shell: (&self.source.shell).into(),
            definitions,
            exports: self.exports(own_text),
            path: self.added_to_path(),
            options: self.options(),
        }
    }

    fn commands(&self) -> Vec<Definition> {
        let origins = self.alias_origins();
        let has_rc_quotes = self.all("option").any(|it| it.name == "rcquotes");
        let define = |record: &Record<'a>| {
            let name = record.name.to_str().filter(|name| !is_among(name, NOT_COMMANDS))?;
            let of_alias = || origins.get(name).copied().unwrap_or(Origin::Other);
            let is_stub =
                || record.text.windows(13).take(name.len() + 10).any(|it| it == b"\n\t# undefined");
            let (kind, origin) = match record.kind {
                b"alias" => (Kind::Alias, of_alias()),
                b"global" => (Kind::GlobalAlias, of_alias()),
                b"function" if is_stub() => (Kind::Autoload, Origin::Framework),
                b"function" => (Kind::Function, self.origin_of(self.file_of(record))),
                _ => return None,
            };
            let text = match kind {
                Kind::Autoload => Vec::new(),
                Kind::Function if has_rc_quotes => {
                    with_quotes_mended(record.text, self.file_of(record))
                }
                _ => record.text.into(),
            };
            Some(Definition {
                name: name.into(),
                kind,
                text: OsText::from_bytes(text),
                origin,
                shadows: None,
            })
        };
        let mut all: Vec<_> = self.records.iter().filter_map(define).collect();
        // The agent-only file wins, though an alias would beat its function.
        let is_agents = |it: &&Definition| it.origin == Origin::AgentFile && !it.is_alias();
        let winners: HashSet<_> = all.iter().filter(is_agents).map(|it| it.name.clone()).collect();
        all.retain(|it| it.origin == Origin::AgentFile || !winners.contains(&it.name));
        all
    }

    fn support(&self) -> Vec<Definition> {
        let mut all = Vec::new();
        let mut add = |name: &str, kind, text: Vec<u8>| {
            all.push(Definition {
                name: name.into(),
                kind,
                text: OsText::from_bytes(text),
                origin: Origin::Other,
                shadows: None,
            });
        };
        let exported: HashSet<_> = self.all("export").map(|record| record.name).collect();
        for record in &self.records {
            let (name, text) =
                (record.name.to_string_lossy(), String::from_utf8_lossy(record.text));
            match record.kind {
                b"variable" if name == "fpath" => {
                    let folders = text.split_once('=').unwrap_or_default().1;
                    ["fpath", "autoload"]
                        .iter()
                        .for_each(|name| add(name, Kind::Support, code!("fpath=", folders)));
                }
                b"variable"
                    if !exported.contains(record.name)
                        && is_passed_variable(
                            &name,
                            text.split_once('=')
                                .unwrap_or_default()
                                .1
                                .trim()
                                .trim_matches(['"', '\'']),
                        ) =>
                {
                    add(&name, Kind::Support, record.text.into());
                }
                b"folder" => add(
                    &name,
                    Kind::NamedFolder,
                    code!("hash -d -- ", quoted(code!(*name, "=", record.text))),
                ),
                b"module" if !name.contains("zle") && !name.contains("comp") => {
                    for feature in text.lines().filter_map(|line| line.strip_prefix('+')) {
                        let load = code!("zmodload -F ", quoted(&*name), " ", quoted(feature));
                        add(feature.get(2..).unwrap_or_default(), Kind::Support, load);
                    }
                }
                b"styles" => {
                    let is_kept = |line: &&str| {
                        !line.contains(":completion") && secrets_in_code(line).is_empty()
                    };
                    add(
                        "zstyle",
                        Kind::Support,
                        text.split_inclusive('\n').filter(is_kept).collect::<String>().into(),
                    );
                }
                // Without its hook, it would say that it is badly set up.
                b"function" if name == "__zoxide_doctor" => {
                    add(&name, Kind::Support, b"_ZO_DOCTOR=0".into())
                }
                _ => {}
            }
        }
        all
    }

    fn final_path(&self) -> Vec<PathBuf> {
        let path = self.all("export").find(|record| record.name == "PATH").map(|it| it.text);
        std::env::split_paths(OsStr::from_bytes(path.unwrap_or_default()))
            .filter(|it| it.is_absolute())
            .collect()
    }

    /// By name, what each real command is.
    fn real_commands(&self, definitions: &[Definition]) -> HashMap<String, String> {
        let defined: HashSet<_> = definitions.iter().map(|it| OsStr::new(&it.name)).collect();
        let mut real = HashMap::new();
        for folder in self.final_path().iter().rev() {
            for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
                let (name, path) = (entry.file_name(), entry.path());
                if defined.contains(&*name) && runpen_files::is_program(&path) {
                    real.insert(name.to_string_lossy().into_owned(), path.display().to_string());
                }
            }
        }
        real.extend(
            self.all("builtin").map(|it| {
                (it.name.to_string_lossy().into_owned(), "the shell's own command".into())
            }),
        );
        real
    }

    fn exports(&self, own_text: &str) -> Vec<Export> {
        self.exported_by_rc(own_text)
            .filter(|it| is_passed_variable(&it.name, &it.value.lossy()))
            .collect()
    }

    fn exported_by_rc(&self, own_text: &str) -> std::vec::IntoIter<Export> {
        let before: HashMap<_, _> =
            self.all("before").map(|record| (record.name, record.text)).collect();
        let words: HashSet<_> = own_text
            .split(|c| !is_name_char(c) && c != '=' && c != '$')
            .filter_map(|it| Some(it.split_once('=')?.0))
            .collect();
        let export = |record: &Record<'a>| {
            let name = record.name.to_str()?;
            // runpen is mostly started from a shell that has read the same files.
            let is_from_rc =
                self.source.env.get(name).is_none_or(|it| it.as_bytes() != record.text)
                    || words.contains(name);
            let wins = before.get(record.name) != Some(&record.text);
            is_from_rc.then(|| Export {
                name: name.into(),
                value: OsText::from_bytes(record.text),
                wins,
            })
        };
        let mut all: Vec<_> = self.all("export").filter_map(export).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.into_iter()
    }

    fn added_to_path(&self) -> Vec<OsText> {
        let mut now = self.final_path();
        for inherited in self.source.env.get("PATH").into_iter().flat_map(std::env::split_paths) {
            now.iter().rposition(|folder| *folder == inherited).map(|at| now.remove(at));
        }
        now.into_iter().map(OsText::from).collect()
    }

    fn options(&self) -> Vec<String> {
        let of_zsh = self.all("option").filter_map(|record| {
            let name = record.name.to_str().filter(|name| is_among(name, ZSH_OPTIONS))?;
            Some(if record.detail == b"on" { name.to_owned() } else { format!("no_{name}") })
        });
        let of_bash =
            self.all("options").flat_map(|record| record.text.split(|byte| *byte == b':'));
        let of_bash = of_bash.map(|name| String::from_utf8_lossy(name).into_owned());
        let mut all: Vec<_> =
            of_zsh.chain(of_bash.filter(|name| is_among(name, BASH_OPTIONS))).collect();
        all.sort();
        all
    }
}
