//! Loads a project's `.runpen.toml` on top of the user's settings.
//!
//! Invariant: the agent can write that file, so it can only tighten the box and add to the record.

use std::path::Path;

use runpen_files::Dir;
use runpen_host::{Error, Machine, Notices, Reporter, quoted};
use runpen_run::Net;

use crate::settings::file::{CheckpointTable, File, NetTable};
use crate::settings::location::{PROJECT_FILE, invalid, user_file_path};
use crate::settings::merged::Settings;
use crate::settings::user_file::load_user_file;

const MAX_FILE_LEN: u64 = 1 << 20;

/// All the settings for `project`. Warnings are reported only if the settings can be used.
pub fn load(machine: &Machine, project: &Path, reporter: &dyn Reporter) -> Result<Settings, Error> {
    let warnings = Notices::default();
    let mut settings = load_user_file(machine, Some(project), &warnings)?;
    let path = project.join(PROJECT_FILE);
    let mut file = File::parse(&path, Dir::open(project)?.read(PROJECT_FILE, MAX_FILE_LEN))?;
    let users_bounds = settings.bounds;
    settings.merge(take_permitted(&mut file)).map_err(|problem| invalid(&path, problem))?;
    let projects_bounds = settings.bounds;
    settings.bounds = users_bounds.tightened_by(projects_bounds);
    if settings.bounds != projects_bounds {
        warnings.warn(&format!(
            "{PROJECT_FILE} can only lower your `memory` and `processes`, since the agent can write it; raise them in {}",
            quoted(user_file_path(machine))
        ));
    }
    let projects_caps = file.take_caps().map_err(|problem| invalid(&path, problem))?;
    settings.caps = settings.caps.tightened_by(projects_caps);
    if projects_caps.or(settings.caps) != settings.caps {
        warnings.warn(&format!(
            "{PROJECT_FILE} can only lower your `max_` settings, since the agent can write it; raise them in {}",
            quoted(user_file_path(machine))
        ));
    }
    if !is_empty(&file) {
        warnings.warn(&format!(
            "{PROJECT_FILE} can only add to `checkpoint.include` and `watch`, lower `memory`, `processes` and the `max_` settings, and set `net.mode = \"model\"`, since the agent can write it; move the rest to {}",
            quoted(user_file_path(machine))
        ));
    }
    warnings.pass_to(reporter);
    Ok(settings)
}

/// Moves what a project may set out of `file`.
fn take_permitted(file: &mut File) -> File {
    // A `!` pattern would take back what the user included.
    let include = file.checkpoint.include.extract_if(.., |pattern| !pattern.starts_with('!'));
    File {
        checkpoint: CheckpointTable { include: include.collect(), exclude: Vec::new() },
        net: NetTable {
            mode: file.net.mode.take_if(|mode| *mode == Net::Model),
            ..NetTable::default()
        },
        memory: file.memory.take(),
        processes: file.processes.take(),
        watch: std::mem::take(&mut file.watch),
        ..File::default()
    }
}

