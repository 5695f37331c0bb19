//! Chooses what holds the agent, and gets it ready.
//!
//! Invariant: if no back end works, the run fails. It never goes on with no box.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_agents::NAMED;
use runpen_files::find_program;
use runpen_inbox::{Contents, RunFolder, SHELLS};
use runpen_sandbox::{
    BUILT_IN, Bubblewrap, Engine, EngineKind, Mount, Recipe, Toolchains, short_hash,
};
use runpen_store::StoredImage;

use runpen_shell::is_locale;

use crate::environment::Variables;
use crate::{Error, Machine, Voice, layout};

#[derive(Clone, Copy, PartialEq)]
pub enum WallWish {
    Auto,
    Bubblewrap,
    Engine(EngineKind),
}

pub struct ImageWish {
    /// In place of the built-in one.
    pub name: Option<String>,
    pub recipe: Recipe,
    pub rebuilds: bool,
    /// Nothing may be built or fetched.
    pub is_dry: bool,
}

#[derive(Clone)]
pub struct Container {
    pub engine: Engine,
    pub image: StoredImage,
    pub contents: Contents,
}

pub fn bubblewrap_works(machine: &Machine, writable: &[&Path]) -> Result<(), Error> {
    let bubblewrap = Bubblewrap::find(machine.search_path(), writable)?;
    // Trying it costs as much as starting it, so that is done once for each boot.
    let (mark, boot) = (
        machine.state.join("bubblewrap-works"),
        std::fs::read("/proc/sys/kernel/random/boot_id").ok(),
    );
    let has_engine = || {
        EngineKind::ALL.iter().any(|it| find_program(it.name(), machine.search_path()).is_some())
    };
    if has_engine() && (boot.is_none() || std::fs::read(&mark).ok() != boot) {
        bubblewrap.check(&layout::bare(machine, None)?)?;
        let _ = runpen_files::create_private_dir(&machine.state)
            .and_then(|()| std::fs::write(mark, boot.unwrap_or_default()));
    }
    Ok(())
}

/// `None` for bubblewrap.
pub fn choose_container(
    machine: &Machine,
    wish: WallWish,
    image: &ImageWish,
    writable: &[&Path],
    voice: &Voice<'_>,
) -> Result<Option<Container>, Error> {
    let find = |kind| Engine::find(kind, &machine.env, writable).map_err(Error::from);
    let engine = match wish {
        WallWish::Bubblewrap => return Ok(None),
        WallWish::Engine(kind) => find(kind)?,
        WallWish::Auto => {
            let wants_image = image.name.is_some() || image.rebuilds;
            let mut passed_over = match wants_image {
                true => Vec::new(),
                false => match bubblewrap_works(machine, writable) {
                    Ok(()) => return Ok(None),
                    Err(error) => vec![error],
                },
            };
            let Some(engine) = EngineKind::ALL
                .into_iter()
                .find_map(|kind| find(kind).map_err(|error| passed_over.push(error)).ok())
            else {
                let whys: Vec<_> = passed_over.iter().map(|it| &*it.message).collect();
                let fixes: Vec<_> =
                    passed_over.iter().filter_map(|it| it.hint.as_deref()).collect();
                return Err(Error::new(whys.join("; ")).hint(fixes.join("\nor: ")));
            };
            if let Some(Error { message, hint }) = passed_over.first().filter(|_| !wants_image) {
                let fix = hint
                    .as_ref()
                    .map(|it| format!("; bubblewrap starts much sooner: {it}"))
                    .unwrap_or_default();
                (voice.warn)(&format!("using {}, since {message}{fix}", engine.kind.name()));
            }
            engine
        }
    };
    let name = image.name.as_deref().unwrap_or(BUILT_IN);
    let id = match &image.name {
        _ if image.is_dry => engine.image_id(name),
        Some(name) => Some(engine.any_image(name)?),
        None => Some(engine.built_in_image(
            &image.recipe,
            image.rebuilds,
            &folder(machine),
            voice.note,
            voice.warn,
        )?),
    };
    let stored = StoredImage {
        engine: engine.kind.name().into(),
        name: name.into(),
        id: id.clone().unwrap_or_default(),
    };
    let container = Container { engine, image: stored, contents: Contents::default() };
    Ok(Some(if id.is_some() { container.looked_into(machine)? } else { container }))
}

