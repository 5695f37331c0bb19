//! What a box gets of the tools' settings, and what it does not.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use runpen_ca::Certificate;
use runpen_proxy::Origin;
use runpen_secrets::Secret;

#[derive(Default)]
pub struct Carried {
    pub files: Vec<CopiedFile>,
    pub variables: BTreeMap<String, String>,
    pub tokens: Vec<Token>,
    /// The origins that the user's own settings name as sources of packages.
    pub registries: Vec<Origin>,
    /// The certificates that the tools are told to trust.
    pub certificates: Vec<Certificate>,
    /// Whether a copy lacks a setting that named some of those, so that the box must be told of them.
    pub needs_certificates: bool,
    pub left_out: Vec<LeftOut>,
}

pub struct CopiedFile {
    /// The file on the host.
    pub source: PathBuf,
    /// Where the box's tool looks for the copy.
    pub in_box: PathBuf,
    pub text: String,
}

impl Carried {
    /// Whether a part of a URL's path or query has been cut out, since it may be a token.
    pub fn has_token_in_url(&self) -> bool {
        let texts = self.files.iter().map(|file| &file.text).chain(self.variables.values());
        let mut urls = texts
            .flat_map(|text| text.split_whitespace())
            .filter_map(|word| word.split_once("://"));
        urls.any(|(_, rest)| {
            rest.split_once('/').is_some_and(|(_, path)| path.contains(crate::urls::LEFT_OUT))
        })
    }
}

/// A token or a password that the box has a placeholder for.
pub struct Token {
    /// `TOOL:ID` or a variable's name, by which `--secret` can name it.
    pub name: String,
    pub placeholder: String,
    pub value: Secret,
    /// The registries that the user's settings have it for.
    pub origins: Vec<Origin>,
}

impl Token {
    /// Whether the value is unlikely to occur in other text, which masking it would spoil.
    pub fn is_distinctive(&self) -> bool {
        let value = self.value.expose();
        value.len() >= 20 || runpen_secrets::looks_generated(value)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeftOut {
    /// The setting and its file, a whole file, or a variable. It never has a value.
    pub what: String,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// `name` is a variable's, by which `--secret` could tie it to a host.
    MayBeSecret {
        name: Option<String>,
    },
    SecretInUrl,
    NoRegistry {
        name: String,
    },
    WantedByProject {
        name: String,
    },
    Planted,
    NotInBox(PathBuf),
    NotInImage,
    Replaced,
    InBundle,
    /// No box can have it. The text says why.
    Unusable(&'static str),
    /// Something that the user can mend. The text says what, and how.
    Problem(String),
}

impl Reason {
    /// Whether a command that works on the host may fail for it, or get its packages elsewhere.
    pub fn matters(&self) -> bool {
        !matches!(self, Self::Replaced | Self::InBundle | Self::Unusable(_))
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.what)?;
        match &self.reason {
            Reason::MayBeSecret { name: None } => f.write_str("it may be a secret"),
            Reason::MayBeSecret { name: Some(name) } => {
                write!(f, "it may be a secret; add `--secret {name}=HOST`, or `-e {name}` if it is none")
            }
            Reason::SecretInUrl => f.write_str(
                "a part of its URL may be a secret, so that URL leads nowhere; give the token as a password",
            ),
            Reason::NoRegistry { name } => {
                write!(f, "your own settings name no registry for it; add `--secret {name}=HOST`")
            }
            Reason::WantedByProject { name } => {
                write!(f, "the project cannot choose where a token goes; add `--secret {name}=HOST`")
            }
            Reason::Planted => f.write_str("the agent can write that file, so it cannot name a token, a file or a private host"),
            Reason::NotInBox(path) => {
                write!(f, "`{}` is not in the box; `--add-dir` puts it there", path.display())
            }
            Reason::NotInImage => f.write_str("it may need a program that the image lacks"),
            Reason::Replaced => f.write_str("the box has its own"),
            Reason::InBundle => f.write_str("its certificates are in the box's own bundle"),
            Reason::Unusable(why) => f.write_str(why),
            Reason::Problem(why) => f.write_str(why),
        }
    }
}
