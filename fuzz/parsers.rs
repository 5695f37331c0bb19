//! Feeds random bytes to the parser that the variable `PARSER` names.
//!
//! Any panic, hang or runaway memory is a finding.

#![no_main]

use std::path::Path;
use std::sync::{Arc, LazyLock};

use runpen_ca::Authority;
use runpen_dialect::Dialect;
use runpen_files::OsText;
use runpen_guest::channel::{Channel, Side};
use runpen_guest::protocol::{FromShim, receive};
use runpen_proxy::{Body, Failure, Handler, Io, Listener, Origin, Proxy, ProxyConfig, ProxyPort};
use runpen_store::Store;
use runpen_timeline::Timeline;
use runpen_translate::{AgentsCall, ProviderQuirks, Translator};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The tests' store of format 1, whose first run the `log` and `bundle` inputs are put into.
const STORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/runpen/tests/stores/1");
const DIALECTS: [Dialect; 4] =
    [Dialect::Messages, Dialect::Chat, Dialect::Responses, Dialect::Gemini];
static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match &**PARSER {
    "sse" => sse(bytes),
    "channel" => block_on(channel(bytes)),
    "forward" => block_on(forward(bytes)),
    "dotenv" => drop(runpen_files::parse_dotenv(bytes)),
    "wrappers" => wrappers(bytes),
    "log" => log(bytes),
    "bundle" => bundle(bytes),
    "ansi" => ansi(bytes),
    "git" => git(bytes),
    "settings" => settings(bytes),
    "tool-output" => tool_output(bytes),
    other => panic!("there is no parser `{other}`"),
});

fn block_on(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
}

/// All that reads a model's requests and streams: the dialects, redaction and translation.
fn sse(bytes: &[u8]) {
    let request = serde_json::from_slice(bytes).unwrap_or_default();
    let mut redactor = runpen_secrets::Redactor::with_shapes();
    runpen_dialect::change_streamed_texts(bytes, &mut |text| redactor.redact(text).is_some());
    redactor.redact(&mut bytes.to_vec());
    runpen_dialect::change_arguments(bytes, &|text| text.repeat(2));
    runpen_dialect::event_stream::change_text(bytes, |text| text.repeat(2));
    runpen_dialect::looks_like_model_call("/", "", Some(&request));
    Dialect::Converse.read_answer(&Dialect::Converse.to_frames(bytes));
    Dialect::Converse.read_request(&request);
    for (index, dialect) in DIALECTS.into_iter().enumerate() {
        dialect.read_answer(bytes);
        dialect.read_request(&request);
        let translator = Translator::new(dialect, ProviderQuirks::of("", "", ""), "m", None);
        let from = DIALECTS[(index + bytes.len()) % DIALECTS.len()];
        let call = AgentsCall { dialect: from, is_streamed: true, model: "m", body: &request };
        let mut reply = translator.request(call, "1").reply;
        reply.push(bytes);
        reply.finish();
    }
}

/// What the host reads from the box: a shim's message, and the channel's frames.
async fn channel(bytes: &[u8]) {
    drop(receive::<FromShim>(&mut &*bytes).await);
    let (_channel, mut streams) =
        Channel::start(Side::Host, std::io::Cursor::new(bytes.to_vec()), tokio::io::sink());
    while let Some(mut stream) = streams.recv().await {
        let _ = stream.write_all(b"a").await;
        let _ = stream.read_to_end(&mut Vec::new()).await;
    }
}

/// A handler that connects to nothing, and checks the host of each request.
struct OfflineHandler;

impl Handler for OfflineHandler {
    async fn request(
        &self,
        _: ProxyPort,
        origin: Origin,
        _: http::Request<Body>,
    ) -> http::Response<Body> {
        assert!(!origin.host.contains(['@', '/', '?', '#', ' ']), "{origin}");
        http::Response::new(runpen_proxy::full(""))
    }

    fn tied_secrets(&self) -> Option<&runpen_proxy::TiedSecrets> {
        None
    }

    async fn tunnel(&self, _: ProxyPort, _: &Origin) -> Result<Box<dyn Io>, Failure> {
        Ok(Box::new(tokio::io::empty()))
    }

    fn tunnel_ended(&self, _: ProxyPort, _: &Origin, _: u64) {}

    fn certificate_refused(&self, _: &Origin) -> bool {
        false
    }
}

/// The proxy's parsing of a `/forward/` path.
async fn forward(path: &[u8]) {
    static AUTHORITY: LazyLock<Arc<Authority>> =
        LazyLock::new(|| Authority::new("fuzz").unwrap().into());
    let proxy = Proxy::new(
        AUTHORITY.clone(),
        ProxyConfig { ports: Vec::new(), token: None, gateway: None },
        Arc::new(OfflineHandler),
    );
    let request = [b"GET /forward/", path, b" HTTP/1.1\r\nconnection: close\r\n\r\n"].concat();
    proxy
        .serve(
            Listener::Proxy(ProxyPort::Agent),
            tokio::io::join(std::io::Cursor::new(request), tokio::io::sink()),
        )
        .await;
}

/// Each agent's search for the model's command in its shell wrapper.
fn wrappers(script: &[u8]) {
    for agent in runpen_agents::KNOWN.into_iter().chain([runpen_agents::EXEC]) {
        agent.command_in(&["-c".into(), OsText::from_bytes(script)]);
        agent.command_in(&Vec::from_iter(script.split(|byte| *byte == 0).map(OsText::from_bytes)));
        drop((agent.injection_point(script), agent.with_command(script, "true")));
    }
}

