//! The `[shell]` section of the user's settings.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::guards::Guard;

#[derive(Clone)]
pub struct Settings {
    /// Whether the user's rc files are read at all.
    pub rc: bool,
    pub shadow: Shadow,
    pub guards: Vec<Guard>,
    pub cd: CdMode,
    /// How long the rc files may take.
    pub timeout: Duration,
    /// Whether the rc files are read on a terminal.
    pub terminal: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rc: true,
            shadow: Shadow::default(),
            guards: Vec::new(),
            cd: CdMode::Warn,
            timeout: Duration::from_secs(10),
            terminal: false,
        }
    }
}

/// Which of the user's names the agent gets even though they hide a real command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shadow {
    Only(Vec<String>),
    All,
}

impl Default for Shadow {
    fn default() -> Self {
        Self::Only(Vec::new())
    }
}

impl Shadow {
    pub(crate) fn allows(&self, name: &str) -> bool {
        match self {
            Self::Only(names) => names.iter().any(|allowed| allowed == name),
            Self::All => true,
        }
    }
}

/// What is done about a `cd` that the agent will forget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CdMode {
    /// Tell the model when a lost `cd` matters.
    Warn,
    /// Also refuse a `cd` out of the project, and git in the wrong directory.
    Strict,
    /// Say nothing to the model.
    #[default]
    Off,
}
