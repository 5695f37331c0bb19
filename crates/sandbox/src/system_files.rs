//! The part of the host's system that every box has.

use std::path::{Path, PathBuf};

use crate::plan::{Mount, MountSource, User};
use crate::system_shells::uncovering_mounts;

/// Where programs and libraries live.
pub(crate) const SYSTEM_FOLDERS: [&str; 9] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];

/// The parts of `/etc` that a box has unless it gets a copy of that folder: one that only tries
/// something out, or that replays a run of version 0.1.0.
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
/// A box also gets each entry of `/etc` whose name starts with one of these.
const ETC_PREFIXES: &[&str] = &["java", "python"];

/// The parts of `/sys` that describe hardware. The others hold the firmware's data, the kernel's
/// debugging aids and the host's cgroups.
const HARDWARE: [&str; 7] = ["block", "bus", "class", "dev", "devices", "kernel/mm", "module"];

/// What programs read in order to learn of processors, memory and devices.
pub fn hardware_mounts() -> Vec<Mount> {
    let folders = HARDWARE.iter().map(|name| Path::new("/sys").join(name));
    folders.filter(|folder| folder.read_dir().is_ok()).map(Mount::read_only).collect()
}

/// The host's programs, libraries and harmless parts of `/etc`, and empty temporary folders.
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
    mounts.extend(uncovering_mounts());
    let by_prefix = std::fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
        ETC_PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
    });
    let listed = ETC.iter().map(|name| Path::new("/etc").join(name));
    mounts.extend(listed.chain(by_prefix.map(|entry| entry.path())).filter_map(etc_mount));
    mounts
}

/// Shows a path in the host's `/etc` to a box that has the host's `/usr`, if the path exists.
fn etc_mount(path: PathBuf) -> Option<Mount> {
    let target = path.canonicalize().ok()?;
    if !target.starts_with("/usr") {
        return Some(Mount::read_only(path));
    }
    // Programs take the time zone's name from this link. A link is also cheaper than a mount.
    let link = path.read_link().ok().filter(|link| link.starts_with("/usr"));
    Some(Mount::new(path, MountSource::Symlink(link.unwrap_or(target))))
}

/// `/etc/passwd` and `/etc/group`, each with its content. `in_image` is an image's own text of those
/// two files, in which the user replaces any entry with the same name or id.
pub fn account_files(
    user: &User,
    home: &Path,
    shell: &Path,
    in_image: Option<[&str; 2]>,
) -> [(PathBuf, Vec<u8>); 2] {
    let User { name, uid, gid } = user;
    let [users, groups] =
        in_image.unwrap_or(["nobody:x:65534:65534::/:/bin/false", "nogroup:x:65534:"]);
    let passwd = [
        format!("{name}:x:{uid}:{gid}::").as_bytes(),
        home.as_os_str().as_encoded_bytes(),
        b":",
        shell.as_os_str().as_encoded_bytes(),
        b"\n",
        other_entries(users, name, *uid).as_bytes(),
    ]
    .concat();
    let group = format!("{name}:x:{gid}:\n{}", other_entries(groups, name, *gid));
    [("/etc/passwd".into(), passwd), ("/etc/group".into(), group.into())]
}

/// The lines of a `passwd` or `group` file that have neither this name nor this id.
fn other_entries(text: &str, name: &str, id: u32) -> String {
    let id = id.to_string();
    let is_other = |line: &&str| {
        let fields: Vec<_> = line.split(':').collect();
        fields[0] != name && fields.get(2) != Some(&id.as_str())
    };
    text.lines().filter(is_other).flat_map(|line| [line, "\n"]).collect()
}
