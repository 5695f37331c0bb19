//! The part of the host's system that every box has.

use std::path::{Path, PathBuf};

use crate::{Mount, Source};

/// Where programs and libraries live.
pub(crate) const SYSTEM_FOLDERS: [&str; 9] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];

/// `/etc` also holds secrets, all of which a box started by root could read. So it is listed.
const ETC: &[&str] = &[
    "alternatives",
    "ld.so.cache",
    "localtime",
    "timezone",
    "os-release",
    "debian_version",
    "lsb-release",
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "ca-certificates",
    "crypto-policies",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/cert.pem",
    "pki/java",
    "profile",
    "profile.d",
    "bash.bashrc",
    "bashrc",
    "zsh",
    "inputrc",
    "terminfo",
    "fonts",
    "mime.types",
    "protocols",
    "services",
    "maven/m2.conf",
    "maven/logging",
    "perl",
    "php",
    "R",
    "texmf",
    "claude-code",
];
const ETC_PREFIXES: &[&str] = &["java", "python"];

/// Who the agent is in the box.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// This process's user, except that root becomes an ordinary one, as agents insist.
    pub fn current(name: Option<&str>) -> Self {
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        if uid == 0 {
            return Self { name: "user".into(), uid: 1000, gid: 1000 };
        }
        let name =
            name.filter(|name| !name.is_empty() && *name != "root" && !name.contains([':', '\n']));
        Self { name: name.unwrap_or("user").into(), uid, gid }
    }
}

pub fn system_mounts() -> Vec<Mount> {
    let mut mounts: Vec<_> =
        ["/tmp", "/var/tmp", "/run"].map(|at| Mount::new(at, Source::Scratch)).into();
    for folder in SYSTEM_FOLDERS.map(Path::new) {
        match folder.read_link() {
            Ok(target) => mounts.push(Mount::new(folder, Source::Symlink(target))),
            Err(_) if folder.exists() => mounts.push(Mount::read_only(folder)),
            Err(_) => {}
        }
    }
    let by_prefix = std::fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
        ETC_PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
    });
    let listed = ETC.iter().map(|name| Path::new("/etc").join(name));
    for path in listed.chain(by_prefix.map(|entry| entry.path())) {
        match path.canonicalize() {
            // Programs take the time zone's name from this link. A link is also cheaper than a mount.
            Ok(target) if target.starts_with("/usr") => {
                let link = path.read_link().ok().filter(|link| link.starts_with("/usr"));
                mounts.push(Mount::new(path, Source::Symlink(link.unwrap_or(target))));
            }
            Ok(_) => mounts.push(Mount::read_only(path)),
            Err(_) => {}
        }
    }
    mounts
}

/// The files of `/etc` that are made for the box, with their contents.
pub fn system_files(user: &User, home: &Path, shell: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let User { name, uid, gid } = user;
    let mut passwd = format!("{name}:x:{uid}:{gid}::").into_bytes();
    passwd.extend(
        [home.as_os_str().as_encoded_bytes(), b":", shell.as_os_str().as_encoded_bytes()].concat(),
    );
    passwd.extend(b"\nnobody:x:65534:65534::/:/bin/false\n");
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    [
        ("/etc/passwd", passwd),
        ("/etc/group", format!("{name}:x:{gid}:\nnogroup:x:65534:\n").into_bytes()),
        (
            "/etc/hosts",
            format!("127.0.0.1 localhost {}\n::1 localhost\n", host.trim()).into_bytes(),
        ),
    ]
    .map(|(path, content)| (path.into(), content))
    .into()
}
