//! A live run: box the agent, let it reach its provider, and record it.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use runpen_ca::Authority;
use runpen_files::OsText;
use runpen_sandbox::{Bubblewrap, Mount, Source, find_programs, git_identity};
use runpen_snapshot::{Reason, Scanner};
use runpen_store::{Event, Exit, Hash, Launch, Moment, Root, Store};

use crate::credentials::Credentials;
use crate::environment;
use crate::home::Home;
use crate::recorder::Recorder;
use crate::scratch::Scratch;
use crate::session::Session;
use crate::traffic::{Answers, Live, Traffic};
use crate::{Error, Machine, Notify, Plan, launch, layout, lock, quoted};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub struct Recorded {
    pub id: String,
    pub exit: Exit,
    /// What the user should be told besides the summary.
    pub notices: Vec<String>,
}

/// An error means that the agent never started, and then no run is left in the store.
pub fn record(machine: &Machine, plan: &Plan, notify: Notify<'_>) -> Result<Recorded, Error> {
    let mut env = machine.env.clone();
    env.extend(plan.variables.iter().cloned());
    let (mut launch, setup) = launch::resolve(machine, plan, &env);
    env.extend(setup.network_env.clone());
    environment::fill(&mut launch, &env, plan, &setup, &layout::user(machine));
    setup.notices.iter().for_each(|notice| notify(notice));
    let bubblewrap = Bubblewrap::find(machine.search_path(), &layout::writable_roots(&launch))?;
    let credentials = Credentials::gather(machine, &setup, &mut launch, notify)?;
    let upstream =
        credentials.upstream(environment::host_network(&env)?, &setup, &plan.allowed_hosts);
    let Credentials { keys, masker, logins, .. } = &credentials;

    let store = Store::open(&machine.store)?;
    let scratch = Scratch::new(&machine.state)
        .map_err(|error| Error::new(error).hint("set `XDG_STATE_HOME` to a folder of yours"))?;
    let (tools, mut home_files) = layout::tools(&launch);
    home_files.extend(identity(machine, &launch));
    let home =
        Home::prepare(&setup, keys, &launch, scratch.folder("home")?, &machine.state, home_files)?;
    home.share().iter().for_each(|notice| notify(notice));
    let roots = layout::writable_roots(&launch)
        .into_iter()
        .map(|root| Mount::new(root, Source::Writable(root.into())));
    let mounts = home.mounts(launch.home.path()).into_iter().chain(tools).chain(roots).collect();
    let authority = Authority::new("runpen run").map_err(Error::new)?;
    let box_plan = layout::full(machine, &launch, &scratch, &authority.certificate_pem(), mounts)?;

    let run = store.create_run().map_err(runpen_store::Error::from)?;
    let bytes_read = Arc::new(AtomicU64::new(0));
    let outputs = runpen_terminal::output_files();
    let scanners = launch.covered_roots().map(|root| {
        let mut scanner = scanner(plan, &launch, root, &outputs)
            .counting(bytes_read.clone())
            .filtering(credentials.checkpoint_filter());
        if let Some(cache) = store.read_cache(&cache_name(root)) {
            scanner.load_cache(&cache, run.objects());
        }
        scanner
    });
    let scanners = scanners.collect();
    let recorder = Recorder::new(run, masker.clone(), scanners);
    let save_caches = || {
        for (root, scanner) in launch.covered_roots().zip(lock(&recorder.scanners).iter()) {
            let _ = store.write_cache(&cache_name(root), scanner.cache());
        }
    };

    let outcome = (|| {
        with_progress(&bytes_read, notify, || begin(&recorder, &launch, &home))
            .map_err(|error| Error::new(format!("cannot take the first checkpoint: {error}")))?;
        credentials.warn_of_exposed_keys(notify);
        if bytes_read.load(Ordering::Relaxed) > 0 {
            save_caches();
        }
        let watched = Arc::downgrade(&recorder);
        home.take_turn(notify, move || {
            watched.upgrade().is_none_or(|it| it.has_seen_a_model_call())
        })?;
        let stdio = if plan.is_attached {
            runpen_terminal::inherit(&recorder.on_input())?
        } else {
            runpen_terminal::detached(Default::default(), std::fs::File::create("/dev/null")?)?
        };
        let traffic = Traffic::new(
            recorder.clone(),
            plan.agent,
            Answers::Live(Box::new(Live::new(upstream, logins.clone()))),
        );
        let (bubblewrap, launch, agent, recorder) =
            (&bubblewrap, &launch, plan.agent, recorder.clone());
        Session {
            bubblewrap,
            plan: box_plan,
            launch,
            agent,
            authority,
            recorder,
            traffic,
            stdio,
            patience: None,
        }
        .run()
    })();
    let exit = outcome.inspect_err(|_| drop(recorder.run.discard()))?;

    recorder.wind_up();
    if recorder.check(recorder.run.finish(exit)).is_some() {
        save_caches();
    }
    let id = recorder.run.id().to_owned();
    let mut notices: Vec<_> = recorder.failure().into_iter().collect();
    notices.extend(mend_worktrees(&recorder, &launch));
    notices.extend(home.share());
    notices.extend(home.settle(&machine.state.join("held").join(&id)));
    notices.extend(logins.iter().flat_map(|login| login.take_notices()));
    Ok(Recorded { id, exit, notices })
}