/// A command's output, as a terminal would have shown it.
fn ansi(output: &[u8]) {
    runpen_ansi::for_each_line(output, |line| drop((line.spans().count(), line.styled(20))));
    assert!(!runpen_ansi::plain_text(output).contains('\x1b'));
    runpen_ansi::tail(output, 3);
}

/// The files in a git folder, which a box can write.
fn git(file: &[u8]) {
    use runpen_checkpoint::git;
    use runpen_git_trust::ContentRule::*;

    if let Some(entries) = git::index_entries(file) {
        git::write_index(&Vec::from_iter(&entries), 20);
    }
    git::index_meaning(file);
    git::packed_refs(file);
    git::PackIndex::parse(file, 20).map(|index| index.ids().count());
    let read =
        |name: &str| Some(if name == git::TABLES_LIST { b"table".into() } else { file.into() });
    git::Reftable::read(read).map(|tables| tables.to_table());
    for rule in [Index, TodoList, Strategy, SequencerOptions, ApplyOptions, PlainWords, CommonDir] {
        rule.accepts(file, Path::new("/nowhere/.git"));
    }
    if let Some((key, value)) = String::from_utf8_lossy(file).split_once('=') {
        runpen_git_trust::is_harmless(key, value, runpen_git_trust::Place::unknown());
    }
}

/// The settings of agents and of package managers, in each of their formats.
fn settings(file: &[u8]) {
    const FILES: [&str; 9] = [
        ".npmrc",
        ".yarnrc",
        ".yarnrc.yml",
        ".pip/pip.conf",
        ".cargo/config.toml",
        ".m2/settings.xml",
        ".gradle/gradle.properties",
        ".ssh/config",
        ".netrc",
    ];
    static HOME: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    for name in ["a.json", "a.toml", "a.yml"] {
        drop(runpen_agents::parse_file(Path::new(name), file));
    }
    runpen_secrets::env_file_values(&String::from_utf8_lossy(file)).count();
    for path in FILES.map(|name| HOME.path().join(name)) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, file).unwrap();
    }
    runpen_tool_settings::carry(&runpen_tool_settings::Request {
        tools: &Vec::from_iter(runpen_tool_settings::tool_names()),
        env: &Default::default(),
        home: HOME.path(),
        reads_system_files: false,
        project: None,
        writable: &[],
        is_in_box: &|_| false,
        box_variable: &|_| None,
        is_decided: &|_| false,
        is_container: false,
        has_ssh_agent: false,
        lent_tokens: &[],
        logged_in_hosts: &[],
    });
}

/// What a replay takes out of a command's output and of a request.
fn tool_output(text: &[u8]) {
    static NORMALISERS: LazyLock<runpen_matching::Normalisers> = LazyLock::new(|| {
        runpen_matching::Normalisers::of(runpen_agents::KNOWN[0])
            .with_tool_output(Default::default())
    });
    NORMALISERS.text(&String::from_utf8_lossy(text));
    NORMALISERS.request(text);
}

/// `json` as one frame of an event log, with a valid checksum.
fn framed(json: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(json, 1).unwrap();
    let lengths = [packed.len() as u32, json.len() as u32 | 1 << 31].map(u32::to_le_bytes).concat();
    let checksum = crc32fast::hash(&[&lengths[..], &packed].concat()).to_le_bytes().to_vec();
    [lengths, checksum, packed].concat()
}

/// The files of the first run in the tests' store, with `events` as the event log. Events that start
/// like JSON are framed first, so that they get past the checksum.
fn files_with(events: &[u8]) -> [Vec<u8>; 5] {
    let store = Store::open(Path::new(STORE)).unwrap();
    let id = store.runs().unwrap().pop().unwrap().0.id;
    let read = |path: String| std::fs::read(Path::new(STORE).join(path)).unwrap();
    let events = if events.starts_with(b"{") { framed(events) } else { events.into() };
    [
        read(format!("runs/{id}/summary.json")),
        events,
        read(format!("runs/{id}/bodies")),
        Vec::new(),
        read(format!("packs/{id}")),
    ]
}

fn bundle_with(events: &[u8]) -> Vec<u8> {
    let files = files_with(events);
    let head = format!("runpen bundle 1\n{{\"lengths\":{:?}}}\n", files.each_ref().map(Vec::len));
    let content = [head.into_bytes(), files.concat()].concat();
    [&content[..], blake3::hash(&content).as_bytes()].concat()
}

/// The event log, and all that a timeline derives from it.
fn log(events: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let run = Store::open(folder.path()).unwrap().read_bundle(&mut &*bundle_with(events));
    if let Ok(timeline) = run.and_then(Timeline::new) {
        drop((
            timeline.gaps(),
            timeline.changes(),
            timeline.left_out(),
            timeline.rpc_calls(),
            timeline.input(),
        ));
    }
}

/// The import of a bundle. Bytes that do not start like a bundle become the event log of one.
fn bundle(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let [file, store, scratch] =
        ["bundle", "store", "scratch"].map(|name| folder.path().join(name));
    std::fs::write(
        &file,
        if bytes.starts_with(b"runpen") { bytes.into() } else { bundle_with(bytes) },
    )
    .unwrap();
    drop(runpen_archive::import(
        &file,
        &Store::open(&store).unwrap(),
        folder.path(),
        &Store::open(&scratch).unwrap(),
        &runpen_secrets::Masker::default(),
    ));
}
