//! The arguments with which the tests start each real agent.

/// The arguments that give a real agent a prompt with no terminal.
pub fn headless<'a>(agent: &'a str, prompt: &'a str) -> Vec<&'a str> {
    match agent {
        "claude" => vec![agent, "-p", prompt],
        "codex" => vec![agent, "exec", "--skip-git-repo-check", prompt],
        "gemini" => vec![agent, "--model", "gemini-3.8-flash", "-p", prompt],
        _ => vec![agent, "run", "--model", "anthropic/claude-sonnet-4-5", prompt],
    }
}

/// Like [`headless`], going on with the newest conversation.
pub fn resuming<'a>(agent: &'a str, prompt: &'a str) -> Vec<&'a str> {
    match agent {
        "codex" => vec![agent, "exec", "--skip-git-repo-check", "resume", "--last", prompt],
        "gemini" => [&headless(agent, prompt)[..], &["--resume", "latest"]].concat(),
        _ => [&headless(agent, prompt)[..], &["--continue"]].concat(),
    }
}

/// Like [`headless`], with the options that let the agent run commands although its permission
/// prompts are on.
pub fn approving<'a>(agent: &'a str, prompt: &'a str) -> Vec<&'a str> {
    let approvals: &[&str] = match agent {
        "claude" => &["--allowedTools=Bash,Edit,mcp__notes"],
        "codex" => &["--sandbox", "danger-full-access"],
        "gemini" => &["--yolo", "--skip-trust"],
        _ => &[],
    };
    [&headless(agent, prompt), approvals].concat()
}

/// These arguments, for a run with no box.
pub fn unboxed<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&["--box", "none"], args].concat()
}
