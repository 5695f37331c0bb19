//! The plugin by which OpenCode asks runpen's hook about a command's directory.

use serde_json::json;

use super::overlay;
use crate::{Host, Returns, Setup};

/// A hook that cannot run blocks nothing.
const ASK: &str = r#"import { spawnSync } from "node:child_process"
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
const FIRST: &str = r#"export const Runpen = async ({ directory }) => ({
  "tool.execute.before": async (call, { args }) => ask(call.tool, args, directory),
})
"#;
const SECOND: &str = r#"export default {
  id: "runpen-workdir",
  async setup(context) {
    await context.tool.hook("execute.before", (call) =>
      ask(call.tool, call.input, context.location?.directory, { OPENCODE_SESSION_ID: call.sessionID }))
  },
}
"#;

/// Puts it in the folder. Gives the config's key for plugins, and the item for that list.
pub fn add(
    host: &Host<'_>,
    setup: &mut Setup,
    is_second: bool,
) -> (&'static [&'static str], String) {
    let hook = json!(host.place.folder.workdir_hook().to_string_lossy()).to_string();
    setup.run_files.push((
        "workdir/index.js".into(),
        ASK.replace("HOOK", &hook) + if is_second { SECOND } else { FIRST },
    ));
    let folder = host.place.folder.0.join("workdir").to_string_lossy().into_owned();
    if is_second { (&["plugins"], folder) } else { (&["plugin"], folder + "/index.js") }
}

pub fn add_for_run(host: &Host<'_>, setup: &mut Setup, is_second: bool) {
    if is_second || starts_at_once(host, setup) {
        let (key, item) = add(host, setup, is_second);
        overlay::push(host, setup, key[0], &item);
    }
}

/// With any plugin, version 1 waits until npm has put a package in each of its config folders,
/// which takes over a minute with no network. This plugin needs none, so the box's own folders are
/// marked as done. False if the user would have to wait.
fn starts_at_once(host: &Host<'_>, setup: &mut Setup) -> bool {
    let own = [
        (host.folder("XDG_CONFIG_HOME", ".config").join("opencode"), ".config/opencode"),
        (host.home.join(".opencode"), ".opencode"),
    ];
    let lacks_package = |folder: &std::path::Path| !folder.join("node_modules").exists();
    let mut others = host
        .project_folders()
        .into_iter()
        .map(|it| it.join(".opencode"))
        .chain(host.text("OPENCODE_CONFIG_DIR").map(Into::into));
    let own: Vec<_> = own
        .into_iter()
        .filter(|(folder, path)| {
            lacks_package(folder) && (folder.exists() || path.starts_with(".config"))
        })
        .collect();
    let needs_package = |folder: &std::path::Path| {
        ["plugin", "plugins", "tool", "tools", "package.json"]
            .iter()
            .any(|it| folder.join(it).exists())
    };
    if others.any(|it| it.exists() && lacks_package(&it))
        || own.iter().any(|(it, _)| !host.place.is_boxed || needs_package(it))
    {
        return false;
    }
    for (folder, path) in own {
        let lock = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
        setup.add_json(
            &format!("{path}/package-lock.json"),
            &lock,
            &folder.join("package-lock.json"),
            Returns::Scratch(Vec::new()),
        );
        setup.add_text(
            &format!("{path}/node_modules/.keep"),
            String::new(),
            "".as_ref(),
            Returns::Scratch(Vec::new()),
        );
    }
    true
}
