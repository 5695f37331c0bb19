//! Feeds the parser that `PARSER` names. Any panic, hang or runaway memory is a finding.

#![no_main]

use std::path::Path;
use std::sync::{Arc, LazyLock};

use runpen_ca::Authority;
use runpen_dialect::Dialect;
use runpen_files::OsText;
use runpen_inbox::channel::{Channel, Side};
use runpen_inbox::protocol::{FromShim, receive};
use runpen_proxy::{Body, Door, Entrance, Failure, Handler, Io, Origin, Proxy, Reception};
use runpen_store::Store;
use runpen_timeline::Timeline;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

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
    other => panic!("there is no parser `{other}`"),
});

fn block_on(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
}

fn sse(bytes: &[u8]) {
    let (request, mut redactor) = (
        serde_json::from_slice(bytes).unwrap_or_default(),
        runpen_secrets::Redactor::with_shapes(),
    );
    runpen_dialect::change_pieces(bytes, &mut |text| redactor.redact(text).is_some());
    redactor.redact(&mut bytes.to_vec());
    runpen_dialect::change_arguments(bytes, &|it| it.repeat(2));
    for (at, dialect) in DIALECTS.into_iter().enumerate() {
        drop((dialect.read_answer(bytes), dialect.read_request(&request)));
        let translator = runpen_translate::Translator::new(dialect, "m", None, false);
        let mut reply =
            translator.request(DIALECTS[(at + bytes.len()) % 4], true, &request, "1").reply;
        drop((reply.push(bytes), reply.finish()));
    }
}

async fn channel(bytes: &[u8]) {
    drop(receive::<FromShim>(&mut &*bytes).await);
    let (_channel, mut streams) =
        Channel::start(Side::Host, std::io::Cursor::new(bytes.to_vec()), tokio::io::sink());
    while let Some(mut stream) = streams.recv().await {
        let _ = stream.write_all(b"a").await;
        let _ = stream.read_to_end(&mut Vec::new()).await;
    }
}

struct Nowhere;

impl Handler for Nowhere {
    async fn request(
        &self,
        _: Door,
        origin: Origin,
        _: http::Request<Body>,
    ) -> http::Response<Body> {
        assert!(!origin.host.contains(['@', '/', '?', '#', ' ']), "{origin}");
        http::Response::new(runpen_proxy::full(""))
    }

    async fn tunnel(&self, _: Door, _: &Origin) -> Result<Box<dyn Io>, Failure> {
        Ok(Box::new(tokio::io::empty()))
    }

    fn tunnel_ended(&self, _: Door, _: &Origin, _: u64) {}

    fn certificate_refused(&self, _: &Origin) -> bool {
        false
    }
}

async fn forward(path: &[u8]) {
    static AUTHORITY: LazyLock<Arc<Authority>> =
        LazyLock::new(|| Authority::new("fuzz").unwrap().into());
    let proxy = Proxy::new(
        AUTHORITY.clone(),
        Reception { ports: Vec::new(), token: None, gateway: None },
        Arc::new(Nowhere),
    );
    let request = [b"GET /forward/", path, b" HTTP/1.1\r\nconnection: close\r\n\r\n"].concat();
    proxy
        .serve(
            Entrance::Proxy(Door::Agent),
            tokio::io::join(std::io::Cursor::new(request), tokio::io::sink()),
        )
        .await;
}

fn wrappers(script: &[u8]) {
    for agent in runpen_agents::NAMED.into_iter().chain([runpen_agents::EXEC]) {
        agent.command_in(&["-c".into(), OsText::from_bytes(script)]);
        agent.command_in(&Vec::from_iter(script.split(|it| *it == 0).map(OsText::from_bytes)));
        drop((agent.opening(script), agent.with_command(script, "true")));
    }
}

/// The files of the first run in the tests' store, with `events` in place of its own. They are taken as
/// they are unless they start like JSON, and then get a frame that checks.
fn files_with(events: &[u8]) -> [Vec<u8>; 5] {
    let store = Store::open(Path::new(STORE)).unwrap();
    let id = store.runs().unwrap().pop().unwrap().0.id;
    let read = |path: String| std::fs::read(Path::new(STORE).join(path)).unwrap();
    let packed = zstd::bulk::compress(events, 1).unwrap();
    let lengths =
        [packed.len() as u32, events.len() as u32 | 1 << 31].map(u32::to_le_bytes).concat();
    let checksum = crc32fast::hash(&[&lengths[..], &packed].concat()).to_le_bytes().to_vec();
    let events =
        if events.starts_with(b"{") { [lengths, checksum, packed].concat() } else { events.into() };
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
    let all = [head.into_bytes(), files.concat()].concat();
    [&all[..], blake3::hash(&all).as_bytes()].concat()
}

fn log(events: &[u8]) {
    let top = tempfile::tempdir().unwrap();
    let run = Store::open(top.path()).unwrap().read_bundle(&mut &*bundle_with(events));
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

fn bundle(bytes: &[u8]) {
    let top = tempfile::tempdir().unwrap();
    let [file, store, scratch] = ["bundle", "store", "scratch"].map(|it| top.path().join(it));
    std::fs::write(
        &file,
        if bytes.starts_with(b"runpen") { bytes.into() } else { bundle_with(bytes) },
    )
    .unwrap();
    drop(runpen_archive::import(
        &file,
        &Store::open(&store).unwrap(),
        top.path(),
        &Store::open(&scratch).unwrap(),
    ));
}
