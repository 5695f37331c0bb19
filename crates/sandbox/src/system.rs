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
    "gradle",
    "perl",
    "php",
    "R",
    "texmf",
    // An administrator's rules for that agent hold in any box, whoever starts it there.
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

/// `/etc/passwd` and `/etc/group`, with the user in place of any namesake among an image's `others`.
pub fn account_files(
    user: &User,
    home: &Path,
    shell: &Path,
    others: Option<[&str; 2]>,
) -> [(PathBuf, Vec<u8>); 2] {
    let User { name, uid, gid } = user;
    let [passwd, group] =
        others.unwrap_or(["nobody:x:65534:65534::/:/bin/false", "nogroup:x:65534:"]);
    let rest = |text: &str, id: &u32| -> String {
        let is_other = |line: &&str| {
            let fields: Vec<_> = line.split(':').collect();
            fields[0] != name && fields.get(2) != Some(&&*id.to_string())
        };
        text.lines().filter(is_other).flat_map(|line| ["\n", line]).chain(["\n"]).collect()
    };
    let [home, shell] = [home, shell].map(|it| it.as_os_str().as_encoded_bytes());
    let start = format!("{name}:x:{uid}:{gid}::");
    [
        (
            "/etc/passwd".into(),
            [start.as_bytes(), home, b":", shell, rest(passwd, uid).as_bytes()].concat(),
        ),
        ("/etc/group".into(), format!("{name}:x:{gid}:{}", rest(group, gid)).into()),
    ]
}

/// What bubblewrap's box needs to resolve names. An engine makes its own.
pub fn name_files(shares_network: bool) -> Vec<(PathBuf, Vec<u8>)> {
    if shares_network {
        // Copies, since `resolv.conf` is often a link into `/run`.
        let copy = |file: &str| Some((file.into(), std::fs::read(file).ok()?));
        return ["/etc/hosts", "/etc/resolv.conf"].into_iter().filter_map(copy).collect();
    }
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    vec![(
        "/etc/hosts".into(),
        format!("127.0.0.1 localhost {}\n::1 localhost\n", host.trim()).into(),
    )]
}
