//! The host's package caches lie under the box's own.

use super::*;

const SECRET: &str = "m4deUp7Hq2xN5vLp9Rb4Tz";
/// A checksum of all that the host has in its caches.
const FINGERPRINT: &str = "find ~/.npm ~/.cache -type f -exec cksum {} + | sort | cksum";

on_every_back_end!(what_a_box_adds_lasts_for_the_project_and_never_reaches_the_host);

impl Boxed {
    /// Puts a bubblewrap on `PATH` that knows no overlays, like the versions before 0.11.
    fn lose_overlays(&mut self) {
        let refusal = r#"for word; do [ "$word" != --overlay-src ] || exit 1; done"#;
        self.write_program(
            "~/old/bwrap",
            &format!("#!/bin/sh\n{refusal}\nexec /usr/bin/bwrap \"$@\""),
        );
        self.put_on_path("~/old");
    }
}

fn what_a_box_adds_lasts_for_the_project_and_never_reaches_the_host(back_end: &'static str) {
    assert_boxes_share_what_they_add(Boxed::new(back_end));
}

#[test]
fn without_overlays_the_same_holds() {
    let mut world = Boxed::new("bwrap");
    world.lose_overlays();
    assert_boxes_share_what_they_add(world);
}

fn assert_boxes_share_what_they_add(mut world: Boxed) {
    world.write_program("~/.cache/ms-playwright/chromium-1/chrome", "#!/bin/sh\necho browser");
    world.write("~/.cache/ms-playwright/mcp-chrome/Cookies", SECRET);
    world.write("~/.cache/unknown-tool/session", SECRET);
    world.sh("mkdir ~/.npm ~/other");
    let before = world.sh(FINGERPRINT);

    // Two runs at once each add something.
    let add = |name: &str| {
        format!(
            "cd ~/.cache; mkdir {name} ms-playwright/{name}; echo {name} | tee {name}/new > ms-playwright/{name}/new"
        )
    };
    let wait = "touch ready; until [ -e go ]; do sleep 0.05; done";
    let first = world.start_script(&[], &format!("{wait}; {}", add("one")));
    world.wait_for_file("ready");
    world.run(&[], &format!("touch go; {}", add("two")));
    first.wait().ok();

    let look = format!(
        "cd ~/.cache; ms-playwright/chromium-1/chrome; cat */new ms-playwright/*/new 2>/dev/null; ! grep -Rs {SECRET} . /run/runpen-host"
    );
    assert_eq!(world.stdout_of(&look), "browser\none\ntwo\none\ntwo\n");
    world.assert_replays_identical();
    assert_eq!(world.sh(FINGERPRINT), before);
    world.project = world.path("~/other");
    assert_eq!(world.stdout_of(&look), "browser\n");
}

#[test]
fn a_list_that_the_host_has_changed_beats_the_boxs_earlier_copy() {
    for has_overlays in [true, false] {
        let mut world = Boxed::new("bwrap");
        if !has_overlays {
            world.lose_overlays();
        }
        let list = "~/.cache/pre-commit/db.db";
        world.write(".pre-commit-config.yaml", "");
        world.write(list, "first\n");
        let script = format!("echo own >> {list}; cat {list}");
        assert_eq!(world.stdout_of(&script), "first\nown\n");
        world.write(list, "second\n");
        assert_eq!(world.stdout_of(&script), "second\nown\n");
    }
}

#[test]
fn npm_installs_offline_and_the_login_that_it_noted_stays_out() {
    let mut world = Boxed::new("bwrap");
    world.sh(r#"mkdir package; echo '{"name": "one", "version": "1.0.0"}' > package/package.json
        tar czf ~/one.tgz package; rm -r package; echo '{}' > package.json"#);
    let port = free_port();
    let server = world.serve(&format!("cd; exec python3 -m http.server -b 127.0.0.1 {port}"));
    world.sh(&format!(
        r#"until curl -so /dev/null 127.0.0.1:{port}; do sleep 0.1; done
        npm cache add http://me:{SECRET}@127.0.0.1:{port}/one.tgz; grep -rq {SECRET} ~/.npm/_cacache
        npm install --no-audit http://127.0.0.1:{port}/one.tgz; rm -r node_modules"#
    ));
    drop(server);
    let before = world.sh(FINGERPRINT);
    let script = format!(
        "npm ci --offline --no-audit >&2 && ls node_modules && ! grep -Rs {SECRET} ~/.npm /run/runpen-host"
    );
    assert_eq!(world.stdout_of(&script), "one\n");
    world.lose_overlays();
    assert_eq!(world.stdout_of(&script), "one\n");
    assert_eq!(world.sh(FINGERPRINT), before);
    world.write("~/.config/runpen/config.toml", "host_caches = false");
    world.run(&[], "! npm ci --offline --no-audit");
}
