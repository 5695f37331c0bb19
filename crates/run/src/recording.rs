//! A live run's record, from before the agent can write to its end.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use runpen_files::OsText;
use runpen_secrets::Masker;
use runpen_snapshot::{Reason, Scanner};
use runpen_store::{Event, Exit, Hash, Launch, Moment, Root, RunWriter, Store};

use crate::credentials::Credentials;
use crate::home::Home;
use crate::recorder::{MAX_TITLE_CHARS, Recorder};
use crate::{Error, Machine, Notify, Plan, layout, lock, quoted};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// One that is dropped before it is finished leaves no run in the store.
pub struct Recording<'a> {
    pub recorder: Arc<Recorder>,
    launch: &'a Launch,
    /// Of the files, since the caches were last saved.
    bytes_read: Arc<AtomicU64>,
    /// `None` if the user wants no record.
    kept: Option<(Store, Arc<RunWriter>)>,
}

#[derive(Default)]
pub struct Finished {
    /// `None` if the run was not kept.
    pub id: Option<String>,
    pub notices: Vec<String>,
    /// What the last checkpoint does not cover, if there was one.
    pub left_out: Option<Vec<PathBuf>>,
}

impl<'a> Recording<'a> {
    /// Records the start. The run is listed once it has its [first checkpoint](Self::first_checkpoint).
    pub fn begin(
        machine: &Machine,
        plan: &Plan,
        launch: &'a Launch,
        credentials: &Credentials,
        home: Option<&Home<'_>>,
    ) -> Result<Self, Error> {
        let masker = &credentials.masker;
        if !plan.is_recorded {
            return Ok(Self {
                recorder: Recorder::new(None, masker.clone(), Vec::new()),
                launch,
                bytes_read: Arc::default(),
                kept: None,
            });
        }
        let store = Store::open(&machine.store)?;
        let run = Arc::new(store.create_run().map_err(runpen_store::Error::from)?);
        let bytes_read = Arc::new(AtomicU64::new(0));
        let outputs = runpen_terminal::output_files();
        let scanners = launch.covered_roots().filter(|_| !plan.switches.no_fs).map(|root| {
            scanner(plan, launch, root, &outputs)
                .watching()
                .counting(bytes_read.clone())
                .filtering(credentials.checkpoint_filter())
        });
        let recorder = Recorder::new(Some(run.clone()), masker.clone(), scanners.collect());
        let recording = Self { recorder, launch, bytes_read, kept: Some((store, run.clone())) };
        recording
            .start(&run, home)
            .map_err(|error| Error::new(format!("cannot start the record: {error}")))?;
        Ok(recording)
    }

    fn start(&self, run: &RunWriter, home: Option<&Home<'_>>) -> io::Result<()> {
        let (masker, mut stored) = (&self.recorder.masker, self.launch.clone());
        home.map(|home| home.store(&mut stored, run.objects(), masker)).transpose()?;
        mask_launch(&mut stored, masker);
        run.event(Event::Start(Box::new(stored)))
    }

    /// Call it before the agent can write.
    pub fn first_checkpoint(&self, notify: Notify<'_>) -> Result<(), Error> {
        let Some((store, run)) = &self.kept else { return Ok(()) };
        let take = || {
            for (root, scanner) in
                self.launch.covered_roots().zip(lock(&self.recorder.scanners).iter_mut())
            {
                store
                    .read_cache(&cache_name(root))
                    .inspect(|it| scanner.load_cache(it, run.objects()));
            }
            self.recorder.checkpoint_now(Moment::Step(0))?;
            // The caches will vouch for what was read.
            run.objects().publish()?;
            run.summarise(|summary| {
                summary.agent = self.launch.agent.clone();
                summary.project =
                    self.launch.roots.first().map(|root| root.path.clone()).unwrap_or_default();
                summary.title = self.command_line().chars().take(MAX_TITLE_CHARS).collect();
            })
        };
        with_progress(&self.bytes_read, notify, take)
            .map_err(|error| Error::new(format!("cannot take the first checkpoint: {error}")))?;
        self.save_caches();
        Ok(())
    }

    fn command_line(&self) -> String {
        let program = self.launch.program.path().file_name().unwrap_or_default();
        let masked =
            |arg: &OsText| quoted(OsText::from_bytes(self.recorder.masker.mask(arg.bytes())).0);
        Vec::from_iter([quoted(program)].into_iter().chain(self.launch.args.iter().map(masked)))
            .join(" ")
    }

    pub fn id(&self) -> Option<&str> {
        self.kept.as_ref().map(|(_, run)| run.id())
    }

    fn save_caches(&self) {
        let Some((store, _)) =
            self.kept.as_ref().filter(|_| self.bytes_read.swap(0, Ordering::Relaxed) > 0)
        else {
            return;
        };
        for (root, scanner) in self.launch.covered_roots().zip(lock(&self.recorder.scanners).iter())
        {
            let _ = store.write_cache(&cache_name(root), scanner.cache());
        }
    }

    pub fn finish(mut self, exit: Exit) -> Finished {
        let Some(run) = self.kept.as_ref().map(|(_, run)| run.clone()) else {
            return Finished::default();
        };
        self.recorder.wind_up();
        if self.recorder.check(run.finish(exit)).is_some() {
            self.save_caches();
        }
        self.kept = None;
        // Freeing them, and closing their watchers, takes longer than all else that is left to do.
        let scanners = std::mem::take(&mut *lock(&self.recorder.scanners));
        let left_out =
            (!scanners.is_empty()).then(|| scanners.iter().flat_map(Scanner::left_out).collect());
        drop(std::thread::Builder::new().spawn(move || drop(scanners)));
        let mut notices: Vec<_> = self.recorder.failure().into_iter().collect();
        // With no box, git could see the other worktrees, so a record that is gone was meant to go.
        if !self.launch.switches.no_box {
            notices.extend(match crate::worktrees::mend(self.launch, run.objects(), &self.recorder.trees()) {
                Ok(mended) => mended
                    .iter()
                    .map(|it| format!("the run deleted git's record of your worktree `{it}`; it has been put back"))
                    .collect(),
                Err(error) => vec![format!("cannot check git's records of your other worktrees: {error}")],
            });
        }
        Finished { id: Some(run.id().to_owned()), notices, left_out }
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        // What a panic cuts off is still worth reading.
        if let Some((_, run)) = self.kept.as_ref().filter(|_| !std::thread::panicking()) {
            let _ = run.discard();
        }
    }
}

/// Masks each text of a launch that the user's settings or arguments can reach.
pub fn mask_launch(launch: &mut Launch, masker: &Masker) {
    let given = launch.args.iter_mut().chain(&mut launch.full_args);
    let variables = launch.env.values_mut().chain(launch.command_env.values_mut().flatten());
    for text in given.chain(variables).chain(launch.run_files.iter_mut().map(|(_, text)| text)) {
        *text = OsText::from_bytes(masker.mask(text.bytes()));
    }
    let of_servers =
        launch.servers.iter_mut().flat_map(|it| it.command.iter_mut().chain(&mut it.url));
    for text in of_servers.chain(&mut launch.prelude).chain(&mut launch.gateway) {
        *text = masker.mask_text(text);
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
