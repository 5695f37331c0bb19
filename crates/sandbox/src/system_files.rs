//! The part of the host's system that every box has.

use std::path::{Path, PathBuf};

use crate::plan::User;
use crate::{Mount, MountSource};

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
];
const ETC_PREFIXES: &[&str] = &["java", "python"];

pub fn system_mounts() -> Vec<Mount> {
    let mut mounts: Vec<_> =
        ["/tmp", "/var/tmp", "/run"].map(|at| Mount::new(at, MountSource::Scratch)).into();
    for folder in SYSTEM_FOLDERS.map(Path::new) {
        match folder.read_link() {
            Ok(target) => mounts.push(Mount::new(folder, MountSource::Symlink(target))),
            Err(_) if folder.exists() => mounts.push(Mount::read_only(folder)),
            Err(_) => {}
        }
    }
    let by_prefix = std::fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
        ETC_PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
    });
    let listed = ETC.iter().map(|name| Path::new("/etc").join(name));
    mounts.extend(listed.chain(by_prefix.map(|entry| entry.path())).filter_map(etc_mount));
    mounts
}

/// Shows a path in the host's `/etc` to a box that has the host's `/usr`, if the path exists.
pub fn etc_mount(path: PathBuf) -> Option<Mount> {
    let target = path.canonicalize().ok()?;
    if !target.starts_with("/usr") {
        return Some(Mount::read_only(path));
    }
    // Programs take the time zone's name from this link. A link is also cheaper than a mount.
    let link = path.read_link().ok().filter(|link| link.starts_with("/usr"));
    Some(Mount::new(path, MountSource::Symlink(link.unwrap_or(target))))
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
