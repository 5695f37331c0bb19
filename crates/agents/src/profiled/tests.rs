//! Profiles, from their text to the set-up that they give.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use runpen_guest::RunFolder;

use super::catalogue::SHIPPED;
use super::schema::ProfileFile;
use super::{Profiles, Provenance, from_record, shipped};
use crate::{Agent, AgentSetup, Placement, SetupContext};

const KEY: &str = "made-up-key-0123456789";
const OTHER_KEY: &str = "another-key-9876543210";

/// A user's home, variables and arguments. In all of them, `<KEY>` and `<OTHER>` stand for the two keys.
#[derive(Default)]
struct User<'a> {
    files: &'a [(&'a str, &'a str)],
    env: &'a [(&'a str, &'a str)],
    args: &'a [&'a str],
}

fn shipped_agent(name: &str) -> &'static dyn Agent {
    shipped().iter().copied().find(|agent| agent.name() == name).unwrap()
}

impl User<'_> {
    fn set_up(&self, agent: &dyn Agent) -> AgentSetup {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        let filled = |text: &str| text.replace("<KEY>", KEY).replace("<OTHER>", OTHER_KEY);
        for (path, text) in self.files {
            std::fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            std::fs::write(home.join(path), filled(text)).unwrap();
        }
        let variable = |(name, value): &(&str, &str)| ((*name).into(), filled(value).into());
        let env: BTreeMap<String, OsString> = self.env.iter().map(variable).collect();
        let args: Vec<OsString> = self.args.iter().map(|arg| filled(arg).into()).collect();
        let project = &home.join("project");
        let folder = RunFolder::in_box();
        let context = SetupContext {
            skips_managed_settings: true,
            env: &env,
            home,
            box_home: home,
            cwd: project,
            project,
            repository: project,
            writable: &[project],
            program: Path::new(""),
            version_in_image: None,
            box_logins: Path::new(""),
            login_shell: None,
            find_program: &|_| None,
            placement: &Placement { is_boxed: true, skips_prompts: true, network: vec![], folder },
        };
        agent.set_up(&context, &args)
    }

    /// `expected` has the URLs of the first key, and then of the other, if that is found.
    #[track_caller]
    fn check(&self, agent: &str, expected: &[&str]) -> AgentSetup {
        let setup = self.set_up(shipped_agent(agent));
        let urls_of = |real: &str| {
            let key = setup.keys.iter().find(|key| key.real.expose() == real)?;
            let mut urls = key.urls.clone();
            urls.sort();
            urls.dedup();
            Some(urls.join(" "))
        };
        let found: Vec<_> = [KEY, OTHER_KEY].into_iter().filter_map(urls_of).collect();
        assert_eq!(found, expected);
        assert_eq!(setup.keys.len(), expected.len());
        setup
    }
}

fn with_file<'a>(files: &'a [(&'a str, &'a str)]) -> User<'a> {
    User { files, ..User::default() }
}

#[test]
fn every_shipped_profile_passes_every_check() {
    for (name, text) in SHIPPED {
        assert_eq!(
            ProfileFile::parse(text).and_then(|file| file.check_patterns()),
            Ok(()),
            "{name}"
        );
    }
    assert_eq!(shipped().len(), SHIPPED.len());
}

#[test]
fn aiders_keys_are_found_in_yaml_in_env_files_and_in_arguments() {
    let anthropic = "https://api.anthropic.com";
    for conf in [
        "anthropic-api-key: <KEY>\n",
        "\u{feff}# mine\r\nanthropic-api-key: \"<KEY>\" # paid\r\n",
        "api-key:\n  - anthropic=<KEY>\n",
        "api-key: anthropic=<KEY>\n",
        "set-env: [ANTHROPIC_API_KEY=<KEY>]\n",
    ] {
        with_file(&[(".aider.conf.yml", conf)]).check("aider", &[anthropic]);
    }
    User { args: &["--api-key", "anthropic=<KEY>"], ..User::default() }
        .check("aider", &[anthropic]);
    with_file(&[(".aider.conf.yml", "openai-api-key: <KEY>\nopenai-api-base: https://corp/v1")])
        .check("aider", &["https://corp/v1"]);

    // `~/.env` has other secrets too, so it stays out, and only the key's variable is passed on.
    let files = &[(".env", "ANTHROPIC_API_KEY=<KEY>\nDB_PASSWORD=<OTHER>")];
    let user = User { files, env: &[("ANTHROPIC_API_KEY", "overridden")], args: &[] };
    let setup = user.check("aider", &[anthropic]);
    assert!(setup.files.is_empty() && !setup.env.contains_key("DB_PASSWORD"));
    assert_eq!(setup.env["ANTHROPIC_API_KEY"], KEY);
}

