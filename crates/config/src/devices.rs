//! Checks the values of `--device`.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use runpen_files::normalise;
use runpen_host::{Error, Reporter};
use rustix::fs::Access;

const DEV: &str = "/dev";
/// By these the box would read or type into the user's terminals, or read the machine's memory.
const REFUSED: [&str; 11] =
    ["input", "uinput", "pts", "ptmx", "tty", "console", "mem", "kmem", "port", "shm", "fd"];
const MAX_DEPTH: usize = 3;

/// The device files that `named` is, or holds.
pub fn devices_at(named: &Path) -> Result<Vec<PathBuf>, Error> {
    let refuse = |reason: &str| {
        Err(Error::usage(format!("`{}` cannot be given to the box: {reason}", named.display()))
            .hint("give `--device` a device such as `/dev/kvm`, or a folder of them such as `/dev/dri`"))
    };
    let path = normalise(named);
    let Ok(real) = path.canonicalize() else { return refuse("there is no such device") };
    if [&path, &real].iter().any(|path| !path.starts_with(DEV) || **path == *DEV) {
        return refuse("it is not below `/dev`");
    }
    if is_refused(&real) {
        return refuse("it would open your terminals or this machine's memory");
    }
    if real.metadata().is_ok_and(|meta| meta.file_type().is_block_device()) {
        return refuse("a disk holds all the files that the box must not have");
    }
    let mut devices = Vec::new();
    collect(&path, MAX_DEPTH, &mut devices);
    devices.sort();
    if devices.is_empty() { refuse("it is no device, and holds none") } else { Ok(devices) }
}

fn is_refused(real: &Path) -> bool {
    let name = real.strip_prefix(DEV).unwrap_or(real).to_string_lossy();
    let is_console = matches!(
        name.trim_end_matches(|c: char| c.is_ascii_digit()),
        "tty" | "vcs" | "vcsa" | "vcsu"
    );
    is_console || REFUSED.iter().any(|name| real.starts_with(Path::new(DEV).join(name)))
}

fn collect(path: &Path, depth_left: usize, devices: &mut Vec<PathBuf>) {
    let Ok(meta) = path.metadata() else { return };
    if meta.file_type().is_char_device() && path.canonicalize().is_ok_and(|real| !is_refused(&real))
    {
        devices.push(path.to_owned());
    } else if depth_left > 0 {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            collect(&entry.path(), depth_left - 1, devices);
        }
    }
}

/// The device files for all values of `--device`, each once.
pub fn devices(named: &[PathBuf], reporter: &dyn Reporter) -> Result<Vec<PathBuf>, Error> {
    let mut all = Vec::new();
    for path in named {
        let devices = devices_at(path)?;
        if devices.iter().all(|device| rustix::fs::access(device, Access::READ_OK).is_err()) {
            let path = path.display();
            reporter.warn(&format!(
                "you cannot open `{path}`, so neither can the box; join the group that owns it"
            ));
        }
        all.extend(devices);
    }
    all.sort();
    all.dedup();
    Ok(all)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_device_below_dev_is_taken() {
        assert_eq!(devices_at("/dev/./zero".as_ref()).unwrap(), [Path::new("/dev/zero")]);
        assert_eq!(
            ["/dev/tty2", "/dev/vcsa1", "/dev/ttyUSB0"].map(|path| is_refused(path.as_ref())),
            [true, true, false]
        );
        for (path, reason) in [
            ("/dev/not-there", "no such device"),
            ("/dev", "not below"),
            ("/dev/../etc", "not below"),
            ("/dev/pts", "your terminals"),
        ] {
            let error = devices_at(path.as_ref()).unwrap_err().to_string();
            assert!(error.contains(reason), "{path}: {error}");
        }
    }
}