fn is_empty(file: &File) -> bool {
    // Every field is named, so that a new setting cannot be forgotten here.
    let File {
        checkpoint: CheckpointTable { include, exclude },
        net: NetTable { mode, allow_hosts, ports },
        replay,
        box_kind,
        image,
        shell,
        tool,
        memory,
        processes,
        watch,
        journal,
        secrets,
        skip_tool_settings,
        gateway,
        providers,
        prices,
        // These have been taken out.
        max_cost: _,
        max_tokens: _,
        max_steps: _,
        max_time: _,
        store,
        add_dirs,
        devices,
        env,
        branch,
        new_session,
        dot_env,
        ssh_agent,
        gh,
        record,
        record_commands,
        record_files,
        verbose,
        host_caches,
        tell_model,
        project,
    } = file;
    let switches = [
        new_session,
        dot_env,
        ssh_agent,
        gh,
        record,
        record_commands,
        record_files,
        verbose,
        host_caches,
        tell_model,
    ];
    include.is_empty()
        && exclude.is_empty()
        && mode.is_none()
        && allow_hosts.is_empty()
        && ports.is_empty()
        && replay.ignore.is_empty()
        && box_kind.is_none()
        && image.is_none()
        && shell.is_none()
        && tool.is_none()
        && memory.is_none()
        && processes.is_none()
        && watch.is_empty()
        && journal.is_none()
        && secrets.is_empty()
        && skip_tool_settings.is_empty()
        && gateway.is_none()
        && providers.is_empty()
        && prices.is_empty()
        && store.is_none()
        && add_dirs.is_empty()
        && devices.is_empty()
        && env.is_empty()
        && branch.is_none()
        && switches.iter().all(|switch| switch.is_none())
        && project.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The settings from the user's file and the project's, and the warnings about them.
    fn load_both(users: &str, projects: &str) -> Result<(Settings, Vec<String>), Error> {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join(PROJECT_FILE), projects).unwrap();
        let machine = Machine { config: project.path().into(), ..Machine::default() };
        std::fs::write(user_file_path(&machine), users).unwrap();
        let warnings = Notices::default();
        Ok((load(&machine, project.path(), &warnings)?, warnings.take()))
    }

    fn load_text(text: &str) -> (Settings, Vec<String>) {
        load_both("", text).unwrap()
    }

    #[test]
    fn a_project_may_lower_a_limit_and_never_raise_it() {
        for (users, projects, expected, warning_count) in [
            ("memory = '2GB'", "processes = 50", "--memory 2GB --processes 50", 0),
            ("memory = '2GB'", "memory = '512MiB'", "--memory 512MiB", 0),
            ("memory = 'off'", "memory = '1GB'", "--memory 1GB", 0),
            ("memory = '2GB'", "memory = '3GB'", "--memory 2GB", 1),
            ("processes = 50", "processes = 'off'", "--processes 50", 1),
        ] {
            let (settings, warnings) = load_both(users, projects).unwrap();
            assert_eq!(settings.bounds.limits().options(), expected, "{projects}");
            assert_eq!(warnings.len(), warning_count, "{projects}");
        }
    }

    #[test]
    fn a_project_may_lower_a_cap_and_never_raise_it_or_set_a_price() {
        for (users, projects, expected, warning_count) in [
            ("max_cost = 2.5", "max_time = '1h'", "--max-cost=2.5 --max-time=1h", 0),
            ("max_tokens = '2M'", "max_tokens = 1_000", "--max-tokens=1000", 0),
            ("max_cost = 5", "max_cost = 50", "--max-cost=5", 1),
            ("max_steps = 9", "max_steps = 'off'", "--max-steps=9", 1),
            ("max_cost = 5", "prices.m = { input = 0, output = 0 }", "--max-cost=5", 1),
        ] {
            let (settings, warnings) = load_both(users, projects).unwrap();
            assert_eq!(settings.caps.arguments().join(" "), expected, "{projects}");
            assert_eq!((warnings.len(), settings.prices.len()), (warning_count, 0), "{projects}");
        }
    }

    #[test]
    fn a_cap_or_a_price_that_makes_no_sense_is_an_error() {
        for (users, expected) in [
            ("max_time = 30", "`max_time` is `30`; give a time with its unit"),
            ("max_cost = -1", "`max_cost` is `-1`; give an amount"),
            ("prices.m = { input = -1, output = 1 }", "line 1: a price is in dollars"),
            ("prices.m = { input = 1, output = 1, cache_read = nan }", "a price is in dollars"),
        ] {
            let error = load_both(users, "").err().expect(users).to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn watched_patterns_only_add_up() {
        let (settings, warnings) = load_both("watch = ['*.sh']", "watch = ['/ci/']").unwrap();
        assert_eq!(settings.watch, ["*.sh", "/ci/"]);
        assert!(warnings.is_empty(), "{warnings:?}");
        for pattern in ["!*.sh", "", "# a", "~/a", "../a", "./a", "a{b"] {
            let error = load_both("", &format!("watch = ['{pattern}']")).err().expect(pattern);
            assert!(error.to_string().contains(&format!("`{pattern}` in `watch`: ")), "{error}");
        }
    }

    #[test]
    fn a_project_may_record_more_and_reach_less() {
        let (settings, warnings) = load_text("checkpoint.include = ['dist']\nnet.mode = 'model'");
        assert_eq!(settings.patterns.include, ["dist"]);
        assert_eq!(settings.net, Some(Net::Model));
        assert!(warnings.is_empty(), "{warnings:?}");
    }

    #[test]
    fn any_other_setting_of_a_project_is_ignored_with_a_warning() {
        type IsIgnored = fn(&Settings) -> bool;
        let cases: &[(&str, IsIgnored)] = &[
            ("checkpoint.include = ['!dist']", |settings| settings.patterns.include.is_empty()),
            ("checkpoint.exclude = ['src']", |settings| settings.patterns.exclude.is_empty()),
            ("net.mode = 'host'", |settings| settings.net.is_none()),
            ("net.mode = 'public'", |settings| settings.net.is_none()),
            ("net.allow_hosts = ['example.com']", |settings| settings.allowed_hosts.is_empty()),
            ("net.ports = [3000]", |settings| settings.ports.is_empty()),
            ("replay.ignore = ['.*']", |settings| settings.replay_ignore.is_empty()),
            ("box = 'none'", |settings| settings.box_kind.is_none()),
            ("image.base = 'other'", |settings| settings.image.base.is_none()),
            ("shell.rc = false", |settings| settings.shell.rc),
            ("add_dirs = ['~/.ssh']", |settings| settings.run.add_dirs.is_empty()),
            ("devices = ['/dev/kvm']", |settings| settings.run.devices.is_empty()),
            ("env = ['TOKEN']", |settings| settings.run.env.is_empty()),
            ("ssh_agent = true", |settings| settings.run.ssh_agent.is_none()),
            ("record = false", |settings| settings.run.record.is_none()),
            ("tool = 'codex'", |settings| settings.tool.is_none()),
            ("gateway.url = 'https://example.com'", |settings| settings.gateway.is_none()),
            ("providers.a.url = 'https://example.com'", |settings| settings.providers.is_empty()),
            ("store.quota = 'off'", |settings| settings.quota.is_some()),
            ("project.'.'.box = 'none'", |settings| settings.box_kind.is_none()),
        ];
        for (text, is_ignored) in cases {
            let (settings, warnings) = load_text(text);
            assert!(is_ignored(&settings), "{text}");
            assert_eq!(warnings.len(), 1, "{text}");
        }
    }
}
