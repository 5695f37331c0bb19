//! Writes made-up runs into a temporary store, from a script of [`Act`]s.
//!
//! The tests of `runpen-undo` include this file too, so it uses nothing of this crate.

#![allow(dead_code, reason = "each crate's tests use only a part")]

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{KeyFilter, Patterns, Rules, Scanner};
use runpen_dialect::{Answer, Dialect, ToolCall};
use runpen_host::Machine;
use runpen_store::{
    Checkpoint, Command, Ending, Event, Exit, Fork, Hash, Moment, Record, Request, Response, Root,
    RootKind, RunWriter, Store, StoredLaunch,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// One thing that happens during a run.
#[derive(Clone, Copy)]
pub enum Act<'a> {
    /// The user's prompt, which goes with the next step.
    Prompt(&'a str),
    /// The model's words in the next step's answer.
    Say(&'a str),
    /// A step, whose answer has these tool calls.
    Step(&'a [Call<'a>]),
    /// A sub-agent's exchange, whose answer has these tool calls.
    Subagent(&'a [Call<'a>]),
    /// A step whose request gets an error with this status.
    FailedStep(u16),
    /// A step whose request gets this status and this body.
    RawStep(u16, &'a str),
    /// A step whose request gets no response.
    UnansweredStep,
    /// A shim sees a command start. Commands are numbered from 1.
    Start(&'a str),
    /// The command with this number exits.
    End(u32),
    /// A step that asks for a command, which then runs for the length of these acts.
    Shell(&'a str, &'a [Act<'a>]),
    /// Somebody writes this text to this path.
    Put(&'a str, &'a str),
    /// Somebody removes this file or folder.
    Remove(&'a str),
    /// Any other event.
    Log(&'a Event),
}

/// A tool call, in the terms of Claude Code.
#[derive(Clone, Copy)]
pub enum Call<'a> {
    Bash(&'a str),
    /// A shell call that the agent refuses to run.
    Refused(&'a str),
    /// A call of a tool that takes a list of commands.
    List(&'a [&'a str]),
    /// The tool of this name, used on this path.
    Tool(&'a str, &'a str),
}

/// A temporary store and project.
pub struct Fixture {
    pub machine: Machine,
    pub project: PathBuf,
    /// The writers of the runs that are still going. Each holds its run's lock.
    running: RefCell<Vec<RunWriter>>,
    folder: TempDir,
}

impl Fixture {
    /// The project starts with these paths and texts.
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::with_project_name("project", files)
    }

    pub fn with_project_name(name: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fixture = Self {
            machine: Machine {
                store: folder.path().join("store"),
                state: folder.path().join("state"),
                ..Machine::default()
            },
            project: folder.path().join(name),
            running: RefCell::default(),
            folder,
        };
        create_files(&fixture.project, files);
        fixture
    }

    /// Writes a file, whose path is relative to the project.
    pub fn put(&self, path: &str, text: &str) {
        put(&self.project.join(path), text);
    }

    /// The text of a file, whose path is relative to the project.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.project.join(path)).ok()
    }

    /// Records a whole run of Claude Code, and returns its id.
    pub fn record(&self, script: &[Act<'_>]) -> String {
        self.start().play(script).finish()
    }

    pub fn start(&self) -> RunBuilder<'_> {
        self.start_with(|_| {})
    }

    /// Starts a run whose launch `adjust` has changed.
    pub fn start_with(&self, adjust: impl FnOnce(&mut StoredLaunch)) -> RunBuilder<'_> {
        let mut launch = self.launch();
        adjust(&mut launch);
        RunBuilder::new(self, launch, self.project.clone())
    }

    /// Starts a fork of `parent` at `step`, on a copy of the project that has `files`.
    pub fn start_fork(&self, parent: &str, step: u32, files: &[(&str, &str)]) -> RunBuilder<'_> {
        let copy = self.folder.path().join(format!("copy-of-{parent}"));
        create_files(&copy, files);
        let fork = Fork {
            step,
            dialect: Dialect::Messages,
            history: Hash::of(b""),
            marker: None,
            directory: None,
            model: None,
            destination: None,
            adds_prompt: false,
            prompt: None,
            comparison: None,
            variant: None,
        };
        let launch =
            StoredLaunch { parent: Some(parent.into()), fork: Some(fork), ..self.launch() };
        RunBuilder::new(self, launch, copy)
    }

    fn launch(&self) -> StoredLaunch {
        StoredLaunch {
            agent: "claude".into(),
            roots: vec![Root { path: (&self.project).into(), kind: RootKind::Project }],
            ..StoredLaunch::default()
        }
    }
}

fn create_files(folder: &Path, files: &[(&str, &str)]) {
    fs::create_dir_all(folder).unwrap();
    for (path, text) in files {
        put(&folder.join(path), text);
    }
}

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// A run that is being recorded. It takes checkpoints when a real run would.
pub struct RunBuilder<'a> {
    fixture: &'a Fixture,
    writer: RunWriter,
    launch: StoredLaunch,
    /// Where the project's files really are. For a fork, that is a copy.
    workspace: PathBuf,
    clock_us: u64,
    steps: u32,
    exchanges: u32,
    commands: u32,
    next_prompt: Option<String>,
    next_words: String,
    /// The result of every tool call so far, which each later request carries.
    results: Vec<Value>,
}

impl<'a> RunBuilder<'a> {
    fn new(fixture: &'a Fixture, launch: StoredLaunch, workspace: PathBuf) -> Self {
        let writer = Store::open(&fixture.machine.store).unwrap().create_run().unwrap();
        let mut builder = Self {
            fixture,
            writer,
            launch: launch.clone(),
            workspace,
            clock_us: 0,
            steps: 0,
            exchanges: 0,
            commands: 0,
            next_prompt: None,
            next_words: String::new(),
            results: Vec::new(),
        };
        builder.log(Event::Start(launch.into()));
        builder.checkpoint(Moment::Step(0));
        builder.writer.summarise(|summary| summary.project = (&fixture.project).into()).unwrap();
        builder
    }

    pub fn play(mut self, script: &[Act<'_>]) -> Self {
        for act in script {
            self.perform(*act);
        }
        self
    }

    /// Ends the run well, and returns its id.
    pub fn finish(mut self) -> String {
        self.checkpoint(Moment::End);
        self.finish_with_failed_checkpoint()
    }

    /// Ends the run with no last checkpoint, as with a full store, and returns its id.
    pub fn finish_with_failed_checkpoint(self) -> String {
        self.writer.finish(Exit::SUCCESS).unwrap();
        self.writer.id().into()
    }

    /// Cuts the record off as a kill does, and returns the run's id.
    pub fn kill(self) -> String {
        self.writer.id().into()
    }

    /// Leaves the run going for as long as the fixture lives, and returns its id.
    pub fn keep_running(self) -> String {
        let id = self.writer.id().into();
        self.fixture.running.borrow_mut().push(self.writer);
        id
    }

    fn perform(&mut self, act: Act<'_>) {
        match act {
            Act::Prompt(text) => self.next_prompt = Some(text.into()),
            Act::Say(text) => self.next_words = text.into(),
            Act::Step(calls) => {
                self.begin_step();
                self.answer(calls);
            }
            Act::Subagent(calls) => {
                self.request(None, "subagent");
                self.answer(calls);
            }
            Act::FailedStep(status) => {
                self.begin_step();
                self.respond(status, &runpen_dialect::error_body("no luck"));
            }
            Act::RawStep(status, body) => {
                self.begin_step();
                self.respond(status, body);
            }
            Act::UnansweredStep => self.begin_step(),
            Act::Start(text) => self.start_command(text),
            Act::End(command) => {
                let exit = Exit::SUCCESS;
                self.log(Event::CommandEnd {
                    command,
                    exit,
                    cwd: None,
                    note: None,
                    lost: None,
                    limit: None,
                });
                self.checkpoint(Moment::AfterCommand(command));
            }
            Act::Shell(text, acts) => {
                self.perform(Act::Step(&[Call::Bash(text)]));
                self.start_command(text);
                let command = self.commands;
                for act in acts {
                    self.perform(*act);
                }
                self.perform(Act::End(command));
            }
            Act::Put(path, text) => put(&self.workspace.join(path), text),
            Act::Remove(path) => {
                let path = self.workspace.join(path);
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
            }
            Act::Log(event) => self.log(event.clone()),
        }
    }

    fn begin_step(&mut self) {
        self.steps += 1;
        self.request(Some(self.steps), "main");
        self.checkpoint(Moment::Step(self.steps));
    }

    fn request(&mut self, step: Option<u32>, thread: &str) {
        self.exchanges += 1;
        let body = json!({"messages": [{"role": "user", "content": self.results}]});
        let request = Request {
            exchange: self.exchanges,
            step,
            thread: thread.into(),
            dialect: Dialect::Messages,
            sent_as: None,
            url: "https://provider.test/v1/messages".into(),
            headers: Vec::new(),
            body: self.writer.body(body.to_string().as_bytes()).unwrap(),
            model: None,
            prompt: self.next_prompt.take(),
            failed_calls: Vec::new(),
            answered_by: None,
        };
        self.log(Event::Request(request.into()));
    }

    fn answer(&mut self, calls: &[Call<'_>]) {
        let mut answer = Answer { text: std::mem::take(&mut self.next_words), ..Answer::default() };
        for call in calls {
            let id = format!("call_{}", self.results.len());
            let (name, input) = match *call {
                Call::Bash(text) | Call::Refused(text) => ("Bash", json!({"command": text})),
                Call::List(commands) => ("run_commands", json!({"commands": commands})),
                Call::Tool(name, path) => (name, json!({"file_path": path})),
            };
            let is_error = matches!(call, Call::Refused(_));
            self.results.push(
                json!({"type": "tool_result", "tool_use_id": id, "content": "-", "is_error": is_error}),
            );
            answer.calls.push(ToolCall { id, name: name.into(), input });
        }
        self.respond(200, &Dialect::Messages.write_whole(&answer, "message", "model"));
    }

    fn respond(&mut self, status: u16, body: &str) {
        let response = Response {
            exchange: self.exchanges,
            status: Some(status),
            headers: Vec::new(),
            body: self.writer.body(body.as_bytes()).unwrap(),
            decoded: true,
            chunks: self.writer.body(b"").unwrap(),
            ending: Ending::Complete,
            unreachable_cause: None,
        };
        self.log(Event::Response(response));
    }

    fn start_command(&mut self, text: &str) {
        self.checkpoint(Moment::BeforeCommand);
        self.commands += 1;
        self.log(Event::Command(Command {
            command: self.commands,
            step: self.steps,
            shell: "bash".into(),
            text: text.into(),
            cwd: (&self.fixture.project).into(),
            merged: true,
        }));
    }

    fn checkpoint(&mut self, moment: Moment) {
        let scan = |root: &Root| {
            let is_project = root.kind == RootKind::Project;
            let folder = if is_project { &self.workspace } else { root.path.path() };
            let rules = Rules::for_root(root.kind, &Patterns::default(), None);
            Scanner::new(folder, rules, KeyFilter::new(Default::default()))
                .checkpoint(self.writer.objects())
                .unwrap()
        };
        let roots = self.launch.covered_roots().filter(|_| !self.launch.switches.no_fs);
        let trees = roots.map(scan).collect();
        self.log(Event::Checkpoint(Checkpoint { moment, trees }));
    }

    fn log(&mut self, event: Event) {
        self.clock_us += 1;
        self.writer.record(&Record { at_us: self.clock_us, event }).unwrap();
    }
}
