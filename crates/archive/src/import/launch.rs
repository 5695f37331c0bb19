//! Takes from a stranger's launch all that names something of this machine's.

use std::io;
use std::path::{Component, Path};

use runpen_store::{Import, Launch, RootKind, is_run_id};

/// The box has these from the host, or makes them itself.
const SYSTEM: [&str; 12] = [
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/etc", "/proc", "/sys", "/dev", "/run",
    "/nix",
];

fn is_plain(path: &Path) -> bool {
    path.components().all(|it| matches!(it, Component::Normal(_)))
}

pub fn confine(launch: &mut Launch, from: Import) -> io::Result<()> {
    launch.imported = Some(launch.imported.filter(|it| *it == Import::OrcaReplay).unwrap_or(from));
    launch.roots.retain(|it| it.kind != RootKind::ReadOnly);
    (launch.lent, launch.programs, launch.packages, launch.own_folders) = Default::default();
    (launch.container, launch.rc_env) = Default::default();
    launch.parent.take_if(|it| !is_run_id(it));
    if runpen_agents::by_name(&launch.agent).is_none() {
        launch.agent = runpen_agents::EXEC.name().into();
    }
    if launch.imported == Some(Import::OrcaReplay) {
        // It is never started.
        return Ok(());
    }
    let refuse = |path: &Path| {
        Err(io::Error::other(format!("it would put something at `{}` in the box", path.display())))
    };
    let (home, roots) =
        (launch.home.path(), Vec::from_iter(launch.roots.iter().map(|it| it.path.path())));
    // A mount point below a root could be led out of the box by a link in that root.
    for (at, path) in roots.iter().chain([&home]).enumerate() {
        let is_below_root =
            roots.iter().enumerate().any(|(other, root)| other != at && path.starts_with(root));
        let is_own = path.strip_prefix("/").is_ok_and(|it| is_plain(it) && it != Path::new(""));
        if !is_own || is_below_root || SYSTEM.iter().any(|it| path.starts_with(it)) {
            return refuse(path);
        }
    }
    let names = launch
        .shells
        .keys()
        .chain(&launch.caught_on_path)
        .chain(&launch.agent_shell)
        .map(Path::new);
    let program = launch.program.path();
    let paths = launch
        .run_files
        .iter()
        .map(|(it, _)| Path::new(it))
        .chain([launch.own_git_folder.path(), program.strip_prefix("/").unwrap_or(program)]);
    let mut unfit = names
        .filter(|it| it.file_name() != Some(it.as_os_str()))
        .chain(paths.filter(|it| !is_plain(it)));
    unfit.next().map_or(Ok(()), refuse)
}

#[test]
fn a_launch_that_names_a_place_outside_its_own_is_refused() {
    let root = |path: &str, kind| runpen_store::Root { path: path.into(), kind };
    let good = Launch {
        home: "/home/a".into(),
        roots: vec![root("/home/a/p", RootKind::Project), root("/home/a/.ssh", RootKind::ReadOnly)],
        lent: vec![("/home/a/.aws".into(), "/x".into())],
        ..Launch::default()
    };
    let mut confined = good.clone();
    assert!(
        confine(&mut confined, Import::Bundle).is_ok()
            && confined.roots.len() == 1
            && confined.lent.is_empty()
    );
    let changes: [&dyn Fn(&mut Launch); 7] = [
        &|it| it.roots.push(root("/home/a/p/link/x", RootKind::Added)),
        &|it| it.roots.push(root("/a/../etc", RootKind::Added)),
        &|it| it.roots.push(root("/run/runpen", RootKind::Added)),
        &|it| it.home = "/".into(),
        &|it| it.run_files.push(("../x".into(), "".into())),
        &|it| it.caught_on_path.push("a/b".into()),
        &|it| it.program = "/run/runpen/../../x".into(),
    ];
    for change in changes {
        let mut launch = good.clone();
        change(&mut launch);
        assert!(confine(&mut launch, Import::Bundle).is_err(), "{launch:?}");
    }
}
