//! An HTTP server that a test works by hand.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::wait::{TIMEOUT, wait_until};

/// A plain socket on the host's loopback, so that a test decides every byte and when it is sent.
pub struct Origin {
    listener: TcpListener,
    pub port: u16,
}

/// A connection that an [`Origin`] has accepted.
pub struct Connection(BufReader<TcpStream>);

impl Origin {
    pub fn listen() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { port: listener.local_addr().unwrap().port(), listener }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Whether a connection is waiting to be accepted. This drops that connection.
    pub fn was_reached(&self) -> bool {
        self.listener.accept().is_ok()
    }

    /// Waits for the next connection.
    pub fn accept(&self) -> Connection {
        let mut stream = None;
        let accept = || {
            stream = self.listener.accept().ok();
            stream.is_some()
        };
        wait_until(accept, || "for a connection".into());
        let (stream, _) = stream.unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Connection(BufReader::new(stream))
    }
}

impl Connection {
    /// The next request's head, and its body.
    pub fn request(&mut self) -> (String, Vec<u8>) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(
                self.0.read_line(&mut head).unwrap(),
                0,
                "the connection closed after {head:?}"
            );
        }
        let length = head
            .to_lowercase()
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body).unwrap();
        (head, body)
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Sends one chunk of a chunked body. An empty chunk ends the body.
    pub fn send_chunk(&mut self, text: &str) {
        self.send(format!("{:x}\r\n{text}\r\n", text.len()));
    }

    /// Sends a whole reply, and closes.
    pub fn reply(mut self, status: u16, body: &str) {
        self.send(format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ));
    }
}
