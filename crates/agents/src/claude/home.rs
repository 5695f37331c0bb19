//! What Claude Code keeps in the user's home, sorted into the four kinds.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_secrets::{Secret, placeholder};
use serde_json::{Value, json};

use super::servers;
use crate::files::{self, entries};
use crate::providers::ANTHROPIC;
use crate::{Host, KeyCommand, Lasting, LoginSpec, Needed, Returns, Setup, Shared, has_flag};

const PASSED_PREFIXES: [&str; 8] = [
    "ANTHROPIC_",
    "CLAUDE_",
    "DISABLE_",
    "ENABLE_TOOL_SEARCH",
    "BASH_DEFAULT_",
    "BASH_MAX_",
    "MAX_",
    "MCP_",
];
/// These name host paths, or a session that runpen itself was started from.
const KEPT_OUT: [&str; 9] = [
    "CLAUDE_PID",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_SECURESTORAGE_CONFIG_DIR",
    "CLAUDE_CODE_TMPDIR",
    "CLAUDE_CODE_SHELL",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_MESSAGING_SOCKET",
];
/// Preferences that run no code and grant nothing.
const RETURNED_SETTINGS: &[&str] = &[
    "model",
    "effortLevel",
    "alwaysThinkingEnabled",
    "theme",
    "editorMode",
    "language",
    "outputStyle",
    "verbose",
];
/// It shortens a longer folder name, and adds a hash.
const MAX_SLUG_LEN: usize = 200;

/// `given` is what the user's own `--settings` says. It is left as the box should get it.
pub fn gather(host: &Host<'_>, args: &[OsString], given: &mut Value) -> Setup {
    let mut setup = Setup::default();
    let folder = host.folder("CLAUDE_CONFIG_DIR", ".claude");
    let settings_file = folder.join("settings.json");
    let mut settings = setup.read_settings(host, &settings_file).unwrap_or_else(|| json!({}));
    let state_file = host.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json");
    let mut state = setup.read_settings(host, &state_file).unwrap_or_else(|| json!({}));

    // As in Claude Code, the settings' variables beat the environment's.
    let mut env = host.env.clone();
    let from_settings =
        [&state, &settings, &*given].into_iter().flat_map(|file| entries(&file["env"]));
    env.extend(
        from_settings.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))),
    );
    let host = &Host { env: &env, ..*host };
    setup.pass_variables(host, &PASSED_PREFIXES, &KEPT_OUT);
    ANTHROPIC.pass_on(host, &mut setup);
    for line in host.text("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default().lines() {
        if let Some((header, value)) = line.split_once(':') {
            setup.add_header_key(header.trim(), value, ANTHROPIC.urls_for(host));
        }
    }
    let shim = super::choose_shell(host, host.text("CLAUDE_CODE_SHELL"), &mut setup);
    setup.overrides.extend(shim.map(|shim| ("CLAUDE_CODE_SHELL".into(), shim.into())));

    [&mut state, &mut settings, given]
        .into_iter()
        .for_each(|file| take_variables(host, file, &mut setup));
    let with_helper = if given["apiKeyHelper"].is_string() { &mut *given } else { &mut settings };
    if let Some(command) =
        with_helper["apiKeyHelper"].as_str().filter(|_| host.place.is_boxed).map(str::to_owned)
    {
        let placeholder = placeholder("api-key-helper", &Secret::new("sk-ant-api03-"));
        with_helper["apiKeyHelper"] = format!("echo {placeholder}").into();
        setup.key_commands.push(KeyCommand {
            placeholder,
            command,
            urls: ANTHROPIC.urls_for(host),
        });
    }
    setup.note_secrets(&settings);
    setup.note_secrets(given);
    setup.add_json(
        ".claude/settings.json",
        &settings,
        &settings_file,
        Returns::Keys(RETURNED_SETTINGS, &[]),
    );

    setup.copy(host, &folder.join("CLAUDE.md"), ".claude/CLAUDE.md", &Returns::Whole);
    let parts =
        ["rules", "agents", "commands", "skills", "output-styles", "hooks", "keybindings.json"];
    setup.copy_parts(host, &folder, ".claude", &parts);
    imports(host, &folder, &mut setup);
    setup.lend(host, &folder.join("plugins"), ".claude/plugins");

    for file in [&settings, &*given] {
        setup.bring_commands(host, "a hook of yours", &file["hooks"]);
        setup.bring_commands(host, "your status line", &file["statusLine"]);
        setup.bring_commands(host, "your file suggester", &file["fileSuggestion"]);
    }
    let of_project = ["settings.json", "settings.local.json"]
        .map(|name| files::read(host, &host.cwd.join(".claude").join(name)).unwrap_or_default());
    let urls = of_project.iter().filter_map(|file| file["env"]["ANTHROPIC_BASE_URL"].as_str());
    setup.project_urls.extend(urls.map(str::to_owned));
    let mut all_settings = of_project.iter().chain([&settings, &*given]);
    let has_plugins = has_flag(args, &["--plugin-dir"])
        || all_settings
            .any(|file| entries(&file["enabledPlugins"]).any(|(_, is_on)| is_on != false));
    servers::gather(host, args, &state, has_plugins, &mut setup);

    let has_login = login(host, &folder, &mut setup);
    add_state(host, state, &state_file, has_login, &mut setup);
    conversations(
        host,
        &folder,
        has_flag(args, &["-c", "--continue", "-r", "--resume"]),
        &mut setup,
    );
    setup
}

