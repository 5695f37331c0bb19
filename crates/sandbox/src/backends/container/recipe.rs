//! The recipe of the built-in image.
//!
//! The recipe's text is hashed, so any change to it has every user build the image again.

use crate::hash::short_hash;

/// The toolchains that a user can leave out, each with the command that installs it.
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

/// What goes into the built-in image.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The image to start from. It must have `apt-get`.
    pub base: String,
    /// Certificates to trust besides the usual ones.
    pub certificates: Vec<u8>,
    /// The names of the [`TOOLCHAINS`] to leave out.
    pub without: Vec<String>,
    /// The commands that install the agents.
    pub agents: Vec<String>,
}

impl Recipe {
    pub const DEFAULT_BASE: &str = "docker.io/library/debian:trixie-slim";

    /// The Dockerfile has no heredoc and no cache mount, which Debian's engines lack.
    pub(super) fn dockerfile(&self) -> String {
        let mut text = format!(
            "FROM {}\nLABEL runpen=image\nCOPY ca.pem /usr/local/share/ca-certificates/runpen-extra.crt\n",
            self.base
        );
        text += &run_step("install ca-certificates && update-ca-certificates");
        text += "ENV LANG=C.UTF-8 NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt UV_NATIVE_TLS=1\n";
        text += &run_step(
            "install bash zsh git openssh-client curl less procps ripgrep jq unzip nodejs npm && npm install -g pnpm@10 yarn",
        );
        for (name, command) in TOOLCHAINS {
            if !self.without.iter().any(|left_out| left_out == name) {
                text += &run_step(command);
            }
        }
        let agents: Vec<_> = self.agents.iter().map(String::as_str).chain(["true"]).collect();
        // A new value of `AGENTS_AT` has the engine run only this last step again.
        text + &format!("ARG AGENTS_AT\nRUN {} && rm -rf /root/.npm\n", agents.join(" && "))
    }

    pub(super) fn hash(&self) -> String {
        short_hash(&[self.dockerfile().as_bytes(), &self.certificates].concat())
    }
}

/// A `RUN` line, in which `command` can call `install` to get Debian's packages.
fn run_step(command: &str) -> String {
    format!(
        "RUN install() {{ apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \"$@\" && rm -rf /var/lib/apt/lists/*; }} && {command}\n"
    )
}