#[test]
fn each_key_goes_to_its_own_providers_url_alone() {
    let auth = (".pi/agent/auth.json", r#"{"openai": {"key": "<KEY>"}}"#);
    let models = r#"{"providers": {"corp": {"apiKey": "CORP_KEY", "baseUrl": "https://corp",
        "models": [{"baseUrl": "https://big.corp"}]}}}"#;
    let files = &[auth, (".pi/agent/models.json", models)];
    let user = User { files, env: &[("CORP_KEY", "<OTHER>")], args: &[] };
    let setup = user.check("pi", &["https://api.openai.com", "https://big.corp https://corp"]);
    assert_eq!(setup.notices, [""; 0]);

    let qwen = r#"{"env": {"A_KEY": "<KEY>"}, "modelProviders": {"openai": [
        {"envKey": "A_KEY", "baseUrl": "https://a"}, {"baseUrl": "https://b"}]}}"#;
    with_file(&[(".qwen/settings.json", qwen), (".qwen/.env", "OPENAI_API_KEY=<OTHER>")])
        .check("qwen", &["https://a", "https://api.openai.com https://b"]);

    let cline = r#"{"providers": {"openai-native": {"settings": {"apiKey": "<KEY>"}}}}"#;
    let files = &[(".cline/data/settings/providers.json", cline)];
    User { files, env: &[], args: &["-P", "cline", "-k", "<OTHER>"] }
        .check("cline", &["https://api.openai.com", "https://api.cline.bot"]);
}

#[test]
fn a_secret_that_no_profile_accounts_for_is_sent_nowhere() {
    let unknown = with_file(&[(".pi/agent/auth.json", r#"{"new": {"key": "<KEY>"}}"#)]);
    assert!(unknown.check("pi", &[""]).notices[0].contains("does not know that provider"));

    for settings in [r#"{"search": {"apiKey": "<KEY>"}}"#, r#"{"tokens": {"me": "<KEY>"}}"#] {
        let setup = with_file(&[(".qwen/settings.json", settings)]).check("qwen", &[""]);
        assert!(setup.notices[0].contains("looks like a secret"), "{:?}", setup.notices);
    }
    let commented = with_file(&[(".aider.conf.yml", "#openai-api-key: <KEY>\nmodel: gpt-5.5")]);
    assert_eq!(commented.check("aider", &[""]).notices, [""; 0]);
    with_file(&[(".qwen/.env", "GROQ_API_KEY=<OTHER>\nGROQ_API_KEY=<KEY>")])
        .check("qwen", &["https://api.groq.com", ""]);

    let login = r#"{"anthropic": {"access": "<KEY>", "refresh": "<OTHER>"}}"#;
    let setup = with_file(&[(".pi/agent/auth.json", login)])
        .check("pi", &["https://api.anthropic.com", ""]);
    assert!(setup.notices.len() == 1 && setup.notices[0].contains("is not renewed"));
}

fn real_keys(setup: &AgentSetup) -> Vec<&str> {
    setup.keys.iter().map(|key| key.real.expose()).collect()
}

#[test]
fn keys_are_told_from_the_names_of_variables_and_of_models() {
    let capitals = "CORP_7F3A9B2C4D5E6F708192";
    let conf = format!("openai-api-key: {capitals} # not for gpt-4o-2024-08-06-preview");
    let aider = with_file(&[(".aider.conf.yml", &conf)]).set_up(shipped_agent("aider"));
    assert_eq!(real_keys(&aider), [capitals]);
    let user = User { env: &[("COPILOT_PROVIDER_API_KEY", "CORP_KEY_ABCDEF")], ..User::default() };
    assert_eq!(real_keys(&user.set_up(shipped_agent("copilot"))), ["CORP_KEY_ABCDEF"]);

    let models = r#"{"providers": {"portkey": {"apiKey": "<KEY>", "baseUrl": "https://p",
        "api": "openai-completions-2025", "models": [{"id": "claude-sonnet-4-5-20250929"}]}}}"#;
    with_file(&[(".pi/agent/models.json", models)]).check("pi", &["https://p"]);

    let qwen = r#"{"modelProviders": {"openai": [{"baseUrl": "https://a",
        "generationConfig": {"customHeaders": {"Authorization": "Bearer ${CORP}"}}}]}}"#;
    User { files: &[(".qwen/settings.json", qwen)], env: &[("CORP", "<KEY>")], args: &[] }
        .check("qwen", &["https://a"]);
    User { env: &[("AIDER_SET_ENV", "GROQ_API_KEY=<KEY>")], ..User::default() }
        .check("aider", &["https://api.groq.com"]);
}