/// Takes out of a file's `env` what the host must have, and what the box gets in another way.
fn take_variables(host: &Host<'_>, file: &mut Value, setup: &mut Setup) {
    let Some(variables) = file.get_mut("env").and_then(Value::as_object_mut) else { return };
    variables.retain(|name, value| {
        let text = value.as_str().unwrap_or_default();
        if setup.take_network_variable(name, text) {
            return false;
        }
        let is_key =
            ANTHROPIC.key_variables.contains(&name.as_str()) || text.starts_with("sk-ant-");
        !host.place.is_boxed || !is_key && !KEPT_OUT.contains(&name.as_str())
    });
    setup.note_secrets(&file["env"]);
}

/// Instructions kept beside `CLAUDE.md`, which it takes in with `@NAME.md`.
fn imports(host: &Host<'_>, folder: &Path, setup: &mut Setup) {
    let text = std::fs::read_to_string(folder.join("CLAUDE.md")).unwrap_or_default();
    for name in text.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
        let name = name.trim_start_matches("~/.claude/").trim_start_matches("./");
        // The box can edit `CLAUDE.md`, so this must not reach logins or other projects' memory.
        if name.ends_with(".md")
            && !name.starts_with(['/', '~'])
            && !name.contains("..")
            && !name.starts_with("projects")
        {
            setup.copy(host, &folder.join(name), Path::new(".claude").join(name), &Returns::Whole);
        }
    }
}

fn login(host: &Host<'_>, folder: &Path, setup: &mut Setup) -> bool {
    let folder = host
        .text("CLAUDE_SECURESTORAGE_CONFIG_DIR")
        .map_or_else(|| folder.to_owned(), PathBuf::from);
    let mut beside = folder.canonicalize().unwrap_or_else(|_| folder.clone()).into_os_string();
    beside.push(".lock");
    let mut urls = ANTHROPIC.urls_for(host);
    urls.extend(
        ["api.anthropic.com", "mcp-proxy.anthropic.com"].map(|name| format!("https://{name}")),
    );
    let spec = LoginSpec {
        file: folder.join(".credentials.json"),
        row: None,
        entry: Some("claudeAiOauth"),
        access: "accessToken",
        refresh: "refreshToken",
        expires: Some("expiresAt"),
        placeholders: LoginSpec::placeholders_for("claude", ["sk-ant-oat01-", "sk-ant-ort01-"]),
        urls,
        token_urls: &[
            "https://platform.claude.com/v1/oauth/token",
            "https://console.anthropic.com/v1/oauth/token",
        ],
        refresh_locks: vec![folder.join(".oauth_refresh.lock"), beside.into()],
        write_locks: vec![folder.join(".storage-write.lock")],
        complete: |entry, grant| {
            if entry["scopes"].is_null() {
                entry["scopes"] = grant["scope"].as_str().unwrap_or_default().split(' ').collect();
            }
        },
    };
    // The file's other entries are logins to other services, and stay out.
    let entry = setup.read_settings(host, &spec.file).and_then(|file| spec.for_box(&file));
    if let Some(entry) = &entry {
        setup.add_json(
            ".claude/.credentials.json",
            &json!({"claudeAiOauth": entry}),
            &spec.file,
            Returns::Scratch(Vec::new()),
        );
    }
    setup.logins.push(spec);
    entry.is_some()
}

