//! The built-in image: its recipe, and when it is built again.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use runpen_files::Dir;
use runpen_host::{Error, ErrorKind, Reporter};
use sha2::{Digest, Sha256};

use crate::backends::container::engine::Engine;

pub const BUILT_IN: &str = "localhost/runpen:latest";
const RECIPE_LABEL: &str = "runpen.recipe";
const BUILT_LABEL: &str = "runpen.built";
const MAX_AGE_S: u64 = 48 * 3600;
/// After a refresh has failed, runs are not held up by another for this long.
const RETRY_AFTER_S: u64 = 3600;
const PROXIES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];

/// What can be left out, each with the command that installs it.
pub const TOOLCHAINS: [(&str, &str); 5] = [
    ("build", "install build-essential pkg-config"),
    (
        "python",
        "install python3 python3-pip python3-venv python-is-python3 && python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv && ln -s /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin",
    ),
    // Debian's own Gradle is too old for today's projects, but better than none.
    (
        "java",
        "install default-jdk-headless maven && if curl -fsSLo /tmp/gradle.zip https://services.gradle.org/distributions/gradle-8.14.3-bin.zip; then unzip -q /tmp/gradle.zip -d /opt && rm /tmp/gradle.zip && ln -s /opt/gradle-*/bin/gradle /usr/local/bin; else install gradle; fi",
    ),
    ("gh", "install gh"),
    ("glab", "install glab"),
];

#[derive(Clone, Debug)]
pub struct Recipe {
    pub base: String,
    /// Certificates to trust besides the usual ones.
    pub certificates: Vec<u8>,
    pub without: Vec<String>,
    /// The commands that install the agents.
    pub agents: Vec<String>,
}

impl Recipe {
    pub const DEFAULT_BASE: &str = "docker.io/library/debian:trixie-slim";

    /// It has no heredoc and no cache mount, which Debian's engines lack.
    fn text(&self) -> String {
        let run = |command: &str| {
            format!(
                "RUN install() {{ apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \"$@\" && rm -rf /var/lib/apt/lists/*; }} && {command}\n"
            )
        };
        let mut text = format!(
            "FROM {}\nLABEL runpen=image\nCOPY ca.pem /usr/local/share/ca-certificates/runpen-extra.crt\n",
            self.base
        );
        text += &run("install ca-certificates && update-ca-certificates");
        text += "ENV LANG=C.UTF-8 NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt UV_NATIVE_TLS=1\n";
        text += &run(
            "install bash zsh git openssh-client curl less procps ripgrep jq unzip nodejs npm && npm install -g pnpm@10 yarn",
        );
        text.extend(
            TOOLCHAINS
                .iter()
                .filter(|(name, _)| !self.without.iter().any(|it| it == name))
                .map(|(_, it)| run(it)),
        );
        // A new value has the engine run only this last step again.
        text + &format!(
            "ARG AGENTS_AT\nRUN {} && rm -rf /root/.npm\n",
            self.agents.iter().map(String::as_str).chain(["true"]).collect::<Vec<_>>().join(" && ")
        )
    }

    fn hash(&self) -> String {
        short_hash(&[self.text().as_bytes(), &self.certificates].concat())
    }
}

