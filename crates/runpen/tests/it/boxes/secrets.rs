//! `--secret` and `--gh`: the box has a placeholder, and only the secret's own host gets the value.

use runpen_scripted::Turn;
use runpen_testkit::Registry;

use super::*;

pub const TOKEN: &str = "Zq7made0up9Token4Kx2w8";
/// A command that prints each file in the box that has the token, apart from runpen's large binary. Its
/// own text does not have it.
pub const SEARCH: &str = r#"python3 -c '
import glob, os
files = [os.path.join(folder, name) for top in [os.environ["HOME"], "/run", "/etc", "/tmp"] for folder, _, names in os.walk(top) for name in names]
for file in files + glob.glob("/proc/[0-9]*/environ"):
    try:
        if os.path.isfile(file) and os.path.getsize(file) < 4e6 and b"Zq7made0" + b"up9Token" in open(file, "rb").read():
            print(file)
    except OSError:
        pass'"#;

on_every_back_end!(a_secret_reaches_only_its_host_and_never_the_box);

/// Starts a registry that serves `~/served`, as the user's proxy. Its CA is in `~/ca.pem`.
pub fn registry(world: &mut Boxed) -> Registry {
    let registry = Registry::serve(&world.path("~/served"), TOKEN);
    world.write("~/served/file", "served\n");
    world.write("~/ca.pem", registry.certificate_pem());
    world.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", registry.port));
    registry
}

pub fn trust_ca(world: &mut Boxed, variable: &str) {
    let file = world.path("~/ca.pem");
    world.set(variable, file);
}

/// Runs `script` as a command in the box. It must succeed.
#[track_caller]
pub fn command(world: &Boxed, options: &[&str], script: &str) -> Outcome {
    world.runpen(&world.args(&[options, &["shell", script]].concat())).ok()
}

fn a_secret_reaches_only_its_host_and_never_the_box(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    let registry = registry(&mut world);
    trust_ca(&mut world, "SSL_CERT_FILE");
    world.set("SHOP", TOKEN);
    // The search must find this, and nothing else.
    world.write("control", TOKEN);
    world.write("~/.npmrc", format!("//npm.corp.internal/:_authToken={TOKEN}\n"));
    world.sh("git init -q ~/served/lib; cd ~/served/lib; git commit -q --allow-empty -m lib; git update-server-info");
    let local = format!("localhost:{}", registry.port);
    let script = format!(
        r#"ask() {{ curl -sS -w '%{{http_code}} %{{num_redirects}}\n' "$@"; }}
        ask -H "Authorization: Bearer $SHOP" https://api.corp.internal/file
        ask -u "ann:$SHOP" https://{local}/file
        ask -u "ann:$SHOP" http://{local}/file
        git clone -q "http://ann:$SHOP@{local}/lib/.git" /tmp/lib && git -C /tmp/lib log --format=%s
        ask -H "Authorization: $(cut -d= -f2 ~/.npmrc)" https://npm.corp.internal/file
        ask -u "ann:$SHOP" https://npm.corp.internal/file
        ask -u "ann:$SHOP" --location-trusted https://api.corp.internal/redirect/https://other.example.com/file
        for host in api.corp.internal other.example.com; do curl -sv https://$host 2>&1 | grep -o 'issuer: .*'; done
        for path in echo last; do curl -s -H "Authorization: Bearer $SHOP" https://api.corp.internal/$path | grep -c "Bearer $SHOP"; done
        {SEARCH}"#
    );
    let run = command(&world, &["--secret", &format!("SHOP=api.corp.internal,{local}")], &script);
    let expected = "served\n200 0\n".repeat(3)
        + "lib\nserved\n200 0\n401 0\n401 1\nissuer: CN=runpen run\nissuer: CN=company\n1\n1\n";
    assert_eq!(run.stdout, format!("{expected}{}\n", world.path("control").display()), "{run:?}");
    assert!(registry.take_authorised().iter().all(|url| !url.starts_with("other.")));
    world.assert_not_stored(TOKEN);
}