pub fn folder(machine: &Machine) -> PathBuf {
    machine.state.join("containers")
}

/// What a box is made with.
#[derive(Clone)]
pub enum Wall {
    Bubblewrap(Bubblewrap),
    Container(Box<Container>),
}

impl Wall {
    pub fn new(
        machine: &Machine,
        container: Option<Container>,
        writable: &[&Path],
    ) -> Result<Self, Error> {
        Ok(match container {
            Some(container) => Self::Container(container.into()),
            None => Self::Bubblewrap(Bubblewrap::find(machine.search_path(), writable)?),
        })
    }

    pub fn container(&self) -> Option<&Container> {
        match self {
            Self::Bubblewrap(_) => None,
            Self::Container(container) => Some(container),
        }
    }

    /// Whether a box can start with this overlay.
    pub fn can_overlay(&self, machine: &Machine, mount: &Mount) -> bool {
        let (Self::Bubblewrap(bubblewrap), Ok(mut plan)) = (self, layout::bare(machine, None))
        else {
            return false;
        };
        plan.mounts.push(mount.clone());
        bubblewrap.check(&plan).is_ok()
    }
}

impl Container {
    /// The one that a run had, or as near to it as there is.
    pub fn again(
        machine: &Machine,
        image: &StoredImage,
        writable: &[&Path],
        notices: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let kind = EngineKind::ALL
            .into_iter()
            .find(|it| it.name() == image.engine)
            .unwrap_or(EngineKind::Docker);
        let engine = Engine::find(kind, &machine.env, writable)?;
        let mut image = image.clone();
        if engine.image_id(&image.id).is_none() {
            let gone = || {
                Error::new(format!("the run's image `{}` is gone", image.name))
                    .hint("pull or build it again")
            };
            image.id = engine.image_id(&image.name).ok_or_else(gone)?;
            notices
                .push(format!("the run's own image is gone, so today's `{}` was used", image.name));
        }
        Self { engine, image, contents: Contents::default() }.looked_into(machine)
    }

    /// An image never changes, so it is asked once.
    fn looked_into(mut self, machine: &Machine) -> Result<Self, Error> {
        let agents = NAMED
            .iter()
            .flat_map(|it| [it.name()].into_iter().chain(it.other_programs().iter().copied()));
        let names: Vec<_> =
            ["--describe", "opencode?"].into_iter().chain(SHELLS).chain(agents).collect();
        let file = folder(machine).join(format!(
            "image-{}",
            short_hash((self.image.id.clone() + &names.concat()).as_bytes())
        ));
        if let Some(kept) =
            std::fs::read(&file).ok().and_then(|it| serde_json::from_slice(&it).ok())
        {
            return Ok(Self { contents: kept, ..self });
        }
        let said =
            self.engine.probe(&self.image.id, &layout::bare(machine, Some(&self))?, &names)?;
        self.contents = serde_json::from_str(&said).map_err(|_| self.engine.diagnose(&said))?;
        let _ = runpen_files::replace_file(&file, said.as_bytes());
        Ok(self)
    }

    /// Puts the image's search path, shell and locale in place of the host's, whose tools it lacks.
    pub(crate) fn adapt(&self, env: &mut Variables) {
        env.retain(|name, _| !is_locale(name) && Toolchains::variables().all(|it| it != name));
        let path =
            self.contents.env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
        env.insert("PATH".into(), path.into());
        env.insert("SHELL".into(), self.shell_like(env.get("SHELL")).into());
    }

    pub fn shell_like(&self, own: Option<&OsString>) -> PathBuf {
        let wishes = own.map(Path::new).into_iter().chain(["bash", "sh"].map(Path::new));
        wishes.into_iter().find_map(|it| self.find(it)).unwrap_or("/bin/sh".into())
    }

    /// The image's program of the same name as `program`.
    pub fn find(&self, program: impl AsRef<Path>) -> Option<PathBuf> {
        let program = program.as_ref();
        let is_shim = program.starts_with(RunFolder::in_box().0);
        self.contents.programs.get(program.file_name()?.to_str()?).filter(|_| !is_shim).cloned()
    }
}
