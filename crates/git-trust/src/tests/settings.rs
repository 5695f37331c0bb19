//! The verdicts on settings, and what a review makes of a config.

use std::path::Path;

use super::host_git;
use crate::settings::keys::{HARMLESS_KEYS, matches};
use crate::{ConfigReviewer, Place, is_harmless};

const HOSTILE_VALUES: &[&str] =
    &["!touch x", "/home/ada/x", "../../../../x", "./x", "~/x", "ext::sh -c x", "%nexec x", "a\rb"];

fn submodule() -> Place<'static> {
    let work_trees = Box::leak(Box::new([Path::new("/no-such/project")]));
    Place { git_folder: Path::new("/no-such/project/.git/modules/lib"), work_trees }
}

/// Each key of the table, with a name for each placeholder, and its harmless value if it has one.
fn verdicts() -> Vec<(String, Option<&'static str>)> {
    let mut verdicts = Vec::new();
    let mut value = None;
    for line in include_str!("config_keys.txt").lines().filter(|line| !line.starts_with('#')) {
        if !line.starts_with(' ') {
            value = line.strip_prefix("harmless = ");
            continue;
        }
        for key in line.split_whitespace() {
            let parts =
                key.split('.').map(|part| if part.starts_with(['<', '*']) { "x" } else { part });
            verdicts.push((Vec::from_iter(parts).join("."), value));
        }
    }
    verdicts
}

#[test]
fn every_key_of_gits_manual_has_its_verdict() {
    let verdicts = verdicts();
    assert!(verdicts.len() > 800);
    let harmless_values: Vec<_> = verdicts.iter().filter_map(|(_, value)| *value).collect();
    let distinct_values = std::collections::BTreeSet::from_iter(harmless_values);
    for (key, value) in &verdicts {
        let refused = match value {
            Some("any text") => vec!["a\rb"],
            Some(_) => HOSTILE_VALUES.to_vec(),
            None => distinct_values.iter().chain(HOSTILE_VALUES).copied().collect(),
        };
        assert!(value.is_none_or(|value| is_harmless(key, value, submodule())), "{key}");
        for value in refused {
            assert!(!is_harmless(key, value, submodule()), "{key} = {value}");
        }
    }
}

#[test]
fn no_key_is_listed_without_a_verdict_and_no_section_is_listed_whole() {
    let verdicts = verdicts();
    for pattern in HARMLESS_KEYS.iter().flat_map(|(_, patterns)| *patterns) {
        let is_in_table =
            verdicts.iter().any(|(key, value)| value.is_some() && matches(pattern, key));
        assert!(is_in_table, "{pattern}");
        let section = pattern.split('.').next().unwrap();
        for unknown in ["newInALaterGit", "x.newInALaterGit"] {
            assert!(
                !is_harmless(&format!("{section}.{unknown}"), "true", submodule()),
                "{section}"
            );
        }
    }
}

#[test]
fn a_remote_is_harmless_only_on_another_machine() {
    for url in [
        "https://example.test/a.git",
        "https://ada:pass%20word@example.test:8443/a.git",
        "git@example.test:a/b.git",
        "work:a.git",
        "ssh://git@[2001:db8::1]:22/a.git",
        "git://192.0.2.1/a",
    ] {
        assert!(is_harmless("remote.origin.url", url, submodule()), "{url}");
        assert!(is_harmless("branch.main.remote", url, submodule()), "{url}");
    }
    for url in [
        "",
        ".git/r",
        "../other",
        "/srv/a.git",
        "sub/a:b",
        "file:///srv/a.git",
        "hg::place",
        "helper::x://y",
        "helper://example.test/a",
        "HTTPS://example.test/a",
        "localhost:/srv/a.git",
        "ssh://127.0.0.1/srv/a.git",
        "ssh://127.1/srv/a.git",
        "ssh://[::1]/srv/a.git",
        "ssh://-oProxyCommand=x/a",
        "ssh://`x`.example.test/a",
        "ssh://$(x)@example.test/a",
        "example.test:-x",
    ] {
        assert!(!is_harmless("remote.origin.url", url, submodule()), "{url}");
        assert!(!is_harmless("branch.main.remote", url, submodule()), "{url}");
        assert!(!is_harmless(&format!("remote.{url}.prune"), "true", submodule()), "{url}");
    }
}

