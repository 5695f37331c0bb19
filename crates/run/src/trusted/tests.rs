//! The rule, on homes that a line of shell sets up. The project is `~/dot`.

use std::path::{Path, PathBuf};
use std::process::Command;

use runpen_host::Machine;
use runpen_store::ProtectedPaths;

use crate::trusted::protection::Protection;
use crate::trusted::watched::linked_from_home;

/// Runs `script` in a new home, where `link TARGET PATH` and `put PATH TEXT` make missing folders.
fn with_home<T>(script: &str, look: impl FnOnce(&Machine, &Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    let functions = r#"mkdir dot
        link() { mkdir -p "$(dirname "$2")"; ln -s "$HOME/$1" "$2"; }
        put() { mkdir -p "$(dirname "$1")"; printf "${2-x}\n" > "$1"; }"#;
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("{functions}\n{script}")]).env("HOME", &home).current_dir(&home);
    assert!(command.status().unwrap().success(), "{script}");
    let machine = Machine {
        skips_managed_settings: true,
        env: [("HOME".into(), home.clone().into()), ("PATH".into(), home.join("bin").into())]
            .into(),
        store: home.join(".local/share/runpen"),
        config: home.join(".config/runpen"),
        state: home.join(".local/state/runpen"),
        settings_home: home.clone(),
        home: home.clone(),
        binary: PathBuf::new(),
    };
    look(&machine, &home.join("dot"))
}

/// `expected` has each decision as `KIND PATH`, or the start of the refusal.
#[track_caller]
fn check(script: &str, expected: &str) {
    let decisions = with_home(script, |machine, project| {
        let protection = match Protection::of(machine, &[project]).enforceable() {
            Ok(protection) => protection,
            Err(error) => return error.to_string().replace(machine.home.to_str().unwrap(), "~"),
        };
        let mut paths = ProtectedPaths::default();
        protection.add_to(&mut paths);
        let mut decisions = Vec::new();
        for (kind, paths) in [("ro", paths.read_only), ("pin", paths.pinned)] {
            let relative = paths.iter().map(|path| path.path().strip_prefix(project).unwrap());
            decisions.extend(relative.map(|path| format!("{kind} {}", path.display())));
        }
        for described in protection.describe_held_back(project) {
            decisions.push(format!("hold {}", described.split(" (").next().unwrap()));
        }
        decisions.extend(
            protection
                .after_run(machine, &[project], &[])
                .watched
                .iter()
                .map(|pattern| format!("watch {pattern}")),
        );
        decisions.join(", ")
    });
    assert_eq!(decisions, expected, "{script}");
}

#[test]
fn a_home_that_leads_nowhere_writable_needs_nothing() {
    check("put .bashrc 'cd ~/dot; cat ~/dot/a'; put dot/a; put other/rc; link other/rc .zshrc", "");
    check("link .zshrc .zshrc", "");
}

#[test]
fn every_trusted_file_behind_a_link_is_read_only() {
    for path in [
        ".config/runpen/config.toml",
        ".config/runpen/.env",
        ".config/runpen/shell.zsh",
        ".config/runpen/ssh/config",
        ".agentbox/.env",
        ".config/opencode/shell-rc.json",
        ".config/opencode/opencode.jsonc",
        ".config/opencode/plugin/a.js",
        ".claude.json",
        ".claude/settings.json",
        ".claude/CLAUDE.md",
        ".claude/skills/a/scripts/deep/b.py",
        ".claude/not-invented-yet",
        ".codex/config.toml",
        ".agents/skills/a/SKILL.md",
        ".gemini/settings.json",
        ".bashrc",
        ".zprofile",
        ".config/fish/conf.d/a.fish",
        ".gitconfig",
        ".config/git/config",
        ".ssh/config",
    ] {
        check(&format!("put dot/file; link dot/file {path}"), "ro file");
    }
}

#[test]
fn each_step_of_the_way_is_protected() {
    check("put dot/a/b/rc; link dot/a/b/rc .bashrc", "ro a/b/rc, pin a, pin a/b");
    check("put dot/claude/settings.json; link dot/claude .claude", "ro claude");
    check("put dot/rc; link dot short; link short/rc first; link first .bashrc", "ro rc");
    check("mkdir dot/a; put dot/rc; link dot/a/../rc .bashrc", "ro rc, pin a");
    check("put dot/rc; link dot/rc dot/middle; link dot/middle .bashrc", "ro rc, hold middle");
    check("put safe; link safe dot/middle; link dot/middle .bashrc", "hold middle");
    check("mkdir dot/a; link dot/a/b/rc .bashrc", "pin a, hold a/b/rc");
    check("put dot/a; link dot/a/rc .bashrc", "hold a/rc");
    check("put dot/b; link dot/b dot/skills/a; link dot/skills .claude/skills", "ro b, ro skills");
}

#[test]
fn a_hard_link_counts_like_the_file() {
    check(
        "put .gitconfig; mkdir dot/a; ln .gitconfig dot/a/b; ln .gitconfig dot/c",
        "ro a/b, ro c",
    );
    check("put .claude/hooks/a.sh; ln .claude/hooks/a.sh dot/a", "ro a");
    check("put dot/a; ln dot/a dot/b; link dot/a .zshrc", "ro a, ro b");
}