/// `.claude.json`, less other projects, and with the answers to the first-run screens.
fn add_state(host: &Host<'_>, mut state: Value, file: &Path, has_login: bool, setup: &mut Setup) {
    let mut held = vec!["/mcpServers".to_owned(), "/primaryApiKey".to_owned()];
    let mut projects = json!({});
    for folder in [host.cwd, host.project, host.repository].map(Path::to_string_lossy) {
        let known = &state["projects"][&*folder];
        projects[&*folder] = if known.is_object() { known.clone() } else { json!({}) };
        projects[&*folder]["hasTrustDialogAccepted"] = json!(true);
        held.push(format!("/projects/{}/mcpServers", folder.replace('~', "~0").replace('/', "~1")));
    }
    state["projects"] = projects;
    state["githubRepoPaths"] = json!({});
    state["hasCompletedOnboarding"] = json!(true);
    if let Some(key) = state["primaryApiKey"].as_str() {
        state["primaryApiKey"] =
            setup.add_key("claude-console-key", key, ANTHROPIC.urls_for(host)).into();
    }

    // It asks before it uses a key from the environment, and remembers the answer by the key's
    // end. Where there is a login too the answer decides who is billed, so none is made up.
    let end = |key: &str| key.get(key.len().saturating_sub(20)..).unwrap_or_default().to_owned();
    let mut answers = json!({"approved": [], "rejected": []});
    if let Some((key, placeholder)) =
        host.text("ANTHROPIC_API_KEY").zip(setup.env.get("ANTHROPIC_API_KEY"))
    {
        let given = ["approved", "rejected"].into_iter().find(|answer| {
            state["customApiKeyResponses"][answer]
                .as_array()
                .is_some_and(|ends| ends.contains(&end(key.trim()).into()))
        });
        if let Some(answer) = given.or((!has_login).then_some("approved")) {
            answers[answer] = json!([end(&placeholder.to_string_lossy())]);
        }
    }
    state["customApiKeyResponses"] = answers;
    for pointer in &held {
        state.pointer(pointer).into_iter().for_each(|servers| setup.note_secrets(servers));
    }
    setup.add_json(".claude.json", &state, file, Returns::Scratch(held));
}

fn conversations(host: &Host<'_>, folder: &Path, resumes: bool, setup: &mut Setup) {
    // Conversations go by the working directory, and memory by the repository.
    let mut entries = [host.cwd, host.project, host.repository].map(slug).to_vec();
    entries.dedup();
    setup.lasting.push(Lasting {
        path: ".claude/projects".into(),
        shared: Some(Shared { folder: folder.join("projects"), entries }),
        needed: if resumes { Needed::All } else { Needed::Subfolder("memory") },
    });
    for name in ["file-history", "plans", "tasks"] {
        setup.keep(Path::new(".claude").join(name), Needed::Nothing);
    }
}

/// Its name for a folder: a dash for each UTF-16 unit that is no ASCII letter or digit.
fn slug(folder: &Path) -> String {
    let as_ascii = |unit: u16| {
        u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
    };
    let slug: String = folder.to_string_lossy().encode_utf16().map(as_ascii).collect();
    if slug.len() > MAX_SLUG_LEN { format!("{}*", &slug[..MAX_SLUG_LEN]) } else { slug }
}
