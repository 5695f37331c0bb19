//! A run's flags as settings: adds those that the settings stand for, and saves flags as settings.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use runpen_files::passes_through;
use runpen_host::{Error, Machine, Reporter, Silent};
use runpen_run::Net;
use runpen_secrets::{holds_secret, secrets_in_url};
use runpen_store::RootKind;
use toml_edit::Value;

use crate::devices::devices_at;
use crate::flags::{BoxKind, RunFlags};
use crate::folders::{added_folder, added_folders, expand_home, split_mode_suffix};
use crate::settings::{NewSetting, Settings, load_user_file, save_for_project};
use crate::{logins, program, variables};

/// `flags`, with those that the settings stand for. A setting is for all of a project's runs, so one that
/// cannot be honoured today is passed over with a warning, and one for another kind of box in silence.
pub fn with_saved_flags(
    machine: &Machine,
    project: &Path,
    flags: &RunFlags,
    settings: &Settings,
    box_kind: BoxKind,
    reporter: &dyn Reporter,
) -> RunFlags {
    let saved = &settings.run;
    let mut flags = flags.clone();
    flags.no_record |= saved.record == Some(false);
    flags.no_shell |= saved.record_commands == Some(false);
    flags.no_fs |= saved.record_files == Some(false);
    flags.ignore_dot_env |= saved.dot_env == Some(false);
    flags.new_session |= saved.new_session == Some(true);
    if !flags.has_own_place {
        flags.branch = flags.branch.or(saved.branch.clone());
    }
    if box_kind == BoxKind::None {
        return flags;
    }
    if box_kind != BoxKind::Bwrap && !flags.rebuild {
        flags.image = flags.image.or(settings.image.name.clone());
    }

    let can_honour = |key: &str, outcome: Result<(), Error>| {
        let warn = |error: &Error| {
            reporter.warn(&format!("this run goes without a part of the setting `{key}`: {error}"))
        };
        outcome.inspect_err(warn).is_ok()
    };
    for entry in saved.add_dirs.iter().map(OsString::from) {
        let named = expand_home(machine, split_mode_suffix(&entry).0);
        let with_entry = [&flags.add_dir[..], std::slice::from_ref(&entry)].concat();
        if named != project
            && can_honour(
                "add_dirs",
                check_saved_folder(machine, project, &named, &with_entry, &saved.add_dirs),
            )
        {
            flags.add_dir = with_entry;
        }
    }
    let devices =
        saved.devices.iter().filter(|device| can_honour("devices", devices_at(device).map(drop)));
    flags.device.extend(devices.cloned());
    let is_set = |entry: &&String| {
        can_honour("env", variables::from_flag(machine, entry.as_ref()).map(drop))
    };
    // Later ones win.
    flags.env.splice(0..0, saved.env.iter().filter(is_set).map(OsString::from));
    if saved.ssh_agent == Some(true) && !flags.ssh_agent {
        flags.ssh_agent = can_honour("ssh_agent", logins::ssh_agent_socket(machine).map(drop));
    }
    if saved.gh == Some(true) && !flags.gh {
        let writable = writable_folders(machine, project, &flags.add_dir);
        let writable = Vec::from_iter(writable.iter().map(PathBuf::as_path));
        flags.gh = can_honour("gh", logins::github_token(machine, &writable).map(drop));
    }
    flags
}

/// The project, and those of the `added` folders that a box can write.
fn writable_folders(machine: &Machine, project: &Path, added: &[OsString]) -> Vec<PathBuf> {
    let roots = added.iter().filter_map(|entry| added_folder(machine, project, entry).ok());
    let writable = roots.filter(|root| root.kind == RootKind::Added).map(|root| root.path.0.into());
    writable.chain([project.to_owned()]).collect()
}

/// Nobody looks at a saved path again, so it must not lead through a link that a box could have set.
fn check_saved_folder(
    machine: &Machine,
    project: &Path,
    named: &Path,
    added: &[OsString],
    saved: &[String],
) -> Result<(), Error> {
    let all: Vec<_> = added.iter().cloned().chain(saved.iter().map(OsString::from)).collect();
    let mut writable = writable_folders(machine, project, &all);
    let real = runpen_files::real_path(named);
    writable.retain(|folder| *folder != real);
    if passes_through(named, &writable) {
        return Err(Error::usage(format!(
            "`{}` leads through a folder that the box can write",
            named.display()
        )));
    }
    // A mistake in the flags themselves is for the run to report.
    match added_folders(machine, project, &added[..added.len() - 1]) {
        Ok(_) => added_folders(machine, project, added).map(drop),
        Err(_) => Ok(()),
    }
}

/// The log begins before the settings are read for the run, so this is asked apart.
pub fn is_verbose_by_setting(machine: &Machine, project: &Path) -> bool {
    load_user_file(machine, Some(project), &Silent)
        .is_ok_and(|settings| settings.run.verbose == Some(true))
}