#[test]
fn what_runpen_itself_obeys_is_never_left_to_the_runs_end() {
    let config = ".config/runpen/config.toml";
    check(&format!("mkdir dot/a; link dot/a/missing {config}"), "ro a");
    check(&format!("put dot/b; link dot/b dot/a/link; link dot/a/link {config}"), "ro a, ro b");
    check(
        &format!("link dot/missing {config}"),
        "the agent could change runpen's settings: `~/.config/runpen/config.toml` leads to `~/dot/missing`, which it could create",
    );
    check(
        "put safe; link safe dot/link; link dot/link .claude/settings.json",
        "the agent could change claude's settings: `~/.claude/settings.json` leads through the link `~/dot/link`, which it could replace",
    );
}

#[test]
fn a_project_that_is_obeyed_as_a_whole_is_refused() {
    check(
        "link dot .claude/skills/mine",
        "the agent could change claude's settings: this machine obeys all that is in `~/.claude/skills/mine`, and so all of `~/dot`",
    );
}

#[test]
fn what_an_rc_sources_is_trusted_too() {
    check("put .bashrc 'D=~/dot\n. $D/a'; put dot/a '. ~/dot/b'; put dot/b", "ro a, ro b");
    check("put .bashrc '[ -f ~/dot/local ] && . ~/dot/local'", "hold local");
    check("put dot/rc 'source ${0:A:h}/a'; put dot/a; link dot/rc .zshrc", "ro a, ro rc");
    let each = "do . $f; done";
    check(
        &format!("put .bashrc 'for f in ~/dot/*.sh; {each}'; put dot/a.sh"),
        "ro a.sh, watch /*.sh",
    );
    check(
        &format!("put .bashrc 'for f in ~/.d/*; {each}'; mkdir dot/d; link dot/d .d"),
        "ro d, watch /d/*",
    );
    check("put .zshenv 'ZDOTDIR=~/.z'; put dot/rc; link dot/rc .z/.zshrc", "ro rc");
}

#[test]
fn what_git_and_ssh_include_or_run_is_trusted_too() {
    check(
        r#"put .gitconfig '[includeIf "gitdir:~/[w]ork/"]\n Path = "dot/a" # mine'; put dot/a '[include] path = b'"#,
        "ro a, hold b",
    );
    check("put .gitconfig '[core]\nhooksPath = ~/dot/hooks'; mkdir dot/hooks", "ro hooks");
    check(
        "put .gitconfig '[alias]\nup = !sh ~/dot/up\n[safe]\ndirectory = ~/dot'; put dot/up",
        "ro up",
    );
    check(
        "put .ssh/config 'Include work ~/dot/b'; put dot/a; link dot/a .ssh/work",
        "ro a, hold b",
    );
    check("put .ssh/config 'Host a\n ProxyCommand ~/dot/jump host'; put dot/jump", "ro jump");
}

#[test]
fn what_settings_run_or_read_is_trusted_too() {
    let claude = |json: &str, more: &str, expected: &str| {
        check(&format!("put .claude/settings.json '{json}'; put dot/a; {more}"), expected);
    };
    claude(r#"{"apiKeyHelper": "cat dot/a"}"#, "", "ro a");
    claude(r#"{"apiKeyHelper": "key"}"#, "chmod +x dot/a; link dot/a bin/key", "ro a");
    claude(r#"{"apiKeyHelper": "~/key"}"#, "put key '#!/bin/sh\n. ~/dot/a'", "ro a");
    claude(
        r#"{"hooks": {"Stop": [{"command": "bash $HOME/dot/a >> ~/dot/log"}]}}"#,
        "put dot/log",
        "ro a",
    );
    claude(r#"{"statusLine": {"command": "~/dot/missing"}}"#, "", "hold missing");
    claude(r#"{"aNewSetting": "run ~/dot/b.py"}"#, "put dot/b.py", "ro b.py");
    claude(r#"{"permissions": {"allow": ["Bash(~/dot/b.sh)"]}}"#, "put dot/b.sh", "");
    claude(r#"{"hooks": [{"command": "$CLAUDE_PROJECT_DIR/a; ./a"}]}"#, "", "");
    check(r#"put .codex/config.toml 'notify = ["python3", "~/dot/a"]'; put dot/a"#, "ro a");
    check(r#"put .config/runpen/config.toml 'image.ca = "~/dot/a"'; put dot/a"#, "ro a");
    check("put .claude/CLAUDE.md 'See @~/dot/a and @ann'; put dot/a", "ro a");
    check(
        r#"put .claude.json '{"mcpServers": {"a": {"command": "node", "args": ["~/dot/a.js", "~/dot"]}}}'"#,
        "watch /a.js",
    );
}

#[test]
fn any_other_link_from_the_home_is_watched() {
    for (script, expected) in [
        ("put dot/vim/rc; link dot/vim/rc .vimrc", "/vim/rc"),
        ("link dot/missing .config/tool/init.lua", "/missing"),
        ("mkdir dot/nvim; link dot/nvim .config/nvim", "/nvim"),
        ("put dot/a; link dot/a dot/b; link dot/b .local/bin/a", "/a /b"),
        ("link 'dot/a [1]*' .gnupg/gpg.conf", r"/a\ \[1\]\*"),
        ("link dot .emacs.d", "*"),
        ("link dot shortcut; link elsewhere .vimrc; link dot/a code/a", ""),
    ] {
        let patterns =
            with_home(script, |machine, project| linked_from_home(machine, &[project], |_| false));
        assert_eq!(Vec::from_iter(patterns).join(" "), expected, "{script}");
    }
}
