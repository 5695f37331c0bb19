//! What the scanner finds in a script: simple commands, their words, and the functions it defines.

#[derive(Clone, Debug, Default)]
pub struct Word {
    /// The word without its quotes. Expansions are left as they were typed.
    pub text: String,
    pub has_expansion: bool,
    pub has_quotes: bool,
}

/// A command's name with its arguments.
#[derive(Clone, Debug)]
pub struct SimpleCommand {
    /// Never empty. Assignments and redirections are not among the words.
    pub words: Vec<Word>,
    /// Whether the command runs in a subshell, so that a `cd` ends with it.
    pub in_subshell: bool,
    /// Whether `&&` follows, so that what comes next runs only if this command succeeds.
    pub is_before_and: bool,
    /// Whether `&` follows, so that nothing waits for this command.
    pub is_background: bool,
}

impl SimpleCommand {
    pub fn name(&self) -> &str {
        &self.words[0].text
    }

    pub fn args(&self) -> impl Iterator<Item = &str> {
        self.words[1..].iter().map(|word| &*word.text)
    }

    /// The name and arguments behind programs that only start another, such as `timeout 5`. The
    /// result is never empty.
    pub fn without_launchers(&self) -> &[Word] {
        let is_launcher_argument = |word: &Word| {
            word.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.text.contains('=')
        };
        let mut words = &self.words[..];
        while matches!(&*words[0].text, "timeout" | "env" | "exec" | "nice" | "nohup")
            && let Some(index) = words[1..].iter().position(|word| !is_launcher_argument(word))
        {
            words = &words[index + 1..];
        }
        words
    }

    /// The name and arguments behind `builtin` or `command`. The result is never empty.
    pub fn without_builtin_prefix(&self) -> &[Word] {
        let is_prefix = |word: &&Word| matches!(&*word.text, "builtin" | "command");
        let prefix_len = self.words.iter().take_while(is_prefix).count();
        &self.words[prefix_len.min(self.words.len() - 1)..]
    }

    /// Whether this is `cd` or one of its like.
    pub fn changes_directory(&self) -> bool {
        matches!(&*self.without_builtin_prefix()[0].text, "cd" | "pushd" | "popd" | "chdir")
    }
}

#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command, however deeply it is nested. A substituted command comes before the
    /// command that it is part of.
    pub commands: Vec<SimpleCommand>,
    /// The names of the functions that the script defines.
    pub functions: Vec<String>,
}

impl Script {
    pub fn defines_function(&self, name: &str) -> bool {
        self.functions.iter().any(|function| function == name)
    }
}
