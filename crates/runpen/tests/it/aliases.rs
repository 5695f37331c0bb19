//! The user's aliases and functions, in real shells and real agents.

use runpen_scripted::Turn;
use runpen_testkit::World;
use serde_json::json;

use crate::user_shell::{
    assert_gives, assert_gives_with, configure, doctor, for_each_shell, with_rc,
};
use crate::{approving, for_each_agent, headless, last_request, main_calls, pick, unboxed};

for_each_agent!(
    a_zsh_users_shell_is_in_the_box_and_replays,
    a_bash_users_shell_is_there_with_no_box
);
for_each_shell!(
    definitions_arrive_as_the_user_has_them,
    functions_get_their_variables_and_no_secret,
    functions_get_the_users_options_and_the_command_does_not,
    names_that_shadow_a_real_command_are_left_out,
    nothing_leaks_into_scripts_or_nested_shells,
    the_agent_only_file_is_last_and_wins,
    a_shell_under_exec_has_the_names_too,
);

const RC: &str = r#"case $- in *i*) ;; *) return ;; esac
source ~/.oh-my-kit/lib.sh
source ~/.extra
for n in 1 2; do alias "go$n=echo $n"; done
alias hi='echo "hello from an alias"'
alias deploy='API_TOKEN=tok3n-0123456789 printenv API_TOKEN'
alias rm='rm -i'
shout() { echo "$GREETING, $1" | tr a-z A-Z; }
into() { mkdir -p "$1" && cd "$1"; }
GREETING=good-day
eval "alias by_a_$(echo tool)=true"
"#;
const COMMAND: &str =
    "hi; shout you; from_kit; touch a; rm a; into made; pwd; ls ../a 2>/dev/null | wc -l";

