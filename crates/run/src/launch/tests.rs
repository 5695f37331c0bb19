//! The way of a launch into the store, and back.

use runpen_dialect::Dialect;
use runpen_files::OsText;
use runpen_secrets::{Masker, Secret};
use runpen_store::{
    Destination, Event, Exit, Fork, Import, KnownServer, Loopback, Objects, ProtectedPaths, Root,
    RootKind, Stdin, Store, StoredImage, StoredLaunch, Switches,
};
use runpen_timeline::Timeline;
use tempfile::TempDir;

use crate::launch::definition::Launch;
use crate::launch::stored::HomeSnapshot;

const SECRET: &str = "made-up-7Hq2xN5vLp9Rb4Tz";
const PLACEHOLDER: &str = "the-placeholder";

/// A launch with no field left empty, and with `word` in each text that [`Launch::mask`] covers.
fn launch_with(word: &str, objects: &Objects) -> StoredLaunch {
    let text = |field: &str| format!("{field} has {word} in it");
    let os_text = |field: &str| OsText::from(text(field).as_str());
    StoredLaunch {
        args: vec![os_text("args")],
        full_args: vec![os_text("full_args")],
        env: [("AGENT".into(), os_text("env"))].into(),
        command_env: [("SET".into(), Some(os_text("command_env"))), ("UNSET".into(), None)].into(),
        run_files: vec![("file".into(), os_text("run_files"))],
        servers: vec![KnownServer {
            name: "tracker".into(),
            command: vec![text("command")],
            url: Some(text("url")),
        }],
        prelude: Some(text("prelude")),
        gateway: Some(text("gateway")),
        rc_env: [("GOPROXY".into(), os_text("rc_env"))].into(),

        host_setup: Some(runpen_store::HostSetup {
            direnv_variables: vec![("MODE".into(), os_text("direnv_variables"))],
            ..Default::default()
        }),

        agent: "claude".into(),
        program: "/bin/claude".into(),
        cwd: "/project/src".into(),
        command_cwd: Some("/project/tests".into()),
        home: "/home/user".into(),
        roots: vec![Root { path: "/project".into(), kind: RootKind::Project }],
        own_git_folder: "worktrees/one".into(),
        shells: [("bash".into(), "/bin/bash".into())].into(),
        agent_shell: Some("bash".into()),
        shim_in_passwd: true,
        covers_shells: true,
        profile: None,
        mcp_programs: vec!["node".into()],
        programs: vec!["/opt/hook".into()],
        packages: vec!["/opt/package".into()],
        switches: Switches { no_box: true, no_shell: false, no_fs: true, no_journal: true },
        umask: 0o027,
        project_mode: 0o750,
        has_credentials: true,
        stdin: Stdin::Terminal,
        on_terminal: [true, false],
        interactive: true,
        loopback: vec![Loopback { host: "localhost".into(), port: 8080, provider: true }],
        include: vec!["included".into()],
        exclude: vec!["excluded".into()],
        home_tree: Some(objects.put(b"home").unwrap()),
        state_trees: vec![(".state".into(), objects.put(b"state").unwrap())],
        read_only_mounts: vec![("/on/host".into(), "/in/box".into())],
        protected: ProtectedPaths {
            read_only: vec!["/project/rc".into()],
            pinned: vec!["/project/a".into()],
        },
        container: Some(StoredImage {
            engine: "podman".into(),
            name: "debian".into(),
            id: "1234".into(),
        }),
        persistent_dirs: vec![("venv".into(), "/project/.venv".into())],
        dot_env_except: Some(vec!["EXCEPTED".into()]),
        host_proxy_port: Some(4000),
        parent: Some("grandparent".into()),
        fork: Some(Fork {
            step: 3,
            dialect: Dialect::Messages,
            history: objects.put(text("history").as_bytes()).unwrap(),
            marker: Some(text("marker")),
            directory: Some("/project/docs".into()),
            model: Some(text("model")),
            destination: Some(Destination {
                provider: "other".into(),
                url: text("destination"),
                dialect: Dialect::Chat,
                model: text("other model"),
                max_tokens: Some(1000),
            }),
            adds_prompt: true,
            prompt: Some(text("prompt")),
            comparison: Some("1".into()),
            variant: Some(Default::default()),
        }),
        branch: Some(runpen_store::StoredBranch {
            name: "work".into(),
            copies: vec!["/copy".into()],
        }),
        continues: None,
        reaches_only_model: true,
        imported: Some(Import::Bundle),
    }
}

/// Records a run that has only the launch with `word`, and reads it back.
fn record(folder: &TempDir, word: &str) -> Timeline {
    let store = Store::open(folder.path()).unwrap();
    let writer = store.create_run().unwrap();
    writer.event(Event::Start(launch_with(word, writer.objects()).into())).unwrap();
    writer.finish(Exit::SUCCESS).unwrap();
    Timeline::new(store.open_run(writer.id()).unwrap()).unwrap()
}

/// What a run that goes on from `recorded` stores.
fn store_again(recorded: &Timeline, masker: &Masker) -> StoredLaunch {
    let home = HomeSnapshot {
        tree: recorded.launch.home_tree,
        persistent_trees: recorded.launch.state_trees.clone(),
        read_only_mounts: Vec::new(),
    };
    let launch = Launch::from_stored(recorded).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("packs")).unwrap();
    let objects =
        Store::open(folder.path()).unwrap().pack_on_top_of(recorded.record.objects.clone());
    launch.to_stored(home, masker, &objects).unwrap()
}

#[test]
fn a_stored_launch_has_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let recorded = record(&folder, SECRET);
    let masker = Masker::default();
    masker.add(&Secret::new(SECRET), PLACEHOLDER);

    let stored = store_again(&recorded, &masker);
    assert!(!serde_json::to_string(&stored).unwrap().contains(SECRET));
    let expected = record(&folder, PLACEHOLDER).launch;
    assert_eq!(stored, StoredLaunch { parent: stored.parent.clone(), ..expected });
}

#[test]
fn a_launch_is_stored_again_unchanged_apart_from_its_parent() {
    let folder = tempfile::tempdir().unwrap();
    let recorded = record(&folder, "no secret");
    let expected = StoredLaunch { parent: Some(recorded.id().into()), ..recorded.launch.clone() };
    assert_eq!(store_again(&recorded, &Masker::default()), expected);
}