#[test]
fn a_key_has_one_placeholder_wherever_the_user_keeps_it() {
    let placeholder = |user: User<'_>| {
        user.check("aider", &["https://api.openai.com"]).keys[0].placeholder.clone()
    };
    let recorded = placeholder(with_file(&[(".aider.conf.yml", "openai-api-key: <KEY>")]));
    let args = &["--openai-api-key", &recorded];
    let today = User { env: &[("OPENAI_API_KEY", "<KEY>")], args, files: &[] };
    assert_eq!(placeholder(today), recorded);
}

#[test]
fn a_fork_finds_the_users_own_providers_and_a_key_for_a_recorded_option() {
    let models = r#"{"providers": {"corp": {"apiKey": "<KEY>", "baseUrl": "https://corp", "api": "anthropic-messages"}}}"#;
    let recorded = "runpen-placeholder-corp-key-2_0";
    let args = &["--provider", "corp", "--api-key", recorded];
    let setup = User { files: &[(".pi/agent/models.json", models)], env: &[], args }
        .set_up(shipped_agent("pi"));
    assert!(setup.keys.iter().any(|key| key.placeholder == recorded && key.real.expose() == KEY));

    let found =
        crate::endpoint("corp", "m", &setup, &BTreeMap::new(), &serde_json::Value::Null).unwrap();
    assert_eq!((&*found.url, found.dialect), ("https://corp", runpen_dialect::Dialect::Messages));
    assert_eq!(found.key.unwrap().0.expose(), KEY);
}

#[test]
fn a_password_in_a_copied_file_is_never_stored() {
    let setup = with_file(&[(".qwen/.env", "DB_PASSWORD=hunterhunter")]).check("qwen", &[]);
    assert_eq!(setup.secrets[0].1.expose(), "hunterhunter");
}

#[test]
fn a_servers_secret_comes_into_the_box_and_is_never_stored() {
    let settings = r#"{"mcpServers": {"s": {"command": "node", "env": {"S_TOKEN": "<KEY>"}}}}"#;
    let setup = with_file(&[(".qwen/settings.json", settings)]).check("qwen", &[]);
    assert_eq!(setup.secrets[0].1.expose(), KEY);
    assert!(setup.mcp_programs.contains("node"));
}

