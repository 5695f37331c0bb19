//! The viewer's port and token, which stay the same from one start to the next so that links last.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use runpen_files::{Dir, create_private_dir};
use sha2::{Digest, Sha256};

/// In the state folder.
const FOLDER: &str = "viewer";
const SECRET_FILE: &str = "secret";
const SECRET_LEN: usize = 32;
/// How many ports are remembered for one list of runs, which several viewers may show at once.
const MAX_PORTS: usize = 8;

pub struct Address {
    pub listener: TcpListener,
    /// The secret that is the first segment of every path. It is of no use at another port.
    pub token: String,
}

/// Listens on `port`, or else where a viewer of `project` has listened before. If the `state` folder
/// cannot be written, the address lasts only as long as this process.
pub fn bind(state: &Path, project: Option<&Path>, port: Option<u16>) -> io::Result<Address> {
    let path = state.join(FOLDER);
    let folder = create_private_dir(&path).and_then(|()| Dir::open(&path)).ok();
    let listener = match (port, &folder) {
        (None, Some(folder)) => listen_as_before(folder, project)?,
        _ => listen(port.unwrap_or(0))?,
    };
    let kept = folder.as_ref().map(|folder| read_text(folder, SECRET_FILE));
    let secret = match kept.filter(|secret| secret.len() == SECRET_LEN) {
        Some(secret) => secret,
        None => {
            let secret = random_secret()?;
            if let Some(folder) = &folder {
                let _ = folder.write(SECRET_FILE, secret.as_bytes(), 0o600);
            }
            secret
        }
    };
    let token = digest(format!("{secret}:{}", listener.local_addr()?.port()));
    Ok(Address { listener, token })
}

fn listen(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

fn listen_as_before(folder: &Dir, project: Option<&Path>) -> io::Result<TcpListener> {
    let file = format!(
        "ports-{}",
        digest(project.unwrap_or(Path::new("")).as_os_str().as_encoded_bytes())
    );
    let text = read_text(folder, &file);
    let mut ports: Vec<_> = text.split_whitespace().take(MAX_PORTS).collect();
    if let Some(listener) = ports.iter().find_map(|port| listen(port.parse().ok()?).ok()) {
        return Ok(listener);
    }
    let listener = listen(0)?;
    let port = listener.local_addr()?.port().to_string();
    ports.truncate(MAX_PORTS - 1);
    ports.push(&port);
    let _ = folder.write(&file, ports.join("\n").as_bytes(), 0o600);
    Ok(listener)
}

fn read_text(folder: &Dir, file: &str) -> String {
    String::from_utf8_lossy(&folder.read(file, 1024).unwrap_or_default()).trim().into()
}

/// The first half of a SHA-256, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))[..SECRET_LEN].into()
}

pub fn random_secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

#[test]
fn an_address_comes_back_and_a_second_viewer_gets_another() {
    let state = tempfile::tempdir().unwrap();
    let start = || bind(state.path(), Some(Path::new("/project")), None).unwrap();
    let describe =
        |address: &Address| (address.listener.local_addr().unwrap(), address.token.clone());
    let both = [start(), start()];
    let [first, second] = both.each_ref().map(describe);
    assert!(first.0 != second.0 && first.1 != second.1);
    drop(both);
    assert_eq!(describe(&start()), first);
    std::fs::remove_file(state.path().join("viewer/secret")).unwrap();
    assert_ne!(start().token, first.1);
}