#[test]
fn other_values_are_judged_too() {
    for (key, value) in [
        ("pull.twohead", "mine"),
        ("branch.main.mergeoptions", "-s mine"),
        ("branch.--help.merge", "refs/heads/main"),
        ("remote.origin.push", "+refs/heads/main"),
        ("remote.origin.push", ":refs/heads/main"),
        ("remote.origin.fetch", "--upload-pack=x"),
        ("remote.origin.fetch", "+refs/none/*:refs/heads/*"),
        ("submodule.lib.update", "!make"),
    ] {
        assert!(!is_harmless(key, value, submodule()), "{key} = {value}");
    }
}

#[test]
fn a_work_tree_is_harmless_only_for_a_submodule_and_inside_the_project() {
    let top = tempfile::tempdir().unwrap();
    let project = top.path().canonicalize().unwrap();
    std::os::unix::fs::symlink("/usr", project.join("link")).unwrap();
    let check = |git_folder: &str, value: &str| {
        let place = Place { git_folder: &project.join(git_folder), work_trees: &[&project] };
        is_harmless("core.worktree", value, place)
    };
    assert!(check(".git/modules/vendor/lib", "../../../../vendor/lib"));
    assert!(!check(".git", "../lib"));
    for value in ["../../..", "../../../..", "../../hooks", "../../../link", "../../../link/../lib"]
    {
        assert!(!check(".git/modules/lib", value), "{value}");
    }
}

#[test]
fn a_review_keeps_what_is_trusted_or_harmless() {
    #[track_caller]
    fn check(trusted: &[&str], content: &str, held_keys: &[&str], expected: &[&str]) {
        let scratch = tempfile::tempdir().unwrap();
        let git = host_git(scratch.path());
        let trusted: Vec<_> = trusted.iter().map(|config| config.as_bytes()).collect();
        let reviewer = ConfigReviewer::new(&git, scratch.path());
        let reviewed = reviewer.review(&trusted, content.as_bytes(), submodule()).unwrap();
        assert_eq!(Vec::from_iter(reviewed.held_back.iter().map(|held| &*held.key)), held_keys);
        let file = scratch.path().join("reviewed");
        std::fs::write(&file, reviewed.content).unwrap();
        let settings = git.list(Some(&file), false).unwrap();
        assert_eq!(Vec::from_iter(settings.iter().map(|[_, k, v]| format!("{k}={v}"))), expected);
    }
    let less = "[core]\npager = less\n";
    let most = "[core]\npager = most\n";
    let hooks = "[core]\nhooksPath = checks\n";
    check(&[], "[user]\nname = Bo\n[core] pager = most\n", &["core.pager"], &["user.name=Bo"]);
    check(&[less], most, &["core.pager"], &["core.pager=less"]);
    check(&[less, most], most, &[], &["core.pager=most"]);
    check(&[less], "", &[], &[]);
    check(&[hooks], "", &["core.hookspath"], &["core.hookspath=checks"]);
    check(&[hooks, ""], "", &[], &[]);
    check(&[], hooks, &["core.hookspath"], &[]);
}

#[test]
fn a_remote_may_be_added_or_renamed_but_not_redirected() {
    #[track_caller]
    fn check(content: &str, held_keys: &[&str]) {
        let scratch = tempfile::tempdir().unwrap();
        let git = host_git(scratch.path());
        let users = b"[remote.origin]\nurl = /srv/a\n[branch.main]\nremote = origin\n";
        let reviewer = ConfigReviewer::new(&git, scratch.path());
        let reviewed = reviewer.review(&[users], content.as_bytes(), submodule()).unwrap();
        assert_eq!(Vec::from_iter(reviewed.held_back.iter().map(|held| &*held.key)), held_keys);
    }
    let origin = "[remote.origin]\nurl = /srv/a\n";
    let fork = format!("{origin}[remote \"my/fork\"]\nurl = h.test:a\n");
    check("[remote.upstream]\nurl = /srv/a\n[branch.main]\nremote = upstream\n", &[]);
    check(&format!("{fork}[branch.new]\nremote = my/fork\n"), &[]);
    check(&format!("{origin}[branch.new]\nremote = origin\n"), &[]);

    check(&format!("{origin}url = h.test:a\n"), &["remote.origin.url"]);
    check(&format!("{origin}pushurl = h.test:a\n"), &["remote.origin.pushurl"]);
    check(&format!("{fork}[branch.main]\npushRemote = my/fork\n"), &["branch.main.pushremote"]);
    check(&format!("{fork}[remote]\npushDefault = my/fork\n"), &["remote.pushdefault"]);
    check(&format!("{origin}[branch.new]\nremote = folder\n"), &["branch.new.remote"]);
    check(
        &format!("{origin}[remote.b]\nurl = ../b\n[branch.new]\nremote = b\n"),
        &["branch.new.remote", "remote.b.url"],
    );
}
