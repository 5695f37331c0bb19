//! The user's `kubectl`, by which alone runpen reaches a cluster.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_host::{Error, ErrorKind, Machine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const REQUEST_TIMEOUT: &str = "--request-timeout=60s";

#[derive(Clone, Serialize, Deserialize)]
pub struct Kubectl {
    program: PathBuf,
    /// The options that choose the context and the namespace.
    options: Vec<String>,
}

impl Kubectl {
    /// With no `context` or `namespace`, kubectl's current one holds.
    pub fn find(
        machine: &Machine,
        project: &Path,
        context: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Self, Error> {
        let program = machine.find_trusted("kubectl", &[project]).ok_or_else(|| {
            Error::not_found(
                "`--on kubernetes` needs `kubectl`, which is not on your PATH outside the project",
            )
            .hint("install it, and check that `kubectl get pods` works")
        })?;
        let context = context.map(|name| format!("--context={name}"));
        let namespace = namespace.map(|name| format!("--namespace={name}"));
        Ok(Self { program, options: context.into_iter().chain(namespace).collect() })
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.options).args(args);
        command
    }

    /// A command that ends even if the cluster does not answer.
    pub fn request(&self, args: &[&str]) -> Command {
        self.command(&[&[REQUEST_TIMEOUT], args].concat())
    }

    /// Runs a program in a container, with its input open. The caller adds the program.
    pub fn exec(&self, pod: &str, container: &str) -> Command {
        self.command(&["exec", "--stdin", pod, "--container", container, "--"])
    }

    /// Gives an object to `create` or `apply`.
    pub fn submit(&self, verb: &str, object: &Value) -> Result<(), Error> {
        let command = self.request(&[verb, "--validate=false", "--filename=-"]);
        output_of(command, object.to_string().as_bytes()).map(drop)
    }
}

/// What a `kubectl` command prints, or else its complaint as an error.
pub fn output_of(mut command: Command, input: &[u8]) -> Result<String, Error> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A kubectl that has ended early says why.
        let _ = stdin.write_all(input);
    }
    let output = child.wait_with_output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let complaint = last_words(&String::from_utf8_lossy(&output.stderr));
    Err(Error::new(ErrorKind::Sandbox, "kubectl failed").cause(complaint))
}

/// The end of what kubectl, or a program that it ran, has printed.
pub fn last_words(stderr: &str) -> String {
    let lines: Vec<_> = stderr.lines().filter(|line| !line.contains("Unhandled Error")).collect();
    lines[lines.len().saturating_sub(3)..].join("; ").chars().take(1000).collect()
}
