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
        Some(b"403") => Err(io::Error::other(format!(
            "it is not allowed; on the host, `runpen allow {target}`"
        ))),
        _ => Err(io::Error::other("it is out of reach")),
    }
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
