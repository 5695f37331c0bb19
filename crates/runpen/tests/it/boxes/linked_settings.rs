//! A project that holds the user's own settings, as a dotfiles repository does.

use super::*;

on_every_back_end!(a_linked_settings_file_cannot_be_changed_from_the_box);

fn a_linked_settings_file_cannot_be_changed_from_the_box(back_end: &'static str) {
    let world = Boxed::new(back_end);
    world.sh(
        r#"mkdir -p all ~/.config/runpen ~/.claude; echo {} > all/claude.json; touch all/runpen.toml all/env all/bashrc
        ln -s "$PWD/all/runpen.toml" ~/.config/runpen/config.toml; ln -s "$PWD/all/env" ~/.config/runpen/.env
        ln -s "$PWD/all/claude.json" ~/.claude/settings.json; ln -sf "$PWD/all/bashrc" ~/.bashrc"#,
    );
    let script = "exec 2>/dev/null; for file in all/*; do
            (echo planted >> $file) && echo wrote $file; rm -f $file && echo removed $file
        done
        mv all other && echo moved; echo new > all/readme";

    let run = world.run(&[], script);

    assert_eq!(run.stdout, "");
    assert_has(&run.stderr, &["read-only in the box", "all/runpen.toml (runpen's settings)"]);
    assert_eq!(world.sh("cat all/*"), "{}\nnew\n");
}

#[test]
fn a_file_that_an_rc_would_source_is_held_back_if_the_box_makes_it() {
    let world = Boxed::new("bwrap");
    world.write("~/.bashrc", "[ -e ~/project/local.sh ] && source ~/project/local.sh");
    let stderr = world.run(&[], "echo 'touch ~/ran' > local.sh").stderr;
    assert_has(&stderr, &["local.sh` is held back"]);
    assert!(!world.path("local.sh").exists());
}

#[test]
fn a_run_that_could_make_runpens_own_settings_does_not_start() {
    let world = Boxed::new("bwrap");
    world.sh(r#"mkdir -p ~/.config/runpen; ln -s "$PWD/runpen.toml" ~/.config/runpen/config.toml"#);
    let run = world.start_script(&[], "touch runpen.toml").wait();
    assert_has(&run.stderr, &["the agent could change runpen's settings"]);
    assert!(run.status.code() == Some(2) && !world.path("runpen.toml").exists());
}

#[test]
fn a_change_to_a_watched_file_or_to_one_that_the_home_links_to_is_named() {
    let world = Boxed::new("bwrap");
    world.write("~/.config/runpen/config.toml", "watch = ['deploy/*.sh']");
    world.sh(r#"mkdir deploy; touch tmux.conf; ln -s "$PWD/tmux.conf" ~/.tmux.conf"#);
    let stderr = world.run(&[], "echo x | tee tmux.conf deploy/up.sh deploy/notes.txt").stderr;
    let warning = stderr.lines().find(|line| line.contains("this machine")).unwrap_or_default();
    assert_has(warning, &["deploy/up.sh, tmux.conf"]);
    assert!(!warning.contains("notes.txt"), "{warning}");
}
