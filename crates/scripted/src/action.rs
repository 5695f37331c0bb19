//! What the scripted model can ask an agent to do.

use std::path::PathBuf;

use serde_json::Value;

/// What the model wants done, in no agent's terms.
///
/// In any text of an action, `<<:START:>>` stands for the word after `START` in the newest tool
/// result that has `START`. That is how a script sends back a handle that the agent made up.
#[derive(Clone, Debug)]
pub enum Action {
    Shell(String),
    /// A directory, as the model writes it, and a command.
    ShellIn(String, String),
    Read(PathBuf),
    Edit {
        path: PathBuf,
        old: String,
        new: String,
    },
    /// A tool of an MCP server.
    Mcp {
        server: String,
        tool: String,
        input: Value,
    },
    /// A tool by the agent's own name for it.
    Tool(String, Value),
}