/// Runs `agent`, and checks that its commands have the user's aliases and functions and that the
/// model is told of them. Returns the world offline and with an empty rc, ready for a replay.
fn assert_agent_has_users_shell(agent: &str, shell: &str, args: &[&str]) -> World {
    let mut world = with_rc(shell, RC);
    world.write("~/.oh-my-kit/lib.sh", "alias from_kit='echo kit'");
    world.write("~/.extra", "alias from_extra=true");
    for file in
        [".claude/CLAUDE.md", ".codex/AGENTS.md", ".config/opencode/AGENTS.md", ".gemini/GEMINI.md"]
    {
        world.write(&format!("~/{file}"), "The user's global words.\n");
    }
    world.write("~/.codex/config.toml", "developer_instructions = \"The user's added words.\"");
    world.write("added.md", "The user's added words.");
    world.write(
        "~/.config/opencode/opencode.json",
        json!({"instructions": [world.path("added.md")]}).to_string(),
    );
    let added_instructions: &[&str] = if agent == "claude" {
        &["--append-system-prompt", "The user's added words."]
    } else {
        &[]
    };
    let provider = world
        .provider_for(agent, vec![Turn::shell("true"), Turn::shell(COMMAND), Turn::say("Done.")]);

    // The command can use what the rc defines.
    let run = world.runpen(&[args, added_instructions].concat()).ok();
    let shown = world.show();
    let expected =
        format!("hello from an alias\nGOOD-DAY, YOU\nkit\n{}\n0\n", world.path("made").display());
    assert_eq!(
        pick(&shown["commands"], &["command", "stdout", "stderr", "end_cwd"])[1],
        json!([COMMAND, expected, "", world.path("made")]),
        "{run:?}"
    );
    assert_eq!(shown["coverage"]["gaps"], json!([]));
    assert!(last_request(&provider).contains("GOOD-DAY, YOU"));

    // The model gets the index of aliases once, beside the user's own instructions.
    let first_request = String::from_utf8(main_calls(&provider)[0].body.to_vec()).unwrap();
    assert_eq!(first_request.matches(r#"hi='echo \"hello from an alias\"'"#).count(), 1);
    assert!(
        first_request.contains("The user's global words.") && first_request.contains("deploy # ")
    );
    assert!(first_request.contains("from_extra=") && first_request.contains("go2="));
    assert!(agent == "gemini" || first_request.contains("The user's added words."));
    for unlisted in ["from_kit", "tok3n", "rm='rm -i'", "run-help", "by_a_tool"] {
        assert!(!first_request.contains(unlisted), "{unlisted}");
    }
    assert_eq!(world.read("~/.codex/AGENTS.md"), "The user's global words.\n");
    world.go_offline(provider);
    world.write(&format!("~/.{shell}rc"), "");
    world
}

fn a_zsh_users_shell_is_in_the_box_and_replays(agent: &str) {
    assert_agent_has_users_shell(agent, "zsh", &headless(agent, "go")).assert_replays_identical();
}

fn a_bash_users_shell_is_there_with_no_box(agent: &str) {
    assert_agent_has_users_shell(agent, "bash", &unboxed(&approving(agent, "go")));
}

fn definitions_arrive_as_the_user_has_them(shell: &str) {
    let rc = r#"both() { echo "function $*"; }
alias both='both aliased'
early() { later; }
later() { echo function later; }
alias later='echo alias later'
alias twice='echo once'
uses_alias() { twice; }
_private() { echo private; }
public() { _private; }
_tool_start() { echo started; }
tool() { "_tool_$1"; }
gat() { echo computed; }
alias quotes="echo 'it'\''s' \"a  b\""
alias ..='cd ..' 'push!=echo forced'
lines() { cat <<EOF
$1
EOF
}
status_of() { return "$1"; }
tip() { echo "use builtin cd to go"; }
alias g='echo alias' e='echo '
"#;
    let world = with_rc(shell, "");
    world.write(&format!("~/.{shell}rc"), [rc.as_bytes(), b"alias latin='echo \xe4'\n"].concat());
    let table = [
        ("both", "function aliased"),
        ("later; early", "alias later\nfunction later"),
        ("uses_alias; public; tool start", "once\nprivate\nstarted"),
        ("x=ga; eval ${x}t; ${x}t; f=public; $f", "computed\ncomputed\nprivate"),
        ("quotes; push!; latin", "it's a  b\nforced\n\\xe4"),
        ("..; pwd", "~"),
        (
            "echo a | { lines \"$(public)\"; cat; }; if status_of 0; then status_of 7; fi",
            "private\na[7]",
        ),
        ("set -eu; public; twice", "private\nonce"),
        ("type twice | grep -c once", "1"),
        ("echo twice public", "twice public"),
        ("tip", "use builtin cd to go"),
        ("g() { echo own; }; e() { echo mine; }; g; e", "own\nmine"),
    ];
    assert_gives(&world, shell, &table);
    // An agent that insists on bash.
    assert_gives_with(&world, &[], "bash", &table);
}

fn functions_get_their_variables_and_no_secret(shell: &str) {
    let rc = r#"BUILD=~/build LIST=(a 'b c')
export TOOL_ROOT=~/tool KEPT=from-rc INHERITED=also-by-rc
export SERVICE_TOKEN=s3cret-value-1 DB=postgres://me:s3cret-value-2@db/x
export MYSQL_PWD=s3cret-value-1 XDG_CACHE_HOME=~/cache
in_xdg() { echo "$XDG_CACHE_HOME/ $XDG_BIN_HOME/"; }
PASSWORD=s3cret-value-3
PATH=~/tool/bin:/bin:$PATH
doomed() { echo "$BUILD/"; }
listed() { printf '<%s>' "${LIST[@]}"; }
by_profile() { echo "$FROM_PROFILE/"; }
secrets() { echo "$SERVICE_TOKEN$DB$PASSWORD$OTHER_KEY."; }
alias with_token='API_TOKEN=s3cret-value-4 printenv API_TOKEN'
"#;
    let mut world = with_rc(shell, rc);
    world.write_program("~/tool/bin/mytool", "#!/bin/sh\necho tool in $TOOL_ROOT");
    world.set("PATH", "/usr/bin:/bin");
    world.set("INHERITED", "also-by-rc");
    world.set("FROM_PROFILE", "/profile");
    world.set("XDG_BIN_HOME", "/bin");
    world.set("OTHER_KEY", "s3cret-value-5");
    let table = [
        ("doomed; listed", "~/build/\n<a><b c>"),
        ("mytool; echo $PATH", "tool in ~/tool\n/usr/bin:/bin:~/tool/bin"),
        ("by_profile; echo $INHERITED", "/profile/\nalso-by-rc"),
        ("doomed >/dev/null; sh -c 'echo \"$BUILD\"'", ""),
        ("with_token", "s3cret-value-4"),
        ("in_xdg", "~/cache/ /bin/"),
    ];
    assert_gives(&world, shell, &table);
    assert_gives_with(
        &world,
        &["-e", "KEPT=live"],
        shell,
        &[("secrets; echo $KEPT", ".\nlive"), ("env | grep -c s3cret", "0[1]")],
    );

    // A variable's secret is kept nowhere. An alias's is only in the private shell snapshot.
    for number in (1..=3).chain([5]) {
        world.assert_not_stored(&format!("s3cret-value-{number}"));
    }
    assert_eq!(
        world.sh("cd ~/.local/state/runpen/shell; stat -c %a . $(grep -l s3cret *)"),
        "700\n600\n"
    );
    world.sh("rm -r ~/.local/state/runpen/shell");
    world.assert_not_stored("s3cret-value-4");
}

fn functions_get_the_users_options_and_the_command_does_not(shell: &str) {
    let (rc, table): (_, &[_]) = match shell {
        "zsh" => (
            r#"setopt extendedglob shwordsplit rcquotes noclobber autopushd
others() { echo ^*.txt; }
words() { local list='a b'; set -- $list; echo $#; }
alias quoted='echo ''"it"'''
quoting() { echo 'it''s' 'a ''b''' ''; }
back() { cd /; cd /usr; cd +2; pwd; }
setopt ksh_option_print"#,
            &[
                ("others; words; echo HEAD^; l='a b'; set -- $l; echo $#", "b.md\n2\nHEAD^\n1"),
                ("quoted; quoting; back", "\"it\"\nit's a 'b' \n~/project"),
            ],
        ),
        _ => (
            "shopt -s extglob nullglob\nothers() { echo !(*.txt) *.none; }\nwords() { others; }\nprior() { echo $?; }\nonce() { trap 'echo tidied' RETURN; }\nset -o noclobber -e",
            &[
                (
                    "others; words; echo *.none; shopt extglob | grep -c off",
                    "b.md\nb.md\n*.none\n1",
                ),
                ("false; prior; once", "1\ntidied"),
            ],
        ),
    };
    let world = with_rc(shell, rc);
    world.sh("touch a.txt b.md");
    assert_gives(&world, shell, table);
    assert_gives(&world, shell, &[("words >/dev/null; false; echo a > a.txt; echo on", "on")]);
}

#[test]
fn zsh_functions_get_their_modules_styles_folders_and_fpath_but_no_hook() {
    let rc = r#"zmodload zsh/datetime zsh/mathfunc zsh/stat
zstyle ':mine' colour green
hash -d w=/usr/lib
fpath=(~/.zfunc $fpath)
autoload -Uz mine is-at-least colors
autoload -Uz ~/elsewhere/absolute
year() { strftime %Y 400000000; echo $(( sqrt(9) )); }
styled() { zstyle -s ':mine' colour it; echo $it; }
kind() { stat -c %F /; }
chpwd() { echo hook; }
on_cd() { echo hook; }
chpwd_functions+=(on_cd)
zshexit() { echo hook; }
counts() { echo P; }
alias -g P='| wc -l' ...=../..
alias -s txt='echo viewer'
"#;
    let world = with_rc("zsh", rc);
    world.write("~/.zfunc/mine", "echo autoloaded $1");
    world.write("~/elsewhere/absolute", "echo by its path");
    let table = [
        ("year; styled; echo ~w; kind", "1982\n3.\ngreen\n/usr/lib\ndirectory"),
        ("mine a; absolute; is-at-least 5.0 && echo recent", "autoloaded a\nby its path\nrecent"),
        ("styled; cd /; eval $(echo true)", "green"),
        ("counts; echo P ...", "P\nP ..."),
        ("a.txt 2>/dev/null", "[127]"),
    ];
    assert_gives(&world, "zsh", &table);
    configure(&world, "shell.shadow = ['P']");
    assert_gives(&world, "zsh", &[("counts; echo ... P", "P\n1")]);
}

#[test]
fn the_real_zoxide_jumps_and_leaves_cd_alone() {
    for shell in ["zsh", "bash"] {
        let world = with_rc(shell, &format!("eval \"$(zoxide init {shell})\"\nalias cd=z"));
        world.sh("mkdir -p sub/deep");
        assert_gives(
            &world,
            shell,
            &[
                ("zoxide add sub/deep; cd deep 2>/dev/null || z deep; pwd", "~/project/sub/deep"),
                ("cd deep 2>/dev/null", "[1]"),
            ],
        );
        assert_eq!(world.show()["commands"][0]["end_cwd"], json!(world.path("sub/deep")));
    }
}

#[test]
fn a_zsh_function_changes_the_directory_and_variables_of_a_bash_command() {
    let rc = r#"use() { cd ${1:h}; export CHOSEN="${(U)1:t} 'x'"; unset GONE; read line; print -r -- $line; return 3 }
alias newest='print -l *(.om[1])' plain='echo a  b' act='source ./activate'"#;
    let world = with_rc("zsh", rc);
    world.write("activate", "deactivate() { echo off; }");
    let table = [
        (
            "export GONE=1; use /usr/bin <<< typed; echo $? $PWD $CHOSEN ${GONE-gone} ${BASH_VERSION:+bash}",
            "typed\n3 /usr BIN 'x' gone bash",
        ),
        ("newest; plain c; act; deactivate", "activate\na b c\noff"),
    ];
    assert_gives(&world, "bash", &table);
    assert_eq!(world.show()["commands"][0]["end_cwd"], "/usr");
}

fn names_that_shadow_a_real_command_are_left_out(shell: &str) {
    let rc = r#"cp() { echo mine; }
alias rm='rm -i' mv='mv -i' grep=rg ls='echo eza' cat='echo bat' find='echo fd' cd='echo z'
tidy() { rm "$@"; }
pyenv() { echo wrapper; }
paged() { echo $PAGER $GIT_PAGER; }
export PAGER=less
"#;
    let mut world = with_rc(shell, rc);
    world.write_program("~/bin/pyenv", "#!/bin/sh\necho program");
    world.put_on_path("~/bin");
    let table = [
        (
            "echo hello a+b > a; cp a b; mv b a; grep -rn 'a+b' .; cat a; find . -name a; rm a; ls; cd /; pwd",
            "./a:1:hello a+b\nhello a+b\n./a\n/",
        ),
        ("pyenv; paged", "wrapper\ncat cat"),
    ];

    // Only the first run names what is left out, and `doctor` gives the reasons.
    let first_run = assert_gives_with(&world, &[], shell, &table);
    assert!(
        first_run.stderr.contains("real commands: cat, cd, cp, find, grep, ls, mv, rm;"),
        "{first_run:?}"
    );
    let second_run = assert_gives_with(&world, &["--box", "none"], shell, &table);
    assert!(!second_run.stderr.contains("are off for the agent"), "{second_run:?}");
    let report = doctor(&world)["shell"].take();
    assert_eq!(
        report["left_out"][0],
        json!({"name": "cat", "reason": "your alias would hide /usr/bin/cat"})
    );
    assert!(report["notes"].to_string().contains("your function `tidy` has `rm -i`"));

    // Settings and options let more of the user's shell in, or none of it.
    configure(&world, "shell.shadow = ['ls']");
    assert_gives(&world, shell, &[("ls; echo a | cat", "eza\na")]);
    configure(&world, "[shell]\nshadow = 'all'");
    assert_gives(&world, shell, &[("ls; cat; cp", "eza\nbat\nmine")]);
    configure(&world, "shell.shadow = 'ls'");
    assert!(world.in_box("true").stderr.contains("`shell.shadow` is neither"));
    configure(&world, "shell.rc = false");
    assert_gives(&world, shell, &[("pyenv", "program")]);
    configure(&world, "");
    assert_gives_with(&world, &["--no-shell"], shell, &[("pyenv", "program")]);
    assert_gives_with(&world, &["--no-record"], shell, &[("pyenv", "wrapper")]);
}

fn nothing_leaks_into_scripts_or_nested_shells(shell: &str) {
    let mut world = with_rc(
        shell,
        "alias mine='echo mine'\nfn() { echo fn; }\n[ -n \"$RUNPEN_CAPTURING\" ] || echo real rc",
    );
    world.write_program(
        "script",
        &format!("#!/bin/{shell}\nmine 2>/dev/null || fn 2>/dev/null || echo clean"),
    );
    let table = [
        ("mine; fn; ./script; $SHELL -c 'mine || fn' 2>/dev/null", "mine\nfn\nclean[127]"),
        (
            "mine; env | grep -c 'ZDOTDIR\\|BASH_ENV\\|RUNPEN_ENTER\\|RUNPEN_DISP\\|BASH_FUNC'; ls /proc/self/fd/ | wc -l",
            "mine\n0\n4",
        ),
    ];
    assert_gives_with(&world, &[], shell, &table);

    // With no box, a nested shell reads the user's real startup files.
    world.write("~/.zprofile", "echo real profile");
    world.write("~/.bash_profile", "echo real profile");
    world.write("~/own-env", "own=own");
    world.set("BASH_ENV", world.path("~/own-env"));
    let nested = [
        table[0],
        (
            "mine; $SHELL -ic true 2>/dev/null | tail -1; $SHELL -lc true",
            "mine\nreal rc\nreal profile",
        ),
        ("mine; echo $BASH_ENV; [ -z \"$BASH\" ] || [ $own = own ]", "mine\n~/own-env"),
    ];
    assert_gives_with(&world, &["--box", "none"], shell, &nested);
}

#[test]
fn the_users_zshenv_and_zdotdir_are_honoured() {
    let mut world = with_rc("zsh", "alias where_from='echo home'");
    world.write("~/.zshenv", "export FROM_ENV=zshenv\nexport ZDOTDIR=${ZDOTDIR:-~/.config/zsh}");
    world.write("~/.config/zsh/.zshrc", "alias where_from='echo config'");
    assert_gives(&world, "zsh", &[("where_from; echo $FROM_ENV", "config\nzshenv")]);
    world.write("~/moved/.zshrc", "alias where_from='echo moved'");
    world.write("~/moved/.zshenv", "plain=moved-env");
    world.set("ZDOTDIR", world.path("~/moved"));
    assert_gives(&world, "zsh", &[("where_from", "moved")]);
    assert_gives_with(
        &world,
        &["--box", "none"],
        "zsh",
        &[("where_from; echo $plain; printenv ZDOTDIR", "moved\nmoved-env\n~/moved")],
    );
}

fn the_agent_only_file_is_last_and_wins(shell: &str) {
    let mut world = with_rc(
        shell,
        "alias ls='echo eza' hi='echo rc' gone='echo gone'\nhelper() { echo helper; }\nexport MODE=rc",
    );
    let text = "unalias ls gone\nls() { echo agents ls; }\nalias hi='echo agent' wc='echo agents wc'\nboth() { helper; }\nexport MODE=agent GH_TOKEN=ghp_0123456789abcdef\necho noise\n";
    let file = format!("~/.config/runpen/shell.{shell}");
    world.set("MODE", "inherited");
    let table = [
        ("ls; hi; wc; both; echo $MODE", "agents ls\nagent\nagents wc\nhelper\nagent"),
        ("gone 2>/dev/null", "[127]"),
    ];
    // The file works also as Windows saves it, with a byte order mark and CRLF.
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        world.write(&file, text);
        assert_gives(&world, shell, &table);
        assert_gives(&world, "bash", &table);
    }
    assert_gives_with(&world, &[], shell, &[("env | grep -c ghp_0123", "0[1]")]);
    world.assert_not_stored("ghp_0123456789abcdef");

    // A broken agent-only file leaves the rc's definitions working, and `doctor` reports it.
    world.write(&file, "if then fi )");
    assert_gives(&world, shell, &[("helper", "helper")]);
    assert!(doctor(&world)["checks"][1]["problem"].as_str().unwrap().contains("agent-only file"));
}

fn a_shell_under_exec_has_the_names_too(shell: &str) {
    let world = with_rc(shell, "alias hi='echo hello'");
    assert_eq!(
        world.runpen(&["exec", "--", shell, "-c", "hi $1", "name", "you"]).ok().stdout,
        "hello you\n"
    );
    assert_eq!(
        world.runpen(&["exec", "--", "sh", "-c", "exec $SHELL -c hi"]).ok().stdout,
        "hello\n"
    );
    assert_eq!(world.runpen(&unboxed(&["exec", "--", shell, "-c", "hi"])).ok().stdout, "hello\n");
    world.assert_replays_identical();
}

#[test]
fn a_fish_users_agent_gets_bash() {
    let mut world = with_rc("bash", "alias hi='echo ${BASH_VERSION:+bash}'");
    world.set("SHELL", "/usr/bin/fish");
    let _provider = world.provider(vec![Turn::shell("hi"), Turn::say("Done.")]);
    world.runpen(&headless("claude", "go")).ok();
    assert_eq!(world.show()["commands"][0]["stdout"], "bash\n");
    assert!(
        doctor(&world)["shell"]["notes"][1].as_str().unwrap().starts_with("your shell is fish")
    );
}

#[test]
fn with_nothing_to_tell_the_model_is_told_nothing() {
    let mut world = with_rc("zsh", "alias ls='ls -F'\nonly() { :; }");
    let provider = world.provider(vec![Turn::say("Done.")]);
    world.runpen(&headless("claude", "go")).ok();
    assert!(!last_request(&provider).contains("The user's shell aliases"));
}
