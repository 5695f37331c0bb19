//! A private registry on loopback: a folder that is served only to those who show a token.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use parking_lot::Mutex;
use runpen_ca::Authority;

/// Speaks HTTP and TLS on one port. It is also a proxy that plays each host that it is asked for.
///
/// `/echo` answers with the request's head, `/last` with that of the request before, and
/// `/redirect/URL` leads to the URL. A path that ends in a slash is its `index.html`.
pub struct Registry {
    pub port: u16,
    server: Arc<Server>,
}

struct Server {
    folder: PathBuf,
    token: String,
    authority: Authority,
    /// The head of each request, and whether it had the token.
    requests: Mutex<Vec<(String, bool)>>,
}

impl Registry {
    pub fn serve(folder: &Path, token: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let authority = Authority::new("company").unwrap();
        let server = Arc::new(Server {
            folder: folder.into(),
            token: token.into(),
            authority,
            requests: Mutex::default(),
        });
        let shared = server.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.serve(connection, "localhost"));
            }
        });
        Self { port, server }
    }

    /// The certificate of the company's CA, which signs the registry's.
    pub fn certificate_pem(&self) -> String {
        self.server.authority.certificate_pem()
    }

    /// The `HOST/PATH` of each request that had the token since the last call.
    pub fn take_authorised(&self) -> Vec<String> {
        let requests = std::mem::take(&mut *self.server.requests.lock());
        let authorised = requests.iter().filter(|(_, has_token)| *has_token);
        authorised.map(|(head, _)| format!("{}{}", header(head, "host"), path_of(head))).collect()
    }
}

impl Server {
    fn serve(&self, mut connection: TcpStream, host: &str) -> io::Result<()> {
        const TLS_HANDSHAKE: u8 = 0x16;
        let mut first = [0];
        connection.peek(&mut first)?;
        if first == [TLS_HANDSHAKE] {
            let tls = rustls::ServerConnection::new(self.authority.server(host).unwrap()).unwrap();
            let mut stream = rustls::StreamOwned::new(tls, connection);
            let head = read_request(&mut stream)?;
            stream.write_all(&self.answer(head))?;
            stream.conn.send_close_notify();
            return stream.flush();
        }
        let head = read_request(&mut connection)?;
        match head.strip_prefix("CONNECT ").and_then(|rest| rest.split(':').next()) {
            Some(host) => {
                connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                self.serve(connection, host)
            }
            None => connection.write_all(&self.answer(head)),
        }
    }

    fn answer(&self, head: String) -> Vec<u8> {
        let credential = header(&head, "authorization").rsplit(' ').next().unwrap();
        let account =
            base64::engine::general_purpose::STANDARD.decode(credential).unwrap_or_default();
        let has_token =
            credential == self.token || account.ends_with(format!(":{}", self.token).as_bytes());
        let path = path_of(&head);
        let mut requests = self.requests.lock();
        let (status, extra_header, body) = match path {
            "/last" => (200, String::new(), requests.last().unwrap().0.clone().into_bytes()),
            _ if !has_token => {
                (401, "www-authenticate: Basic realm=\"registry\"\r\n".into(), Vec::new())
            }
            "/echo" => (200, String::new(), head.clone().into_bytes()),
            _ if let Some(url) = path.strip_prefix("/redirect/") => {
                (302, format!("location: {url}\r\n"), Vec::new())
            }
            _ => {
                let name =
                    if path.ends_with('/') { format!("{path}index.html") } else { path.into() };
                let kind = if path.ends_with('/') { "text/html" } else { "application/json" };
                match std::fs::read(self.folder.join(name.trim_start_matches('/'))) {
                    Ok(file) => (200, format!("content-type: {kind}\r\n"), file),
                    Err(_) => (404, String::new(), Vec::new()),
                }
            }
        };
        let start = format!(
            "HTTP/1.1 {status} X\r\n{extra_header}connection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        let response =
            [start.as_bytes(), if head.starts_with("HEAD") { &[] } else { &body }].concat();
        requests.push((head, has_token));
        response
    }
}

/// Returns the request's head, and drops its body.
fn read_request(stream: impl Read) -> io::Result<String> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    io::copy(
        &mut reader.take(header(&head, "content-length").parse().unwrap_or(0)),
        &mut io::sink(),
    )?;
    Ok(head)
}

fn header<'a>(head: &'a str, name: &str) -> &'a str {
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.find(|(other, _)| other.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
}

/// A proxy's client names the whole URL.
fn path_of(head: &str) -> &str {
    let target = head.split([' ', '?']).nth(1).unwrap();
    target.strip_prefix("http://").map_or(target, |rest| &rest[rest.find('/').unwrap()..])
}
