//! Brings the user's files and variables into the box, as a profile says.

use std::ffi::OsString;
use std::path::Path;

use runpen_secrets::{Secret, holds_secret};
use serde_json::Value;

use super::formats::Format;
use super::keys::{self, SERVERS};
use super::schema::ProfileFile;
use super::source::children;
use super::values::{Document, UserValues, origin_of};
use crate::arguments::has_flag;
use crate::{AgentSetup, McpServer, ReplayNeeds, SetupContext, WriteBack};

/// Gathers what the box needs of the user's. `settings_write_back` is for the profile's `settings`.
pub(super) fn gather(
    profile: &ProfileFile,
    settings_write_back: &WriteBack,
    context: &SetupContext<'_>,
    args: &[OsString],
) -> AgentSetup {
    let mut setup = AgentSetup::default();
    let values = UserValues::read(profile, context, args, &mut setup);
    let with_files = &SetupContext { env: &values.env, ..*context };
    pass_variables(profile, with_files, &mut setup);
    keys::gather(profile, &values, &mut setup);

    let home = &profile.home;
    for (paths, write_back) in
        [(&home.instructions, WriteBack::Whole), (&home.copied, WriteBack::Never)]
    {
        for path in paths.iter().map(|path| home.path_of(path)) {
            setup.copy(context, &origin_of(context, home, &path), &path, &write_back);
        }
    }
    for path in home.read_only.iter().map(|path| home.path_of(path)) {
        let origin = origin_of(context, home, &path);
        if !context.is_planted(&origin) {
            setup.mount_read_only(context, &origin, &path);
        }
    }
    for (paths, write_back) in
        [(&home.settings, settings_write_back), (&home.state, &WriteBack::DISCARD)]
    {
        for path in paths.iter().map(|path| home.path_of(path)) {
            // The file may also be in a copied folder, where it was not searched.
            setup.files.retain(|file| file.path != path);
            if let Some(document) = values.documents.get(&path) {
                add_document(with_files, &path, document, write_back, &mut setup);
            }
        }
    }

    let resume: Vec<_> = profile.arguments.resume.iter().map(String::as_str).collect();
    let needs = if has_flag(args, &resume) { ReplayNeeds::All } else { ReplayNeeds::Nothing };
    for path in &home.conversations {
        setup.persist(home.path_of(path), needs);
    }
    for path in &home.caches {
        setup.persist(home.path_of(path), ReplayNeeds::Nothing);
    }
    setup
}

fn pass_variables(profile: &ProfileFile, context: &SetupContext<'_>, setup: &mut AgentSetup) {
    // The box has each file at its usual place.
    let movers: Vec<_> = profile.home.moved_by.keys().map(String::as_str).collect();
    for name in &profile.variables.pass {
        match name.strip_suffix('*') {
            Some(prefix) => setup.pass_variables(context, &[prefix], &movers),
            None => setup.pass_variable(context, name),
        }
    }
    for (name, value) in &profile.variables.set {
        setup.overrides.insert(name.clone(), value.into());
    }
}

/// Copies a searched file into the box, and provides for the servers and hooks that it names.
fn add_document(
    context: &SetupContext<'_>,
    path: &Path,
    Document { origin, text, content }: &Document,
    write_back: &WriteBack,
    setup: &mut AgentSetup,
) {
    let name = path.to_string_lossy();
    let is_spelled_otherwise =
        |key: &Secret| holds_text(content, key.expose()) && !text.contains(key.expose());
    if Format::of(path) == Format::Json {
        setup.add_json(&name, content, origin, write_back.clone());
    } else if setup.keys.iter().any(|key| is_spelled_otherwise(&key.real)) {
        setup.add_notice(format!(
            "`{}` stays out of the box, since a key in it cannot be masked; write that key on one line, with no escapes",
            origin.display()
        ));
        return;
    } else {
        setup.add_text(&name, text.clone(), origin, write_back.clone());
    }
    setup.note_secrets(content);
    // Of the variables that the file refers to, only keys, hooks and servers bring in a secret one.
    let mut referenced = AgentSetup::default();
    referenced.pass_referenced_variables(context, content);
    referenced.env.retain(|name, value| !holds_secret(name, &value.to_string_lossy()));
    setup.env.extend(referenced.env);
    setup.provide_for_commands(context, "a hook of yours", &content["hooks"]);
    setup.provide_for_servers(context, &content[SERVERS]);
    for server in McpServer::read_table(&content[SERVERS]) {
        setup.shim_server_on_path(&server);
        setup.servers.push(server);
    }
}

/// Whether `text` is a whole value at any depth of `value`.
fn holds_text(value: &Value, text: &str) -> bool {
    value == text || children(value).iter().any(|(_, child)| holds_text(child, text))
}