fn identity(machine: &Machine, launch: &Launch) -> Vec<(PathBuf, Vec<u8>)> {
    let writable = layout::writable_roots(launch);
    let mut gits = find_programs("git".as_ref(), machine.search_path())
        .filter_map(|git| git.canonicalize().ok());
    let Some(git) = gits.find(|git| !writable.iter().any(|root| git.starts_with(root))) else {
        return Vec::new();
    };
    let names = [
        "HOME",
        "XDG_CONFIG_HOME",
        "GIT_CONFIG_GLOBAL",
        "GIT_CONFIG_SYSTEM",
        "GIT_CONFIG_NOSYSTEM",
    ];
    let env: Vec<_> =
        names.into_iter().filter_map(|name| Some((name, machine.env.get(name)?.clone()))).collect();
    git_identity(&git, &machine.home, &env)
}

fn mend_worktrees(recorder: &Recorder, launch: &Launch) -> Vec<String> {
    match crate::worktrees::mend(launch, recorder.run.objects(), &recorder.trees()) {
        Ok(mended) => mended
            .iter()
            .map(|it| {
                format!(
                    "the run deleted git's record of your worktree `{it}`; it has been put back"
                )
            })
            .collect(),
        Err(error) => vec![format!("cannot check git's records of your other worktrees: {error}")],
    }
}

/// `outputs` are the files that the run's own output goes to.
fn scanner(plan: &Plan, launch: &Launch, root: &Root, outputs: &[PathBuf]) -> Scanner {
    let outputs = outputs.iter().filter_map(|file| file.strip_prefix(root.path.path()).ok());
    let outputs = outputs.map(|file| (file.to_owned(), Reason::RunOutput)).collect();
    let rules = layout::rules(launch, root, plan.git.as_ref().map(|git| &*git.common));
    Scanner::new(root.path.path(), rules.leaving_out(outputs))
}

fn cache_name(root: &Root) -> String {
    Hash::of(root.path.bytes()).short()
}

/// Records the start, and checkpoint 0.
fn begin(recorder: &Recorder, launch: &Launch, home: &Home<'_>) -> io::Result<()> {
    let mut stored = launch.clone();
    home.store(&mut stored, recorder.run.objects(), &recorder.masker)?;
    let texts = stored.args.iter_mut().chain(&mut stored.full_args).chain(stored.env.values_mut());
    for text in texts.chain(stored.command_env.values_mut().flatten()) {
        *text = OsText::from_bytes(recorder.masker.mask(text.bytes()));
    }
    let program = stored.program.path().file_name().unwrap_or_default();
    let title: Vec<_> =
        [program].into_iter().chain(stored.args.iter().map(|arg| &*arg.0)).map(quoted).collect();
    recorder.run.event(Event::Start(Box::new(stored)))?;
    recorder.checkpoint_now(Moment::Step(0))?;
    recorder.run.objects().publish()?;
    recorder.run.summarise(|summary| {
        summary.agent = launch.agent.clone();
        summary.project = launch.roots.first().map(|root| root.path.clone()).unwrap_or_default();
        summary.title = title.join(" ").chars().take(crate::recorder::MAX_TITLE_CHARS).collect();
    })
}

fn with_progress<T>(bytes_read: &AtomicU64, notify: Notify<'_>, work: impl FnOnce() -> T) -> T {
    let (done, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while waiting.recv_timeout(PROGRESS_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                notify(&format!(
                    "taking the first checkpoint: {} MB so far",
                    bytes_read.load(Ordering::Relaxed) / 1_000_000
                ));
            }
        });
        let _done = done;
        work()
    })
}
