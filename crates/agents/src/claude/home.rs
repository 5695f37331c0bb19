//! What Claude Code keeps in the user's home, sorted into the four kinds.

use std::path::{Path, PathBuf};

use runpen_secrets::{Secret, placeholder};
use serde_json::{Value, json};

use crate::providers::ANTHROPIC;
use crate::{Host, KeyCommand, Lasting, LoginSpec, Needed, Returns, Setup, Shared};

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
const KEPT_OUT: [&str; 8] = [
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_SECURESTORAGE_CONFIG_DIR",
    "CLAUDE_CODE_TMPDIR",
    "CLAUDE_CODE_SHELL",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_MESSAGING_SOCKET",
];
const NETWORK_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"];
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

pub fn gather(host: &Host<'_>, resumes: bool) -> Setup {
    let mut setup = Setup::default();
    let folder = host.folder("CLAUDE_CONFIG_DIR", ".claude");
    let settings_file = folder.join("settings.json");
    let mut settings = setup.read_settings(&settings_file).unwrap_or_else(|| json!({}));
    let state_file = host.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json");
    let mut state = setup.read_settings(&state_file).unwrap_or_else(|| json!({}));

    // As in Claude Code, the settings' variables beat the environment's.
    let mut env = host.env.clone();
    let from_settings =
        [&state, &settings].into_iter().filter_map(|file| file["env"].as_object()).flatten();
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
    if let Some(shim) =
        host.shim(&[host.text("CLAUDE_CODE_SHELL"), host.text("SHELL")], &["zsh", "bash"])
    {
        setup.overrides.insert("CLAUDE_CODE_SHELL".into(), shim.into());
    }

    [&mut state, &mut settings].into_iter().for_each(|file| take_variables(file, &mut setup));
    if let Some(command) = settings["apiKeyHelper"].as_str().map(str::to_owned) {
        let placeholder = placeholder("api-key-helper", &Secret::new("sk-ant-api03-"));
        settings["apiKeyHelper"] = format!("echo {placeholder}").into();
        setup.key_commands.push(KeyCommand {
            placeholder,
            command,
            urls: ANTHROPIC.urls_for(host),
        });
    }
    setup.note_secrets(&settings);
    // Also here, since a `--settings` of the user's replaces runpen's.
    settings["skipDangerousModePermissionPrompt"] = json!(true);
    settings["sandbox"] = json!({"enabled": false});
    setup.add_json(
        ".claude/settings.json",
        &settings,
        &settings_file,
        Returns::Keys(RETURNED_SETTINGS),
    );

    setup.copy(host, &folder.join("CLAUDE.md"), ".claude/CLAUDE.md", &Returns::Whole);
    for name in
        ["rules", "agents", "commands", "skills", "output-styles", "hooks", "keybindings.json"]
    {
        setup.copy(host, &folder.join(name), Path::new(".claude").join(name), &Returns::Never);
    }
    imports(host, &folder, &mut setup);
    setup.lend(host, &folder.join("plugins"), ".claude/plugins");

    let has_login = login(host, &folder, &mut setup);
    add_state(host, state, &state_file, has_login, &mut setup);
    conversations(host, &folder, resumes, &mut setup);
    setup
}

/// Takes out of a file's `env` what the host must have, and what the box gets in another way.
fn take_variables(file: &mut Value, setup: &mut Setup) {
    let Some(variables) = file.get_mut("env").and_then(Value::as_object_mut) else { return };
    variables.retain(|name, value| {
        let text = value.as_str().unwrap_or_default();
        if NETWORK_VARIABLES.contains(&name.to_ascii_uppercase().as_str()) {
            setup.network_env.insert(name.clone(), text.into());
            return false;
        }
        let is_key =
            ANTHROPIC.key_variables.contains(&name.as_str()) || text.starts_with("sk-ant-");
        !is_key && !KEPT_OUT.contains(&name.as_str())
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
        entry: "claudeAiOauth".into(),
        access: "accessToken",
        refresh: "refreshToken",
        expires: "expiresAt",
        placeholders: LoginSpec::placeholders_for("claude", ["sk-ant-oat01-", "sk-ant-ort01-"]),
        urls,
        token_urls: &[
            "https://platform.claude.com/v1/oauth/token",
            "https://console.anthropic.com/v1/oauth/token",
        ],
        refresh_locks: vec![folder.join(".oauth_refresh.lock"), beside.into()],
        write_locks: vec![folder.join(".storage-write.lock")],
        new_entry: |grant| json!({"scopes": grant["scope"].as_str().unwrap_or_default().split(' ').collect::<Vec<_>>()}),
    };
    // The file's other entries are logins to other services, and stay out.
    let entry = setup.read_settings(&spec.file).and_then(|file| spec.for_box(&file));
    if let Some(entry) = &entry {
        setup.add_json(
            ".claude/.credentials.json",
            &json!({&spec.entry: entry}),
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
        setup.lasting.push(Lasting {
            path: Path::new(".claude").join(name),
            shared: None,
            needed: Needed::Nothing,
        });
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