#[test]
fn a_secret_is_swapped_on_the_hosts_network_and_on_a_branch() {
    let mut world = Boxed::new("bwrap_as_root");
    let _registry = registry(&mut world);
    trust_ca(&mut world, "SSL_CERT_FILE");
    world.set("SHOP", TOKEN);
    world.sh("git init -q; git commit -q --allow-empty -m first");
    world.write(
        "~/.config/runpen/config.toml",
        "secrets.SHOP = 'api.corp.internal'\nsecrets.UNSET = 'a.test'",
    );
    let script = format!(
        "curl -sS -u ann:$SHOP https://api.corp.internal/file; curl -sv https://other.example.com 2>&1 | grep -o 'issuer: .*'; {SEARCH}"
    );
    for options in [["--net", "host"], ["--branch", "try"]] {
        let run = command(&world, &options, &script);
        assert_eq!(run.stdout, "served\nissuer: CN=company\n", "{run:?}");
        assert_has(&run.stderr, &["you have no secret `UNSET`"]);
    }
    assert_has(
        &world.runpen(&["--secret", "UNSET=a.test", "shell", "true"]).stderr,
        &["the secret `UNSET` is not set"],
    );
}

#[test]
fn a_secret_goes_to_no_host_whose_certificate_this_machine_does_not_trust() {
    let mut world = Boxed::new("bwrap_as_root");
    let registry = registry(&mut world);
    world.set("SHOP", TOKEN);
    let run = command(
        &world,
        &["--secret", "SHOP=api.corp.internal"],
        "curl -sk -u ann:$SHOP https://api.corp.internal/file",
    );
    assert_has(&run.stderr, &["no secret was sent to api.corp.internal", "SSL_CERT_FILE"]);
    assert_eq!(registry.take_authorised(), [""; 0]);
}

#[test]
fn githubs_token_stays_outside_and_reaches_git_and_the_api() {
    let mut world = Boxed::new("bwrap_as_root");
    let registry = registry(&mut world);
    trust_ca(&mut world, "SSL_CERT_FILE");
    world.set("GITHUB_TOKEN", TOKEN);
    world.sh("git init -q ~/served/lib; cd ~/served/lib; git commit -q --allow-empty -m lib; git update-server-info");
    let script = format!(
        r#"git clone -q https://github.com/lib/.git /tmp/lib; curl -sS -d a -H "Authorization: token $GH_TOKEN" https://api.github.com/file; {SEARCH}"#
    );
    assert_eq!(command(&world, &["--gh"], &script).stdout, "served\n");
    assert_has(
        &registry.take_authorised().join(" "),
        &["github.com/lib/.git/HEAD", "api.github.com/file"],
    );
}

#[test]
fn a_fork_gets_todays_secrets_and_no_record_or_bundle_has_them() {
    let mut world = Boxed::new("bwrap_as_root");
    let local = Registry::serve(&world.path("~/served"), TOKEN);
    let url = format!("http://127.0.0.1:{}", local.port);
    world.write("~/served/file", "served\n");
    world.write("~/.netrc", format!("machine 127.0.0.1 login ann password {TOKEN}"));
    world.write("~/.pip/pip.conf", format!("[global]\nindex-url = {url}\n"));
    world.set("SHOP", TOKEN);
    world.write("notes", TOKEN);
    let provider =
        world.provider(vec![Turn::shell("echo $SHOP; cat ~/.netrc; rm notes"), Turn::say("Done.")]);
    let secret = format!("SHOP={url},api.corp.internal");
    let run = world.runpen(&["--secret", &secret, "claude", "-p", "go"]).ok();
    assert_has(&run.stderr, &["notes` holds your real"]);
    world.assert_replays_identical();
    world.runpen(&["export", "-o", "../run.runpen"]).ok();
    let id = crate::forks::last_run_id(&world);
    world.runpen(&["undo"]).ok();
    assert_eq!(world.read("notes"), TOKEN);

    let verify = format!("curl -sfn {url}/file && curl -sf -u ann:$SHOP {url}/file");
    let fork = |options: &[&str]| {
        world.runpen(&[&["fork", "--from", "2", "--verify", &verify], options].concat());
        local.take_authorised().len()
    };
    assert_eq!([fork(&[&id]), fork(&[&id, "--secret", &secret])], [1, 2]);

    // A stranger's run has the same placeholders, and gets nothing for them.
    let imported = world.runpen(&["import", "--json", "../run.runpen"]).ok().json();
    let calls = provider.requests().len();
    assert_eq!(fork(&[imported["id"].as_str().unwrap(), "--allow-host", &url[7..]]), 0);
    assert!(provider.requests().len() > calls);
    world.assert_not_stored(TOKEN);
}
