//! `runpen demo`: the whole path, in a scratch project, with a scripted model.

use std::path::Path;

use runpen_agents::{EXEC, NAMED};
use runpen_files::Dir;
use runpen_run::{Error, Machine, Plan};
use runpen_sandbox::find_program;
use runpen_scripted::{AGENT_ROLE, Action, Provider, Turn};
use runpen_store::Exit;

use super::{SUCCESS, replay, run};
use crate::args::Replay;
use crate::output::{self, BOLD};
use crate::report::story;
use crate::runs;

const PROMPT: &str = "The test fails. Please fix it.";
const BUG: &str = "  echo $((price + count))";
const FIX: &str = "  echo $((price * count))";
const TEST: &str = r#". ./cart.sh
got=$(total 4 3)
if [ "$got" = 12 ]; then echo "ok: 3 at 4 each is 12"; else echo "FAILED: 3 at 4 each is not $got"; exit 1; fi
"#;

pub fn demo(machine: &Machine) -> Result<Exit, Error> {
    let scratch = tempfile::Builder::new().prefix("runpen-demo-").tempdir()?;
    let top = scratch.path().canonicalize()?;
    let (dir, project) = (Dir::open(&top)?, top.join("shop"));
    dir.write(
        "shop/cart.sh",
        format!("total() {{\n  price=$1 count=$2\n{BUG}\n}}\n").as_bytes(),
        0o644,
    )?;
    dir.write("shop/test.sh", TEST.as_bytes(), 0o644)?;
    let provider = Provider::start(script(&project.join("cart.sh")))?;
    dir.write("ca.pem", provider.certificate_pem().as_bytes(), 0o644)?;

    let installed = NAMED
        .into_iter()
        .find_map(|agent| Some((agent, find_program(agent.name(), machine.search_path())?)));
    let who = match &installed {
        Some((agent, _)) => {
            format!("The agent is your real `{}`, without your settings or login.", agent.name())
        }
        None => "No agent is installed, so a small built-in one stands in.".into(),
    };
    output::print(&format!(
        "The model in this demo is scripted: it needs no key and no network.\n{who}\n"
    ))?;
    let (agent, program) =
        installed.unwrap_or((EXEC, Path::new(runpen_inbox::BOX_FOLDER).join(AGENT_ROLE)));
    let machine = sealed(machine, &top, &provider)?;
    let plan = Plan {
        agent,
        program,
        args: agent.headless_args(PROMPT).into_iter().map(Into::into).collect(),
        cwd: project.clone(),
        project,
        git: None,
        added: Vec::new(),
        variables: Vec::new(),
        allowed_hosts: Vec::new(),
        patterns: Default::default(),
        is_attached: false,
    };

    heading("1. Record: the agent fixes a bug, in a box")?;
    let recorded = run::run(&machine, &plan)?;
    drop(provider);
    if recorded.exit != SUCCESS {
        return Err(Error::new(format!("the agent ended with {}", recorded.exit))
            .hint(format!("runpen show {}", recorded.id)));
    }
    let timeline = runs::open(&machine, &recorded.id)?;
    heading(&format!("2. runpen show {}", recorded.id))?;
    output::print(&story::tell(&timeline, false)?)?;
    heading(&format!("3. runpen replay {}, now that the scripted model is gone", recorded.id))?;
    let exit = replay::replay(
        &machine,
        timeline,
        &Replay { run: recorded.id, strict: false, json: false },
    )?;
    output::print(
        "\nNow try it on your own work: `runpen claude` or `runpen opencode`, in a project.\n",
    )?;
    Ok(exit)
}

/// The built-in agent's `main`.
pub fn be_the_agent() -> Result<Exit, Error> {
    let prompt = std::env::args_os().nth(1).unwrap_or_default();
    output::print(&(runpen_scripted::run_agent(&prompt.to_string_lossy())? + "\n"))?;
    Ok(SUCCESS)
}

fn heading(text: &str) -> Result<(), Error> {
    output::print(&format!("\n{BOLD}== {text}{BOLD:#}\n"))
}

fn script(file: &Path) -> Vec<Turn> {
    let test = || Action::Shell("sh test.sh".into());
    let edit = Action::Edit { path: file.to_owned(), old: BUG.into(), new: FIX.into() };
    vec![
        Turn::say("I'll run the test first.").and(test()),
        Turn::say("The total is wrong. Let me read the code.").and(Action::Read(file.to_owned())),
        Turn::say("It adds where it should multiply.").and(edit),
        Turn::say("Once more.").and(test()),
        Turn::say("Fixed: `total` now multiplies the price by the count."),
    ]
}

/// The user's store and tools, but none of their keys or settings, and only the scripted provider.
fn sealed(machine: &Machine, top: &Path, provider: &Provider) -> Result<Machine, Error> {
    let mut machine = Machine { state: top.join("state"), ..machine.clone() };
    let is_kept = |name: &str| {
        ["PATH", "USER", "LANG", "TZ"].contains(&name)
            || runpen_sandbox::Toolchains::variables().any(|it| it == name)
    };
    machine.env.retain(|name, _| is_kept(name));
    let settings = top.join("settings");
    runpen_files::create_private_dir(&settings)?;
    machine.settings_home = settings;
    machine
        .env
        .extend(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name.into(), provider.url().into())));
    machine.env.insert("SSL_CERT_FILE".into(), top.join("ca.pem").into());
    machine.env.insert("ANTHROPIC_API_KEY".into(), "sk-ant-made-up-for-the-demo".into());
    Ok(machine)
}
