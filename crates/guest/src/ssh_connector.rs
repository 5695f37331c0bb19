//! ssh's `ProxyCommand`: joins its standard input and output to a host, through a proxy port.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::exit::fail;
use crate::protocol::Exit;
use crate::stdio::{pump, unbuffered_stdio};

/// The arguments are the proxy port's address, a host and a port.
pub fn run() -> Exit {
    let args: Vec<_> =
        std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let [proxy, host, port] = &args[..] else { return fail("expected a door, a host and a port") };
    let target =
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    match open_tunnel(proxy, &target).and_then(join_to_stdio) {
        Ok(()) => Exit::Code(0),
        Err(error) => fail(format!("cannot connect to {target}: {error}")),
    }
}

fn open_tunnel(proxy: &str, target: &str) -> io::Result<TcpStream> {
    let mut tunnel = TcpStream::connect(proxy)?;
    write!(tunnel, "CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n\r\n")?;
    // Byte by byte, since what follows the response's head belongs to ssh.
    let mut head = Vec::new();
    let mut byte = [0];
    while !head.ends_with(b"\r\n\r\n") {
        tunnel.read_exact(&mut byte)?;
        head.push(byte[0]);
    }
    let status = head.get(9..12);
    match status {
        Some(b"200") => Ok(tunnel),
        Some(b"403") => {
            let reason = read_reason(&head, &tunnel);
            Err(io::Error::other(reason.unwrap_or("it is not allowed".into())))
        }
        _ => Err(io::Error::other("it is out of reach")),
    }
}

/// The message in the body of the proxy's refusal. Only the host knows whether to advise allowing
/// the target.
fn read_reason(head: &[u8], tunnel: &TcpStream) -> Option<String> {
    let head = String::from_utf8_lossy(head).to_ascii_lowercase();
    let len = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
    let body: serde_json::Value = serde_json::from_reader(tunnel.take(len)).ok()?;
    Some(body["error"]["message"].as_str()?.trim_start_matches("runpen: ").to_owned())
}

fn join_to_stdio(tunnel: TcpStream) -> io::Result<()> {
    let (stdin, stdout) = unbuffered_stdio()?;
    let outward = tunnel.try_clone()?;
    std::thread::spawn(move || {
        pump(stdin, &outward);
        outward.shutdown(Shutdown::Write)
    });
    pump(tunnel, stdout);
    Ok(())
}
