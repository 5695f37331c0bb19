//! runpen's two plugins for OpenCode. One asks runpen's hook about a command's directory, and the
//! other keeps loopback traffic going through the proxy.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::version::Version;
use super::{config_override, paths};
use crate::{AgentSetup, SetupContext, WriteBack};

/// The part of the workdir plugin that both versions share. A hook that cannot run blocks nothing.
const ASK_HOOK: &str = r#"import { spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
const ask = (tool, input, cwd, session) => {
  const given = input?.workdir
  if (!["bash", "shell"].includes(tool) || typeof given !== "string") return
  if (given.startsWith("/") && existsSync(given + "/.")) return
  const env = { ...process.env, ...session }
  const { status, stderr } = spawnSync(HOOK, { env, input: JSON.stringify({ cwd, tool_input: input }) })
  if (status === 2) throw new Error(String(stderr).trim())
}
"#;
const V1_EXPORT: &str = r#"export const Runpen = async ({ directory }) => ({
  "tool.execute.before": async (call, { args }) => ask(call.tool, args, directory),
})
"#;
const V2_EXPORT: &str = r#"export default {
  id: "runpen-workdir",
  async setup(context) {
    await context.tool.hook("execute.before", (call) =>
      ask(call.tool, call.input, context.location?.directory, { OPENCODE_SESSION_ID: call.sessionID }))
  },
}
"#;

/// How a config names a plugin.
pub(super) struct PluginEntry {
    /// The config's field that lists plugins.
    pub list: &'static [&'static str; 1],
    pub path: String,
}

/// Puts the workdir plugin in the run's folder.
pub(super) fn add_workdir_plugin(
    context: &SetupContext<'_>,
    version: Version,
    setup: &mut AgentSetup,
) -> PluginEntry {
    let folder = context.run_file("workdir").to_string_lossy().into_owned();
    let (export, entry) = match version {
        Version::V1 => (V1_EXPORT, PluginEntry { list: &["plugin"], path: folder + "/index.js" }),
        Version::V2 => (V2_EXPORT, PluginEntry { list: &["plugins"], path: folder }),
    };
    let hook = json!(context.placement.folder.workdir_hook().to_string_lossy()).to_string();
    setup.run_files.push(("workdir/index.js".into(), ASK_HOOK.replace("HOOK", &hook) + export));
    entry
}

/// Has OpenCode load the workdir plugin in this run, unless that would delay its start.
pub(super) fn check_directories(
    context: &SetupContext<'_>,
    version: Version,
    setup: &mut AgentSetup,
) {
    if version == Version::V2 || skip_package_install(context, setup) {
        let PluginEntry { list: [list], path } = add_workdir_plugin(context, version, setup);
        config_override::push(context, setup, list, &path);
    }
}

/// With any plugin, version 1 waits until npm has put a package in each of its config folders,
/// which takes over a minute with no network. The workdir plugin needs no package, so this marks the
/// box's own folders as done. Gives false, and does nothing, if the user would still have to wait.
fn skip_package_install(context: &SetupContext<'_>, setup: &mut AgentSetup) -> bool {
    let lacks_package = |folder: &Path| !folder.join("node_modules").exists();
    let needs_package = |folder: &Path| {
        ["plugin", "plugins", "tool", "tools", "package.json"]
            .iter()
            .any(|name| folder.join(name).exists())
    };

    let in_project = context.project_folders().into_iter().map(|folder| folder.join(".opencode"));
    let named = context.variable("OPENCODE_CONFIG_DIR").map(PathBuf::from);
    if in_project.chain(named).any(|folder| folder.exists() && lacks_package(&folder)) {
        return false;
    }

    // The global folder counts even if it does not exist yet.
    let [global_folder, dot_folder] = paths::user_folders(context);
    let mut to_mark = vec![global_folder];
    if dot_folder.on_host.exists() {
        to_mark.push(dot_folder);
    }
    to_mark.retain(|folder| lacks_package(&folder.on_host));
    if to_mark.iter().any(|folder| !context.placement.is_boxed || needs_package(&folder.on_host)) {
        return false;
    }
    let lock = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
    for folder in to_mark {
        let lock_file = folder.join("package-lock.json");
        setup.add_json(
            &lock_file.in_box.to_string_lossy(),
            &lock,
            &lock_file.on_host,
            WriteBack::DISCARD,
        );
        let marker = folder.in_box.join("node_modules/.keep");
        setup.add_text(&marker.to_string_lossy(), String::new(), Path::new(""), WriteBack::DISCARD);
    }
    true
}

/// Version 2 adds loopback to `NO_PROXY` as it starts, which with no box would take a local model
/// past the recorder. A plugin puts the run's own list back, whatever config names that model.
pub(super) fn keep_loopback_proxied(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    let Some((_, no_proxy)) =
        context.placement.network.iter().find(|(name, _)| *name == "NO_PROXY")
    else {
        return;
    };
    if !config_override::push(
        context,
        setup,
        "plugins",
        &context.run_file("plugin").to_string_lossy(),
    ) {
        setup.warnings.push(format!(
            "with no box, a model on loopback is not recorded while both `OPENCODE_CONFIG` and the overlay are taken; unset it or `{}`",
            config_override::VARIABLE
        ));
        return;
    }
    let restore = format!("process.env.NO_PROXY = process.env.no_proxy = {}", json!(no_proxy));
    let plugin = format!("export default {{ id: \"runpen\", async setup() {{ {restore} }} }}\n");
    setup.run_files.push(("plugin/index.js".into(), plugin));
}