/// Checks `flags`, and writes them as settings of `project`. Returns the settings' keys.
pub fn save_flags(
    machine: &Machine,
    project: &Path,
    flags: RunFlags,
) -> Result<Vec<String>, Error> {
    let settings = as_settings(machine, project, flags)?;
    let keys = settings.iter().map(|NewSetting(key, _)| key.clone()).collect();
    save_for_project(machine, project, settings)?;
    Ok(keys)
}

fn as_settings(
    machine: &Machine,
    project: &Path,
    flags: RunFlags,
) -> Result<Vec<NewSetting>, Error> {
    // Every field is named, so that a new option cannot be left without a setting.
    let RunFlags {
        tool,
        branch,
        new_session,
        box_kind,
        caps,
        secret,
        add_dir,
        device,
        env,
        ignore_dot_env,
        net,
        allow_host,
        port,
        ssh_agent,
        gh,
        bounds,
        image,
        rebuild,
        dry_run,
        is_admin: _,
        has_own_place: _,
        no_record,
        no_shell,
        no_fs,
        no_journal,
        verbose,
    } = flags;
    if rebuild || dry_run {
        return Err(Error::usage(
            "`--rebuild` and `--dry-run` are for one run, and have no setting",
        )
        .hint("leave them out"));
    }
    if let Some(name) = &tool {
        program::default_agent(machine, Some(name), None)?;
    }
    if let Some(name) = &branch {
        runpen_branch::check_name(name)?;
    }
    if image.as_deref().is_some_and(|image| !crate::settings::is_image_reference(image)) {
        return Err(
            Error::usage("that is not the name of an image").hint("write `--image NAME[:TAG]`")
        );
    }

    let mut folders = Vec::new();
    for root in added_folders(machine, project, &add_dir)? {
        let suffix = if root.kind == RootKind::ReadOnly { ":ro" } else { "" };
        folders.push(as_text(root.path.0)? + suffix);
    }
    let checked_device = |path: PathBuf| {
        devices_at(&path).and_then(|_| as_text(runpen_files::normalise(&path).into()))
    };
    let lists: [(_, Vec<String>); 5] = [
        ("add_dirs", folders),
        ("devices", device.into_iter().map(checked_device).collect::<Result<_, _>>()?),
        ("env", env.into_iter().map(checked_variable).collect::<Result<_, _>>()?),
        ("net.allow_hosts", allow_host.iter().map(ToString::to_string).collect()),
        ("net.ports", port.iter().map(ToString::to_string).collect()),
    ];
    let texts = [
        ("tool", tool),
        ("branch", branch),
        ("box", box_kind.and_then(|kind| Some(kind.to_possible_value()?.get_name().to_owned()))),
        ("net.mode", net.map(|net| name_of(net).to_owned())),
        ("image.name", image),
        ("memory", bounds.memory.map(|bound| bound.to_string())),
        ("processes", bounds.processes.map(|bound| bound.to_string())),
    ];
    // Each is a key, whether its flag is given, and the value that the flag stands for.
    let switches = [
        ("new_session", new_session, true),
        ("dot_env", ignore_dot_env, false),
        ("ssh_agent", ssh_agent, true),
        ("gh", gh, true),
        ("record", no_record, false),
        ("record_commands", no_shell, false),
        ("record_files", no_fs, false),
        ("journal", no_journal, false),
        ("verbose", verbose, true),
    ];

    let lists = lists.into_iter().filter(|(_, entries)| !entries.is_empty());
    let mut settings: Vec<_> =
        lists.map(|(key, entries)| NewSetting(key.into(), Value::from_iter(entries))).collect();
    settings.extend(
        texts.into_iter().filter_map(|(key, text)| Some(NewSetting(key.into(), text?.into()))),
    );
    let switches = switches.into_iter().filter(|(_, is_given, _)| *is_given);
    settings.extend(switches.map(|(key, _, value)| NewSetting(key.into(), value.into())));
    for argument in caps.arguments() {
        let (option, value) = argument.trim_start_matches('-').split_once('=').unwrap_or_default();
        settings.push(NewSetting(option.replace('-', "_"), value.into()));
    }
    for rule in secret {
        let hosts = rule.origins.iter().map(ToString::to_string);
        settings.push(NewSetting(format!("secrets.{}", rule.name), Value::from_iter(hosts)));
    }
    Ok(settings)
}

fn name_of(net: Net) -> &'static str {
    match net {
        Net::Public => "public",
        Net::Model => "model",
        Net::Host => "host",
    }
}

fn as_text(word: OsString) -> Result<String, Error> {
    word.into_string().map_err(|word| {
        Error::usage(format!("`{}` is not UTF-8, as the settings must be", word.display()))
            .hint("give it as an option of each run")
    })
}