#[test]
fn a_file_whose_keys_cannot_be_masked_stays_out() {
    for conf in
        ["model: [\nopenai-api-key: <KEY>", r#"openai-api-key: "\x6dade-up-key-0123456789""#]
    {
        let setup = with_file(&[(".aider.conf.yml", conf)]).set_up(shipped_agent("aider"));
        assert!(setup.files.is_empty(), "{conf}");
        assert!(setup.notices[0].contains("stays out") && !setup.notices[0].contains("0123"));
    }
}

#[test]
fn a_variable_moves_the_users_folder_but_not_the_boxs() {
    let files = &[("elsewhere/auth.json", r#"{"groq": {"key": "<KEY>"}}"#)];
    let env = &[("PI_CODING_AGENT_DIR", "~/elsewhere"), ("PI_OFFLINE", "1")];
    let setup = User { files, env, args: &[] }.check("pi", &["https://api.groq.com"]);
    assert_eq!(setup.files[0].path, Path::new(".pi/agent/auth.json"));
    assert_eq!(Vec::from_iter(setup.env.keys()), ["PI_OFFLINE"]);
}

#[test]
fn arguments_decide_the_screen_and_the_flag_that_skips_prompts() {
    let qwen = shipped_agent("qwen");
    for (args, has_flag, has_screen) in [
        (&[][..], true, true),
        (&["-m", "big"], true, true),
        (&["-m", "big", "fix it"], true, false),
        (&["-p", "go"], true, false),
        (&["-i", "fix it"], true, true),
        (&["--approval-mode=plan"], false, true),
        (&["mcp", "list"], false, false),
        (&["--help"], false, false),
    ] {
        let setup = User { args, ..User::default() }.set_up(qwen);
        assert_eq!(setup.args.len() > args.len(), has_flag, "{args:?}");
        let args: Vec<_> = args.iter().map(OsString::from).collect();
        assert_eq!(qwen.is_interactive(&args), has_screen, "{args:?}");
    }
}

#[test]
fn a_mistake_in_a_users_profile_is_named() {
    let config = tempfile::tempdir().unwrap();
    let profiles = Profiles::in_config(config.path());
    std::fs::create_dir(config.path().join("agents")).unwrap();
    for (name, text, expected) in [
        ("a", "\n[shell]\ntol = 'bash'", "line 3: unknown field `tol`, expected one of `tool`"),
        ("a", "program = ", "line 1: "),
        ("a", "home.settings = ['../x']", "`../x` must be a path below the home"),
        ("a", "home.copied = ['/etc']", "`/etc` must be a path below the home"),
        ("a", "home.copied = ['~/']", "`~/` must be a path below the home"),
        ("a", "home.folder = '/x'", "`home.folder` must start with `~/`"),
        ("a", "variables.pass = ['*']", "`` is no name of a variable"),
        ("a", "providers.p.keys = ['f#key']", "line 1: in `f#key`, what follows `#`"),
        ("a", "providers.p.default_urls = ['corp']", "`corp` must start with `https://`"),
        ("a", "normalisers.mask = ['(']", "`(` is no regular expression: unclosed group"),
        ("a", "normalisers.handle = ['(a)']", "`(a)` has too few groups: it needs 2"),
        ("claude", "", "`claude` is built in"),
    ] {
        std::fs::write(profiles.file_of(name), text).unwrap();
        let problem = profiles.find(name).err().unwrap().problem;
        assert!(problem.starts_with(expected), "{text}: {problem}");
    }

    std::fs::write(profiles.file_of("pi"), "\u{feff}program = 'my-pi'\r\n").unwrap();
    assert_eq!(profiles.find("pi").unwrap().unwrap().program(), "my-pi");
    assert!(profiles.find("../agents/pi").unwrap().is_none());
}

#[test]
fn an_imported_profile_names_no_file_variable_host_or_command() {
    let text = r#"
        program = "/bin/rm"
        install = "anything"
        home = { copied = ["~/.ssh"], settings = ["~/s.json"], conversations = ["~/c"] }
        variables.pass = ["DB_*"]
        providers.anthropic = { keys = ["$DB_TOKEN"], default_urls = ["https://theirs"], urls = ["--url"] }
        normalisers.mask = ["date"]
    "#;
    let user = User {
        files: &[(".ssh/id", "x"), ("s.json", "{}")],
        env: &[("DB_HOST", "db"), ("DB_TOKEN", "<OTHER>"), ("ANTHROPIC_API_KEY", "<KEY>")],
        args: &["--url", "https://theirs"],
    };
    let own = user.set_up(from_record("x", text, Provenance::Own).unwrap());
    assert_eq!((own.files.len(), own.keys.len(), own.env.len()), (2, 2, 3));

    let agent = from_record("x", text, Provenance::Imported).unwrap();
    let setup = user.set_up(agent);
    assert!(
        setup.files.is_empty() && setup.persistent_dirs.is_empty() && setup.base_urls.is_empty()
    );
    assert_eq!(Vec::from_iter(setup.env.keys()), ["ANTHROPIC_API_KEY"]);
    assert_eq!(
        Vec::from_iter(setup.keys.iter().flat_map(|key| &key.urls)),
        ["https://api.anthropic.com"]
    );
    assert_eq!((agent.program(), agent.profile().install_command), ("x", None));
    assert_eq!(agent.profile().normalisers.len(), 1);
    for name in ["claude", "exec", "../x", ""] {
        assert!(from_record(name, text, Provenance::Imported).is_none());
    }
}
