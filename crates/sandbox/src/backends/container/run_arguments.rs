//! Turns a box's plan into the arguments of `docker run` or `podman run`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::backends::container::engine::{EngineKind, EngineMode};
use crate::plan::{BoxNetwork, BoxPlan, Mount, MountSource, Privilege, User, scratch_size};

/// The arguments from `run` to the image. Any that follow go to the box's first process.
pub fn run_arguments(
    kind: EngineKind,
    mode: EngineMode,
    image: &str,
    plan: &BoxPlan,
) -> Vec<OsString> {
    let mut args = isolation_options(kind, mode, plan);
    if let Some(name) = &plan.name {
        args.push(format!("--name={name}").into());
    }
    if let Some(bytes) = plan.limits.memory {
        // The second is for memory and swap together.
        args.extend(
            [format!("--memory={bytes}"), format!("--memory-swap={bytes}")].map(Into::into),
        );
    }
    args.extend(plan.limits.processes.map(|count| format!("--pids-limit={count}").into()));
    if plan.network == BoxNetwork::Private {
        for (address, names) in &plan.own_names {
            args.extend(names.iter().map(|name| format!("--add-host={name}:{address}").into()));
        }
    }
    if mode == EngineMode::Rootful {
        args.extend(device_groups(plan).iter().map(|group| format!("--group-add={group}").into()));
    }
    // An engine refuses two mounts at one path, so only the last is kept.
    let mut mounts: BTreeMap<&Path, &MountSource> = BTreeMap::new();
    mounts.extend(plan.mounts.iter().map(|mount| (&*mount.at, &mount.source)));
    args.extend(mounts.into_iter().filter_map(|(at, source)| mount_option(at, source)));
    args.extend(["--entrypoint".into(), plan.init.clone().into(), image.into()]);
    args
}

/// The groups that own the box's devices, of those that the user is in. An engine drops them.
fn device_groups(plan: &BoxPlan) -> BTreeSet<u32> {
    let group_of = |mount: &Mount| match &mount.source {
        MountSource::Device(file) => Some(file.metadata().ok()?.gid()),
        _ => None,
    };
    let is_users = |group: &u32| {
        rustix::process::getgroups().unwrap_or_default().iter().any(|gid| gid.as_raw() == *group)
    };
    plan.mounts.iter().filter_map(group_of).filter(is_users).collect()
}

/// `run`, and the options for the network, the user and their privileges.
fn isolation_options(kind: EngineKind, mode: EngineMode, plan: &BoxPlan) -> Vec<OsString> {
    let network = match plan.network {
        BoxNetwork::Host => "--network=host",
        BoxNetwork::Private => "--network=none",
    };
    let User { uid, gid, .. } = plan.user;
    let user = format!("--user={uid}:{gid}");
    let mut options = vec![
        "run",
        "--rm",
        "--interactive",
        "--pull=never",
        network,
        &user,
        "--workdir=/",
        "--shm-size=1g",
        // Labelling for SELinux would change the user's own files.
        "--security-opt=label=disable",
        // A log would keep all that passes over the channel.
        "--log-driver=none",
        "--no-healthcheck",
        "--sig-proxy=false",
        "--label=runpen=box",
    ];
    if plan.privilege == Privilege::User {
        options.extend(["--cap-drop=ALL", "--security-opt=no-new-privileges"]);
    }
    match kind {
        EngineKind::Docker => {
            if plan.network == BoxNetwork::Private && Path::new("/proc/sys/net/ipv6").exists() {
                // Some servers listen on `::1` alone.
                options.push("--sysctl=net.ipv6.conf.lo.disable_ipv6=0");
            }
        }
        EngineKind::Podman => {
            options.extend(["--http-proxy=false", "--detach-keys="]);
            if mode == EngineMode::Rootless && plan.privilege == Privilege::User {
                options.push("--userns=keep-id");
            }
        }
    }
    options.into_iter().map(OsString::from).collect()
}

/// `None` for a link, which the helper makes, and for an overlay, which no container has.
fn mount_option(at: &Path, source: &MountSource) -> Option<OsString> {
    let bind = |from: &Path, suffix: &str| {
        let fields = [b"--mount=type=bind".to_vec(), csv_field("src", from), csv_field("dst", at)];
        let mut option = OsString::from_vec(fields.join(&b','));
        option.push(suffix);
        option
    };
    Some(match source {
        MountSource::ReadOnly(from) => bind(from, ",readonly"),
        MountSource::Writable(from) => bind(from, ""),
        MountSource::Hidden => bind("/dev/null".as_ref(), ",readonly"),
        MountSource::Device(from) => format!("--device={}:{}", from.display(), at.display()).into(),
        MountSource::Scratch => {
            format!("--tmpfs={}:rw,exec,mode=1777,size={}", at.display(), scratch_size(at)).into()
        }
        MountSource::Symlink(_) | MountSource::Overlay { .. } => return None,
    })
}

