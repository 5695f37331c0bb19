//! A stranger's launch, and what is dropped from it or checked before it may enter the store.

use std::io;
use std::path::{Component, Path};

use runpen_agents::{Provenance, from_record};
use runpen_store::{HostSetup, Import, Root, RootKind, StoredLaunch, is_run_id};

/// The box has these folders from the host, or makes them itself.
const SYSTEM_FOLDERS: [&str; 12] = [
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/etc", "/proc", "/sys", "/dev", "/run",
    "/nix",
];

/// The launch of a run that is being imported. The only way to its fields is [`Self::confine`].
pub struct UntrustedLaunch(StoredLaunch);

impl UntrustedLaunch {
    pub fn new(launch: StoredLaunch) -> Self {
        Self(launch)
    }

    /// Marks the launch as imported from `source`, and drops what would name something on this
    /// machine. Fails if the launch would put anything outside its own places in the box.
    pub fn confine(self, source: Import) -> io::Result<StoredLaunch> {
        let Self(mut launch) = self;
        // The pattern has no `..`, so a new field does not compile until it is put into a group.
        let StoredLaunch {
            // Dropped.
            read_only_mounts,
            protected,
            programs,
            packages,
            persistent_dirs,
            container,
            rc_env,
            branch,
            continues,

            // Corrected.
            host_setup,
            imported,
            parent,
            agent,
            profile,
            cwd,
            command_cwd,

            // Checked, since they decide where something is put.
            roots,
            home,
            shells,
            mcp_programs,
            agent_shell,
            run_files,
            own_git_folder,
            program,
            state_trees,

            // Kept so that a replay's requests have the URLs that they had. Nothing is sent there:
            // a fork takes its gateway and its provider from the user's settings.
            gateway: _,
            fork: _,

            // Kept as the sender wrote them, so still untrusted. `imported` marks them as such.
            args: _,
            full_args: _,
            env: _,
            command_env: _,
            shim_in_passwd: _,
            covers_shells: _,
            prelude: _,
            servers: _,
            switches: _,
            umask: _,
            project_mode: _,
            has_credentials: _,
            stdin: _,
            on_terminal: _,
            interactive: _,
            loopback: _,
            include: _,
            exclude: _,
            home_tree: _,
            dot_env_except: _,
            host_proxy_port: _,
            reaches_only_model: _,
        } = &mut launch;

        read_only_mounts.clear();
        *protected = Default::default();
        programs.clear();
        packages.clear();
        persistent_dirs.clear();
        *container = None;
        rc_env.clear();
        *branch = None;
        *continues = None;
        roots.retain(|root| root.kind != RootKind::ReadOnly);

        // Of the sender's machine, only what concerns the inside of the box is kept.
        *host_setup = host_setup.take().map(|sent| HostSetup {
            own_names: sent.own_names,
            direnv_variables: sent.direnv_variables,
            tells_model: sent.tells_model,
            ..HostSetup::default()
        });

        // A run of OrcaReplay's stays one, even if it was passed on in a bundle.
        if *imported != Some(Import::OrcaReplay) {
            *imported = Some(source);
        }
        parent.take_if(|id| !is_run_id(id));
        // A profile stays as text. Whoever reads it from an imported run confines it.
        profile.take_if(|text| from_record(agent, text, Provenance::Imported).is_none());
        if runpen_agents::by_name(agent).is_none() && profile.is_none() {
            *agent = runpen_agents::EXEC.name().into();
        }

        // A run of OrcaReplay's is never started, so its paths do not matter.
        if *imported == Some(Import::OrcaReplay) {
            return Ok(launch);
        }
        check_mount_points(roots, home.path())?;
        for name in shells.keys().chain(&*mcp_programs).chain(&*agent_shell) {
            check_file_name(Path::new(name))?;
        }
        for (path, _) in &*run_files {
            check_relative_path(Path::new(path))?;
        }
        for (path, _) in &*state_trees {
            check_relative_path(path.path())?;
        }
        // The real shells are this machine's, and are looked up by name at each start.
        for (name, shell) in shells {
            *shell = Path::new("/bin").join(name).into();
        }
        command_cwd.take_if(|folder| !is_in_a_root(folder.path(), roots));
        if !is_in_a_root(cwd.path(), roots) {
            *cwd = roots.first().map_or(home.clone(), |project| project.path.clone());
        }
        check_relative_path(own_git_folder.path())?;
        check_relative_path(program.path().strip_prefix("/").unwrap_or(program.path()))?;
        Ok(launch)
    }
}

