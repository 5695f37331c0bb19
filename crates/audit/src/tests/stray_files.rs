//! Files that the agent leaves outside the project.

use std::path::{Path, PathBuf};

use runpen_sandbox::{Mount, MountSource};

use super::driver::{NOTHING, World};
use crate::{BESIDE_FOLDER, Cleanup, HOME_FOLDER, StrayFiles, folder_beside_project};

/// Runs `script` in the scratch folder of a box whose home is `/home/ada`, with a project mounted
/// below the home and another at `/srv/app`. Returns the audit's findings.
fn audit(world: &World, script: &str) -> Vec<String> {
    let scratch = world.scratch();
    let mounts = [
        Mount::new("/home/ada", MountSource::Writable(scratch.folder(HOME_FOLDER).unwrap())),
        Mount::new("/srv", MountSource::Writable(scratch.folder(BESIDE_FOLDER).unwrap())),
        Mount::new("/home/ada/code/lib", MountSource::Writable(world.top.join("lib"))),
        Mount::new("/srv/app", MountSource::Writable(world.fixture.project.clone())),
    ];
    let task = Cleanup::KeepStrayFiles(StrayFiles::new(&scratch, &mounts));
    world.sh_in(scratch.path(), "mkdir -p home/code/lib beside/app");
    world.sh_in(scratch.path(), script);
    world.audit(&scratch, task, None)
}

#[test]
fn mount_points_and_the_hidden_files_of_tools_are_not_kept() {
    let world = World::new();
    assert_eq!(audit(&world, "mkdir home/.cache; touch home/.cache/a home/.history"), NOTHING);
    assert!(!world.top.join("state/kept").exists());
}

#[test]
fn a_stray_file_outlasts_the_scratch_folder() {
    let in_home = "they are kept, so get them with `cp -Ri /top/state/kept/r1/home/* /home/ada`";
    let beside = "they are kept, so get them with `cp -Ri /top/state/kept/r1/beside/* /srv`";
    for (file, named, advice) in [
        ("home/notes.md", "/home/ada/notes.md", in_home),
        ("home/reports/a/b.md", "/home/ada/reports", in_home),
        ("home/code/plan.md", "/home/ada/code/plan.md", in_home),
        ("home/code/.env", "/home/ada/code/.env", in_home),
        ("beside/notes.md", "/srv/notes.md", beside),
        (
            "beside/side/.git",
            "/srv/side",
            &format!("{beside}, before git prunes the worktree among them"),
        ),
    ] {
        let world = World::new();
        let findings = audit(&world, &format!("mkdir -p $(dirname {file}); printf text > {file}"));
        assert_eq!(
            findings,
            [format!("the agent left files outside the project: {named}; {advice}")]
        );
        assert_eq!(world.read(format!("state/kept/r1/{file}")).as_deref(), Some("text"));
    }
}

#[test]
fn a_link_on_the_way_to_a_mount_point_is_not_followed() {
    let world = World::new();
    world.put("mine/notes.md", "mine");
    let script = format!("rm -r home/code; ln -s '{}' home/code", world.top.join("mine").display());
    assert_eq!(audit(&world, &script), NOTHING);
    assert_eq!(world.read("mine/notes.md").as_deref(), Some("mine"));
}

#[test]
fn the_projects_parent_gets_a_folder_unless_it_is_the_systems_or_mounted() {
    let mounts = [
        Mount::new("/home/ada", MountSource::Writable("/scratch/home".into())),
        Mount::new("/tmp", MountSource::Scratch),
    ];
    for (project, expected) in [
        ("/srv/app", Some("/srv")),
        ("/var/www/app", Some("/var/www")),
        ("/tmp/work/app", Some("/tmp/work")),
        ("/tmp/app", None),
        ("/home/ada/app", None),
        ("/home/ada/code/app", None),
        ("/usr/src/app", None),
        ("/var/app", None),
        ("/app", None),
    ] {
        let folder = folder_beside_project(Path::new(project), &mounts);
        assert_eq!(folder, expected.map(PathBuf::from), "{project}");
    }
}