/// `--mount` is a line of CSV, and a path may have commas and quotes.
fn csv_field(name: &str, path: &Path) -> Vec<u8> {
    let parts: Vec<_> = path.as_os_str().as_bytes().split(|byte| *byte == b'"').collect();
    [b"\"", name.as_bytes(), b"=", &parts.join(&b"\"\""[..]), b"\""].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CgroupPlacement, ResourceLimits};

    fn plan() -> BoxPlan {
        BoxPlan {
            user: User { name: "ann".into(), uid: 1000, gid: 100 },
            mounts: Vec::new(),
            init: "/init".into(),
            network: BoxNetwork::Private,
            own_names: Vec::new(),
            privilege: Privilege::User,
            name: None,
            limits: ResourceLimits::default(),
            cgroup: CgroupPlacement::Inherited,
        }
    }

    #[test]
    fn the_last_mount_at_a_path_wins() {
        let mounts = vec![Mount::read_only("/at"), Mount::new("/at", MountSource::Scratch)];
        let plan = BoxPlan { mounts, name: Some("shop".into()), ..plan() };
        let args = run_arguments(EngineKind::Podman, EngineMode::Rootless, "image", &plan);
        assert_eq!(
            args.join(" ".as_ref()),
            "run --rm --interactive --pull=never --network=none --user=1000:100 --workdir=/ \
             --shm-size=1g --security-opt=label=disable --log-driver=none --no-healthcheck \
             --sig-proxy=false --label=runpen=box --cap-drop=ALL --security-opt=no-new-privileges \
             --http-proxy=false --detach-keys= --userns=keep-id --name=shop \
             --tmpfs=/at:rw,exec,mode=1777,size=67108864 --entrypoint /init image"
        );
    }

    #[test]
    fn options_follow_the_engine_the_privilege_and_the_network() {
        use EngineKind::{Docker, Podman};
        use EngineMode::{Rootful, Rootless};
        let usual = plan();
        let admin = BoxPlan { privilege: Privilege::Admin, ..plan() };
        let on_host = BoxPlan { network: BoxNetwork::Host, ..plan() };
        let limits = ResourceLimits { memory: Some(4096), processes: Some(20) };
        let limited = BoxPlan { limits, ..plan() };
        for (kind, mode, plan, option, is_expected) in [
            (Docker, Rootful, &limited, "--memory=4096", true),
            (Docker, Rootful, &limited, "--memory-swap=4096", true),
            (Podman, Rootless, &limited, "--pids-limit=20", true),
            (Docker, Rootful, &usual, "--cap-drop=ALL", true),
            (Docker, Rootful, &admin, "--cap-drop=ALL", false),
            (Docker, Rootful, &usual, "--network=none", true),
            (Docker, Rootful, &on_host, "--network=host", true),
            (Docker, Rootful, &on_host, "--sysctl=net.ipv6.conf.lo.disable_ipv6=0", false),
            (Docker, Rootless, &usual, "--userns=keep-id", false),
            (Podman, Rootful, &usual, "--userns=keep-id", false),
            (Podman, Rootless, &admin, "--userns=keep-id", false),
        ] {
            let args = run_arguments(kind, mode, "image", plan);
            assert_eq!(args.contains(&option.into()), is_expected, "{option} in {args:?}");
        }
    }

    #[test]
    fn each_kind_of_mount_has_its_option() {
        for (source, expected) in [
            (
                MountSource::ReadOnly("/from".into()),
                Some(r#"--mount=type=bind,"src=/from","dst=/at",readonly"#),
            ),
            (
                MountSource::Writable(r#"/a,"b""#.into()),
                Some(r#"--mount=type=bind,"src=/a,""b""","dst=/at""#),
            ),
            (MountSource::Hidden, Some(r#"--mount=type=bind,"src=/dev/null","dst=/at",readonly"#)),
            (MountSource::Device("/dev/kvm".into()), Some("--device=/dev/kvm:/at")),
            (MountSource::Symlink("target".into()), None),
        ] {
            assert_eq!(mount_option("/at".as_ref(), &source), expected.map(OsString::from));
        }
    }
}
