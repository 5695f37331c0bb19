//! Printing. Reports go to standard output, and runpen's own words to standard error.
//!
//! Recorded text is the box's, so it passes through [`safe`] on its way to a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use runpen_host::{Error, ErrorKind, Level, Reporter};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Escapes what a terminal would obey, or what would reorder the line, and keeps line breaks.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if runpen_ansi::is_unsafe(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// [`safe`], on one line of at most `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let line = safe(text).replace('\n', "\\n").replace('\t', " ");
    match line.char_indices().nth(width) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// The first few `names`, each in backticks. `None` if there are no names.
pub fn listed(names: &[impl AsRef<str>]) -> Option<String> {
    const MAX_NAMED: usize = 8;
    if names.is_empty() {
        return None;
    }
    let shown = names.iter().map(|name| format!("`{}`", one_line(name.as_ref(), 120)));
    Some(runpen_host::first_few(shown, MAX_NAMED))
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

pub fn duration(micros: u64) -> String {
    match micros / 1000 {
        millis @ ..1000 => format!("{millis} ms"),
        millis @ ..60_000 => format!("{:.1} s", millis as f64 / 1000.0),
        millis => format!("{} min {} s", millis / 60_000, millis / 1000 % 60),
    }
}

pub fn timestamp(micros: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(micros as i64).unwrap_or_default()
}

pub fn local_time(micros: u64) -> String {
    timestamp(micros)
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}

/// The rows and columns of the terminal on standard output. `None` if there is none, or it has no size.
pub fn screen_size() -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row.into(), size.ws_col.into()))
}

/// Prints on standard output. Styles are dropped unless that is a terminal that wants them.
pub fn print(text: &str) -> Result<(), Error> {
    flush_after(for_stdout(text).and_then(|bytes| io::stdout().write_all(&bytes)))
}

/// `text` without its styles, unless standard output is a terminal that wants them.
pub fn for_stdout(text: &str) -> io::Result<Vec<u8>> {
    // The text goes through a buffer, since the stream would write each stretch between two styles apart.
    let mut buffer =
        anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&io::stdout()));
    buffer.write_all(text.as_bytes())?;
    Ok(buffer.into_inner())
}

pub fn print_bytes(bytes: &[u8]) -> Result<(), Error> {
    flush_after(io::stdout().write_all(bytes))
}

/// Prints `value` as it is serialised, so that it need not fit in memory.
pub fn print_json(value: &impl serde::Serialize) -> Result<(), Error> {
    let mut out = io::BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match serde_json::to_writer_pretty(&mut out, value) {
        Err(error) if !error.is_io() => {
            // Of a short value, nothing has been printed yet, and nothing will be.
            drop(out.into_parts());
            Err(Error::new(ErrorKind::Store, error.to_string()).hint("runpen verify"))
        }
        written => flush_after(
            written
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))
                .and_then(|()| out.flush()),
        ),
    }
}

/// Flushes standard output after a write. A reader that has closed the pipe is no error.
fn flush_after(written: io::Result<()>) -> Result<(), Error> {
    match written.and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, "cannot write the output").cause(error))
        }
        _ => Ok(()),
    }
}

/// `text` may hold styles, so it must already be safe.
pub fn print_stderr(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn note(message: &str) {
    print_stderr(&format!("{DIM}runpen:{DIM:#} {}\n", safe(message)));
}

pub fn warning(message: &str) {
    let _ = try_warning(message);
}

/// Like [`warning`], for a caller that must know whether it was written.
pub fn try_warning(message: &str) -> io::Result<()> {
    tracing::info!("warning: {message}");
    let line = format!("{YELLOW}warning:{YELLOW:#} {}\n", safe(message));
    anstream::stderr().write_all(line.as_bytes())
}

pub fn hint_line(hint: &str) -> String {
    format!("{CYAN}hint:{CYAN:#} {}\n", safe(hint))
}

/// The exit status of runpen's own failures. A replay that diverged has 1, and a run has its agent's.
pub const FAILURE: i32 = 2;

pub fn error(error: &Error) {
    let hints: String = error.hints().iter().map(|hint| hint_line(hint)).collect();
    print_stderr(&format!("{RED}error:{RED:#} {}\n{hints}", safe(&error.to_string())));
}

/// Prints each notice on standard error as it comes.
pub struct Stderr;

impl Reporter for Stderr {
    fn report(&self, level: Level, message: &str) {
        match level {
            Level::Progress | Level::Note => note(message),
            Level::Warning | Level::Finding => warning(message),
        }
    }
}
