//! Small roles that other programs in the box start by name.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use crate::RunFolder;
use crate::link::Link;
use crate::protocol::{Exit, FromShim};
use crate::stand_in::{own_stdio, pump};

fn failed(why: impl std::fmt::Display) -> Exit {
    let _ = writeln!(io::stderr(), "runpen: {why}");
    Exit::Code(1)
}

/// ssh's `ProxyCommand`: takes a door, a host and a port, and joins its input and output to them.
pub fn connect() -> Exit {
    let args: Vec<_> =
        std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
    let [door, host, port] = &args[..] else { return failed("expected a door, a host and a port") };
    let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
    let carry = || {
        let mut door = TcpStream::connect(door)?;
        write!(door, "CONNECT {host}:{port} HTTP/1.1\r\nhost: {host}:{port}\r\n\r\n")?;
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") {
            door.read_exact(&mut byte)?;
            head.push(byte[0]);
        }
        match head.get(9..12) {
            Some(b"200") => {}
            Some(b"403") => {
                return Err(io::Error::other(format!(
                    "it is not allowed; on the host, `runpen allow {host}:{port}`"
                )));
            }
            _ => return Err(io::Error::other("it is out of reach")),
        }
        let ((input, output), outward) = (own_stdio()?, door.try_clone()?);
        std::thread::spawn(move || {
            pump(input, &outward, |_| {});
            outward.shutdown(std::net::Shutdown::Write)
        });
        pump(door, output, |_| {});
        Ok(Exit::Code(0))
    };
    carry().unwrap_or_else(|error| failed(format!("cannot connect to {host}:{port}: {error}")))
}

/// The agent's `BROWSER`: asks the host to show a login page, and to let its callback in.
pub fn browse(folder: &RunFolder) -> Exit {
    let url = std::env::args_os().next_back().unwrap_or_default().to_string_lossy().into_owned();
    match Link::ask(folder, &FromShim::Browse(url)) {
        Ok((_, true)) => Exit::Code(0),
        _ => failed("open that page in your own browser"),
    }
}