/// The first 12 hex digits of the SHA-256.
pub fn short_hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn now_s() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Engine {
    fn inspect(&self, image: &str, format: &str) -> Option<String> {
        self.ask(&["image", "inspect", "--format", format, "--", image]).ok()
    }

    pub fn image_id(&self, image: &str) -> Option<String> {
        self.inspect(image, "{{.Id}}")
    }

    /// Shows its progress on standard error.
    fn show(&self, args: &[&str]) -> bool {
        self.command().args(args).stdout(io::stderr()).status().is_ok_and(|it| it.success())
    }

    /// The id of any image, which is fetched if it is not here.
    pub fn any_image(&self, image: &str) -> Result<String, Error> {
        let fetched = || self.show(&["pull", "--", image]).then(|| self.image_id(image)).flatten();
        self.image_id(image).or_else(fetched).ok_or_else(|| {
            Error::new(
                ErrorKind::Sandbox,
                format!("there is no image `{image}`, and it cannot be pulled"),
            )
            .hint(format!("{} images", self.kind.name()))
        })
    }

    /// The id of the built-in image, built if need be. `folder` is for the recipe and the lock.
    pub fn built_in_image(
        &self,
        recipe: &Recipe,
        is_forced: bool,
        folder: &Path,
        reporter: &dyn Reporter,
    ) -> Result<String, Error> {
        let name = self.kind.name();
        let failed = |error: io::Error| {
            Error::new(
                ErrorKind::Sandbox,
                "the box did not start: cannot prepare the image's recipe",
            )
            .cause(error)
        };
        runpen_files::create_private_dir(folder).map_err(failed)?;
        let turn = std::fs::File::create(folder.join("build.lock")).map_err(failed)?;
        if turn.try_lock().is_err() {
            reporter.note("waiting for another run, which is checking or building the image");
            turn.lock().map_err(failed)?;
        }
        let format = format!(
            r#"{{{{.Id}}}} {{{{index .Config.Labels "{RECIPE_LABEL}"}}}} {{{{index .Config.Labels "{BUILT_LABEL}"}}}}"#
        );
        let facts = self.inspect(BUILT_IN, &format).unwrap_or_default();
        let mut facts = facts.split(' ');
        let (old, its_hash) = (facts.next().filter(|it| !it.is_empty()), facts.next());
        let age = now_s().saturating_sub(facts.next().and_then(|it| it.parse().ok()).unwrap_or(0));
        let (hash, failure) =
            (recipe.hash(), folder.join(format!("{name}-failed-{}", recipe.hash())));
        let has_just_failed = failure
            .metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|it| it.elapsed().unwrap_or_default().as_secs() < RETRY_AFTER_S);
        let kept = || {
            reporter.warn(
                "the image could not be refreshed, so the old one is used; to try again, add `--rebuild`",
            )
        };
        reporter.note(&match old {
            None => format!("building the image for {name}; this takes some minutes, once"),
            Some(_) if is_forced => "building the image again, as `--rebuild` asks".into(),
            Some(old) if its_hash == Some(&hash) && age < MAX_AGE_S => return Ok(old.into()),
            Some(old) if has_just_failed => {
                kept();
                return Ok(old.into());
            }
            Some(_) if its_hash == Some(&hash) => {
                "updating the image's agents, which are over 48 hours old".into()
            }
            Some(_) => "building the image again, since its recipe has changed".into(),
        });

        let context = Dir::open(folder).and_then(|it| it.make_dir("recipe")).map_err(failed)?;
        context.write("Dockerfile", recipe.text().as_bytes(), 0o644).map_err(failed)?;
        context.write("ca.pem", &recipe.certificates, 0o644).map_err(failed)?;
        let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut args = vec![
            "build".into(),
            "--force-rm".into(),
            "--network=host".into(),
            format!("--tag={BUILT_IN}"),
            format!("--build-arg=AGENTS_AT={}", moment.as_nanos()),
            format!("--label={RECIPE_LABEL}={hash}"),
            format!("--label={BUILT_LABEL}={}", moment.as_secs()),
        ];
        args.extend(is_forced.then(|| "--no-cache".into()));
        args.extend(
            PROXIES.iter().filter(|it| self.has_variable(it)).map(|it| format!("--build-arg={it}")),
        );
        args.push(folder.join("recipe").to_string_lossy().into_owned());
        let is_built = self.show(&args.iter().map(String::as_str).collect::<Vec<_>>());
        let _ =
            if is_built { std::fs::remove_file(&failure) } else { std::fs::write(&failure, "") };
        if is_built {
            // After a failure, what is dangling is the progress that the next try goes on from.
            let _ = self.ask(&["image", "prune", "--force", "--filter", "label=runpen=image"]);
        } else if old.is_some() {
            kept();
        }
        self.image_id(BUILT_IN).ok_or_else(|| Error::new(ErrorKind::Sandbox, "the image could not be built; the cause is above").hint("behind a company proxy, set `image.ca` in runpen's config.toml; `image.base` and `image.without` avoid a step that fails"))
    }
}