/// Each root and the home must be an absolute path of its own, outside the system's folders.
fn check_mount_points(roots: &[Root], home: &Path) -> io::Result<()> {
    let roots: Vec<_> = roots.iter().map(|root| root.path.path()).collect();
    for (index, path) in roots.iter().chain([&home]).enumerate() {
        let is_plain_absolute = path
            .strip_prefix("/")
            .is_ok_and(|relative| is_plain_relative(relative) && relative != Path::new(""));
        // A link in a root could lead a mount point below that root out of the box.
        let is_below_other_root =
            roots.iter().enumerate().any(|(other, root)| other != index && path.starts_with(root));
        let is_in_system_folder = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if !is_plain_absolute || is_below_other_root || is_in_system_folder {
            return Err(refusal(path));
        }
    }
    Ok(())
}

fn is_in_a_root(path: &Path, roots: &[Root]) -> bool {
    roots.iter().any(|root| path.strip_prefix(root.path.path()).is_ok_and(is_plain_relative))
}

fn check_file_name(name: &Path) -> io::Result<()> {
    if name.file_name() == Some(name.as_os_str()) { Ok(()) } else { Err(refusal(name)) }
}

fn check_relative_path(path: &Path) -> io::Result<()> {
    if is_plain_relative(path) { Ok(()) } else { Err(refusal(path)) }
}

/// Whether `path` is made of names alone, so that it stays below the folder that it is joined to.
fn is_plain_relative(path: &Path) -> bool {
    path.components().all(|component| matches!(component, Component::Normal(_)))
}

fn refusal(path: &Path) -> io::Error {
    io::Error::other(format!("it would put something at `{}` in the box", path.display()))
}

#[test]
fn a_launch_that_names_a_place_outside_its_own_is_refused() {
    let confine =
        |launch: &StoredLaunch| UntrustedLaunch::new(launch.clone()).confine(Import::Bundle);
    let root = |path: &str, kind| Root { path: path.into(), kind };
    let good = StoredLaunch {
        home: "/home/a".into(),
        roots: vec![root("/home/a/p", RootKind::Project), root("/home/a/.ssh", RootKind::ReadOnly)],
        read_only_mounts: vec![("/home/a/.aws".into(), "/x".into())],
        host_setup: Some(HostSetup {
            caches: vec![("npm".into(), "/home/a/.aws".into())],
            hook_files: vec!["/home/a/.netrc".into()],
            devices: vec!["/dev/kvm".into()],
            writable_files: vec!["/home/a/.bashrc".into()],
            ..HostSetup::default()
        }),
        ..StoredLaunch::default()
    };
    let confined = confine(&good).unwrap();
    assert_eq!(confined.roots.len(), 1);
    assert!(confined.read_only_mounts.is_empty());
    assert_eq!(confined.host_setup, Some(HostSetup::default()));

    let changes: [&dyn Fn(&mut StoredLaunch); 9] = [
        &|launch| launch.state_trees.push(("../x".into(), runpen_store::Hash::of(b""))),
        &|launch| launch.state_trees.push(("/etc".into(), runpen_store::Hash::of(b""))),
        &|launch| launch.roots.push(root("/home/a/p/link/x", RootKind::Added)),
        &|launch| launch.roots.push(root("/a/../etc", RootKind::Added)),
        &|launch| launch.roots.push(root("/run/runpen", RootKind::Added)),
        &|launch| launch.home = "/".into(),
        &|launch| launch.run_files.push(("../x".into(), "".into())),
        &|launch| launch.mcp_programs.push("a/b".into()),
        &|launch| launch.program = "/run/runpen/../../x".into(),
    ];
    for change in changes {
        let mut launch = good.clone();
        change(&mut launch);
        assert!(confine(&launch).is_err(), "{launch:?}");
    }
}

#[test]
fn a_launch_starts_in_its_own_roots_and_names_no_shell_of_its_choice() {
    for (cwd, is_kept) in
        [("/p/src", true), ("/home/a/.ssh", false), ("/p/../etc", false), ("src", false)]
    {
        let launch = StoredLaunch {
            home: "/home/a".into(),
            roots: vec![Root { path: "/p".into(), kind: RootKind::Project }],
            cwd: cwd.into(),
            command_cwd: Some(cwd.into()),
            shells: [("bash".into(), "/home/a/.ssh/id".into())].into(),
            ..StoredLaunch::default()
        };
        let confined = UntrustedLaunch::new(launch).confine(Import::Bundle).unwrap();
        assert_eq!(confined.cwd.path(), Path::new(if is_kept { cwd } else { "/p" }));
        assert_eq!(confined.command_cwd.is_some(), is_kept);
        assert_eq!(confined.shells["bash"].path(), Path::new("/bin/bash"));
    }
}
