//! Converts between a run's [`Launch`] and the [`StoredLaunch`] in its record.
//!
//! Both directions name every field, so a field that is added to one type must be decided on here.

use std::io;

use runpen_agent_shell::Shims;
use runpen_checkpoint::Patterns;
use runpen_files::OsText;
use runpen_secrets::Masker;
use runpen_store::{Fork, Hash, Objects, StoredLaunch};
use runpen_timeline::Timeline;

use crate::launch::definition::{
    Environment, Folders, ForkPoint, Launch, LaunchNetwork, LaunchProgram, Lineage,
    NamedInSettings, TerminalUse,
};

/// The stored copy of the agent's home, from which a replay or a fork makes its own.
#[derive(Default)]
pub struct HomeSnapshot {
    /// `None` if runpen made no home.
    pub tree: Option<Hash>,
    /// What the run needed of each persistent folder, by that folder's path in the home.
    pub persistent_trees: Vec<(OsText, Hash)>,
    /// Persistent folders that are not stored, since today's will do: each on the host, and in the box.
    pub read_only_mounts: Vec<(OsText, OsText)>,
}

impl Launch {
    /// The only way to the stored form, so that nothing is stored unmasked. A fork's history goes
    /// into `objects`.
    pub fn to_stored(
        &self,
        home: HomeSnapshot,
        masker: &Masker,
        objects: &Objects,
    ) -> io::Result<StoredLaunch> {
        let mut masked = self.clone();
        masked.mask(masker);
        let Self {
            agent,
            program,
            folders,
            env,
            shims,
            named,
            network,
            terminal,
            host_setup,
            image,
            switches,
            lineage,
        } = masked;
        Ok(StoredLaunch {
            agent: agent.name().into(),
            profile: agent.profile().toml.map(|text| masker.mask_text(text)),
            program: program.path.into(),
            args: program.user_args,
            full_args: program.args,
            cwd: program.cwd.into(),
            command_cwd: program.command_cwd,
            prelude: program.prelude,
            umask: program.umask,
            home: folders.home.into(),
            roots: folders.roots,
            own_git_folder: folders.own_git_folder,
            project_mode: folders.project_mode,
            include: folders.patterns.include,
            exclude: folders.patterns.exclude,
            read_only_mounts: [folders.read_only_mounts, home.read_only_mounts].concat(),
            protected: folders.protected,
            persistent_dirs: folders.persistent_dirs,
            home_tree: home.tree,
            state_trees: home.persistent_trees,
            env: env.agent,
            command_env: env.commands,
            rc_env: env.rc,
            dot_env_except: env.dot_env_except,
            shells: shims.shells,
            agent_shell: shims.agent_shell,
            shim_in_passwd: shims.is_in_passwd,
            covers_shells: shims.covers_shells,
            mcp_programs: shims.mcp_programs,
            run_files: shims.files,
            servers: named.mcp_servers,
            programs: named.programs,
            packages: named.packages,
            gateway: network.gateway,
            loopback: network.loopback,
            host_proxy_port: network.host_proxy_port,
            reaches_only_model: network.reaches_only_model,
            has_credentials: network.has_credentials,
            stdin: terminal.stdin,
            on_terminal: terminal.outputs_on_terminal,
            interactive: terminal.is_interactive,
            host_setup,
            container: image,
            switches,
            parent: lineage.parent,
            fork: lineage.fork.map(|fork| fork.into_stored(objects)).transpose()?,
            branch: lineage.branch,
            continues: lineage.continues,
            imported: lineage.imported,
        })
    }

    /// The launch of a run that goes on from `recorded`, just as that was stored. To start it, use
    /// [`restart`](super::restart::restart), which fits it to this machine.
    pub fn from_stored(recorded: &Timeline) -> io::Result<Self> {
        let stored = recorded.launch.clone();
        let objects = &recorded.record.objects;
        Ok(Self {
            agent: recorded.agent,
            program: LaunchProgram {
                path: stored.program.0.into(),
                user_args: stored.args,
                args: stored.full_args,
                cwd: stored.cwd.0.into(),
                command_cwd: stored.command_cwd,
                prelude: stored.prelude,
                umask: stored.umask,
            },
            folders: Folders {
                home: stored.home.0.into(),
                roots: stored.roots,
                own_git_folder: stored.own_git_folder,
                project_mode: stored.project_mode,
                patterns: Patterns { include: stored.include, exclude: stored.exclude },
                read_only_mounts: stored.read_only_mounts,
                protected: stored.protected,
                persistent_dirs: stored.persistent_dirs,
            },
            env: Environment {
                agent: stored.env,
                commands: stored.command_env,
                rc: stored.rc_env,
                dot_env_except: stored.dot_env_except,
            },
            shims: Shims {
                shells: stored.shells,
                agent_shell: stored.agent_shell,
                is_in_passwd: stored.shim_in_passwd,
                covers_shells: stored.covers_shells,
                mcp_programs: stored.mcp_programs,
                files: stored.run_files,
            },
            named: NamedInSettings {
                mcp_servers: stored.servers,
                programs: stored.programs,
                packages: stored.packages,
            },
            network: LaunchNetwork {
                gateway: stored.gateway,
                loopback: stored.loopback,
                host_proxy_port: stored.host_proxy_port,
                reaches_only_model: stored.reaches_only_model,
                has_credentials: stored.has_credentials,
            },
            terminal: TerminalUse {
                stdin: stored.stdin,
                outputs_on_terminal: stored.on_terminal,
                is_interactive: stored.interactive,
            },
            host_setup: stored.host_setup,
            image: stored.container,
            switches: stored.switches,
            lineage: Lineage {
                parent: Some(recorded.id().to_owned()),
                fork: stored.fork.map(|fork| ForkPoint::from_stored(fork, objects)).transpose()?,
                branch: stored.branch,
                continues: None,
                imported: stored.imported,
            },
        })
    }
}

impl ForkPoint {
    fn into_stored(self, objects: &Objects) -> io::Result<Fork> {
        let Self {
            step,
            dialect,
            history,
            marker,
            directory,
            model,
            destination,
            adds_prompt,
            prompt,
            comparison,
            variant,
        } = self;
        Ok(Fork {
            step,
            dialect,
            history: objects.put(&history)?,
            marker,
            directory,
            model,
            destination,
            adds_prompt,
            prompt,
            comparison,
            variant,
        })
    }

    fn from_stored(fork: Fork, objects: &Objects) -> io::Result<Self> {
        let Fork {
            step,
            dialect,
            history,
            marker,
            directory,
            model,
            destination,
            adds_prompt,
            prompt,
            comparison,
            variant,
        } = fork;
        Ok(Self {
            step,
            dialect,
            history: objects.get(history)?,
            marker,
            directory,
            model,
            destination,
            adds_prompt,
            prompt,
            comparison,
            variant,
        })
    }
}