/// Settings end up in repositories of dotfiles, so a secret's value is not written there.
fn checked_variable(argument: OsString) -> Result<String, Error> {
    let entry = as_text(argument)?;
    let (name, value) = entry.split_once('=').unwrap_or((&entry, ""));
    variables::check_name(name)?;
    if !value.is_empty() && (holds_secret(name, value) || !secrets_in_url(value).is_empty()) {
        return Err(Error::usage(format!(
            "the value of `{name}` looks secret, and the settings are no place for that"
        ))
        .hint(format!("export it, and save only its name: `-e {name}`")));
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use runpen_host::Notices;

    use super::*;
    use crate::settings::{load, user_file_path};

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: RunFlags,
    }

    fn flags(line: &str) -> RunFlags {
        Line::parse_from(["runpen"].into_iter().chain(line.split_whitespace())).flags
    }

    /// A home with the project `shop`, a folder `lib`, and these settings.
    struct User {
        machine: Machine,
        project: PathBuf,
        _home: tempfile::TempDir,
    }

    impl User {
        fn with(settings: &str) -> Self {
            let folder = tempfile::tempdir().unwrap();
            let home = folder.path().canonicalize().unwrap();
            let [store, config, state, project, _] = ["store", "config", "state", "shop", "lib"]
                .map(|name| {
                    std::fs::create_dir(home.join(name)).unwrap();
                    home.join(name)
                });
            let machine = Machine { store, config, state, home, ..Machine::default() };
            std::fs::write(user_file_path(&machine), settings).unwrap();
            Self { machine, project, _home: folder }
        }

        /// The flags of a run that is given `line`, and the warnings.
        fn run(&self, line: &str, box_kind: BoxKind) -> (RunFlags, Vec<String>) {
            let settings = load(&self.machine, &self.project, &Silent).unwrap();
            let warnings = Notices::default();
            let flags = with_saved_flags(
                &self.machine,
                &self.project,
                &flags(line),
                &settings,
                box_kind,
                &warnings,
            );
            (flags, warnings.take())
        }

        fn save(&self, line: &str) -> Result<String, Error> {
            save_flags(&self.machine, &self.project, flags(line))?;
            Ok(std::fs::read_to_string(user_file_path(&self.machine)).unwrap())
        }
    }

    #[test]
    fn saved_flags_come_back() {
        let user = User::with("");
        let line = format!(
            "--branch work --new-session --add-dir {}/lib:ro --device /dev/zero -e A=1 --ignore-dot-env --image debian:13 --no-record --no-shell --no-fs",
            user.machine.home.display()
        );
        user.save(&line).unwrap();
        assert!(user.run("", BoxKind::Auto) == (flags(&line), Vec::new()));
        assert_eq!(user.run("-e A=2", BoxKind::Auto).0.env, ["A=1", "A=2"]);

        user.save("--box podman --net model --memory 1GB --processes 99 --no-journal --verbose --gh -p 80 --max-cost 0.5 --max-time 2h --secret maven:a.b=a.test").unwrap();
        let settings = load(&user.machine, &user.project, &Silent).unwrap();
        assert!(settings.box_kind == Some(BoxKind::Podman) && settings.net == Some(Net::Model));
        assert_eq!(settings.bounds.limits().options(), "--memory 1GB --processes 99");
        assert_eq!(
            (settings.journal, settings.run.gh, settings.ports.len()),
            (Some(false), Some(true), 1)
        );
        assert_eq!(settings.caps, flags("--max-cost 0.5 --max-time 2h").caps);
        assert_eq!(settings.secrets, flags("--secret maven:a.b=a.test").secret);
        assert!(is_verbose_by_setting(&user.machine, &user.project));
    }

    #[test]
    fn saving_keeps_the_users_own_table_and_text() {
        let before = "# mine\r\n[project.\"~/shop\"]\r\nenv = ['A']\r\ndot_env = true\r\n";
        let after = "# mine\r\n[project.\"~/shop\"]\r\nenv = ['A', \"B\"]\r\ndot_env = false\r\n";
        assert_eq!(User::with(before).save("-e A -e B --ignore-dot-env").unwrap(), after);
    }

    #[test]
    fn a_flag_that_would_not_do_is_not_saved() {
        let user = User::with("");
        for line in [
            "--dry-run",
            "--add-dir ~",
            "--device /etc",
            "-e HOME",
            "-e API_TOKEN=m4deUp7Hq2xN5vLp",
            "--image a,b",
            "--tool none",
        ] {
            assert!(user.save(line).is_err(), "{line}");
        }
        assert_eq!(std::fs::read(user_file_path(&user.machine)).unwrap(), b"");
    }

    #[test]
    fn a_setting_that_cannot_be_honoured_is_passed_over() {
        let user = User::with(
            "add_dirs = ['~/gone', '~/shop/link:ro', '~/shop']\ndevices = ['/dev/gone']\nenv = ['UNSET']\nssh_agent = true",
        );
        std::os::unix::fs::symlink("../lib", user.project.join("link")).unwrap();
        let (flags, warnings) = user.run("", BoxKind::Auto);
        assert!(flags == RunFlags::default());
        assert_eq!(warnings.len(), 5, "{warnings:?}");
        assert!(user.run("", BoxKind::None).1.is_empty());
    }
}
