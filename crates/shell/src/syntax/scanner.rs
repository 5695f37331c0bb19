//! The scanner: one pass over a script, which never fails and nests only to a fixed depth.

use super::script::{Script, SimpleCommand, Word};
use crate::text::is_name_char;

const MAX_DEPTH: usize = 64;
/// Reserved words that take no argument, so that a command may follow.
#[rustfmt::skip]
const BEFORE_COMMAND: &[&str] = &[
    "if", "then", "else", "elif", "fi", "do", "done", "while", "until", "!", "{", "}", "time",
    "coproc", "noglob", "nocorrect", "always",
];

pub fn scan(text: &str) -> Script {
    let mut script = Script::default();
    Scanner::new(text, 0, &mut script).list(Scope::SameShell);
    script
}

/// Where a list of commands runs, and where it ends.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// In the shell itself, to the end of the text.
    SameShell,
    /// In a subshell, to the end of the text.
    Subshell,
    /// In a subshell, to the closing parenthesis.
    Parentheses,
}

/// How far the scanner has come in one list of commands.
struct List {
    scope: Scope,
    /// The words of the current command so far.
    words: Vec<Word>,
    /// Whether the current command reads from a pipe.
    is_piped: bool,
    /// How many `case` statements have not met their `esac` yet.
    open_cases: usize,
}

/// A here-document whose text starts after the next line end.
struct HereDocument {
    delimiter: String,
    has_expansions: bool,
}

struct Scanner<'a> {
    /// The text that has not been read yet.
    rest: &'a str,
    depth: usize,
    pending_documents: Vec<HereDocument>,
    script: &'a mut Script,
}

/// Moving through the text.
impl<'a> Scanner<'a> {
    fn new(rest: &'a str, depth: usize, script: &'a mut Script) -> Self {
        Self { rest, depth, pending_documents: Vec::new(), script }
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.peek()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// Moves past `prefix` if the text starts with it, and returns whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    /// Moves past the next `end`, and returns the text before it.
    fn take_until(&mut self, end: char) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    /// Like [`Scanner::take_until`], but a backslash escapes the character after it.
    fn take_unescaped_until(&mut self, end: char) -> String {
        let mut text = String::new();
        while let Some(c) = self.next()
            && c != end
        {
            text.extend(if c == '\\' { self.next() } else { Some(c) });
        }
        text
    }

    /// What has been read since `earlier` was the rest of the text.
    fn read_since(&self, earlier: &'a str) -> &'a str {
        &earlier[..earlier.len() - self.rest.len()]
    }

    /// Skips blanks, escaped line ends, and a comment up to its line's end.
    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        }
    }

    /// Calls `read` one level deeper. At the greatest depth, the rest of the text is dropped.
    fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        self.depth += 1;
        if self.depth < MAX_DEPTH {
            read(self);
        } else {
            self.rest = "";
        }
        self.depth -= 1;
    }

    /// Calls `read` on other text that belongs to the same script, such as the argument of `eval`.
    fn nested_in(&mut self, text: &str, read: impl FnOnce(&mut Scanner<'_>)) {
        Scanner::new(text, self.depth, self.script).nested(|scanner| read(scanner));
    }
}

/// Lists and commands.
impl Scanner<'_> {
    /// Reads commands until their scope ends.
    fn list(&mut self, scope: Scope) {
        let mut list = List { scope, words: Vec::new(), is_piped: false, open_cases: 0 };
        loop {
            self.skip_blanks();
            match self.peek() {
                // `<(` and `>(` start a word.
                Some('<' | '>') if !self.rest[1..].starts_with('(') => self.redirection(),
                Some('&') if self.rest.starts_with("&>") => self.redirection(),
                Some('(') if list.words.is_empty() && self.rest.starts_with("((") => {
                    self.skip_brackets()
                }
                Some('(') if list.words.is_empty() => {
                    self.next();
                    self.parenthesised_list();
                }
                Some('(') if self.rest[1..].trim_start().starts_with(')') => {
                    self.take_until(')');
                    self.script.functions.extend(list.words.drain(..).map(|word| word.text));
                }
                first @ (None | Some('\n' | ';' | '&' | '|' | ')')) => {
                    self.separator(first, &mut list);
                    if first.is_none() || first == Some(')') && scope == Scope::Parentheses {
                        return;
                    }
                }
                Some(_) => self.command_word(&mut list),
            }
        }
    }

    /// Reads a list whose opening parenthesis has been read.
    fn parenthesised_list(&mut self) {
        self.nested(|scanner| scanner.list(Scope::Parentheses));
    }

    /// Reads the operator that starts with `first`, and ends the current command.
    fn separator(&mut self, first: Option<char>, list: &mut List) {
        let is_and_or = self.eat("&&") || self.eat("||");
        let ends_case_branch = !is_and_or && (self.eat(";;&") || self.eat(";;") || self.eat(";&"));
        if !is_and_or && !ends_case_branch && !self.eat("|&") {
            self.next();
        }
        let is_pipe = !is_and_or && first == Some('|');
        let is_background = !is_and_or && first == Some('&');
        if !list.words.is_empty() {
            let in_subshell =
                list.scope != Scope::SameShell || list.is_piped || is_pipe || is_background;
            let words = std::mem::take(&mut list.words);
            let is_before_and = is_and_or && first == Some('&');
            self.add_command(SimpleCommand { words, in_subshell, is_before_and, is_background });
            list.is_piped = false;
        }
        list.is_piped |= is_pipe;
        if first == Some('\n') {
            self.here_documents();
        } else if ends_case_branch && list.open_cases > 0 && !self.skip_case_pattern() {
            list.open_cases -= 1;
        }
    }

    /// Reads a word, and adds it to the current command unless it is only syntax.
    fn command_word(&mut self, list: &mut List) {
        let typed = self.rest;
        let word = self.word();
        let is_descriptor =
            self.rest.starts_with(['<', '>']) && word.text.chars().all(|c| c.is_ascii_digit());
        if is_descriptor {
            return;
        }
        if list.words.is_empty()
            && (is_assignment(typed) || !word.has_quotes && self.reserved_word(&word.text, list))
        {
            return;
        }
        list.words.push(word);
    }

    /// Adds a command to the script. For an `eval`, the commands in its arguments follow.
    fn add_command(&mut self, command: SimpleCommand) {
        let scope = if command.in_subshell { Scope::Subshell } else { Scope::SameShell };
        let evaluated =
            (command.name() == "eval").then(|| command.args().collect::<Vec<_>>().join(" "));
        self.script.commands.push(command);
        // An `eval` within an `eval` is not followed. It could double the work at each level, and so
        // let a short script take for ever.
        if let Some(text) = evaluated
            && !text.contains("eval")
        {
            self.nested_in(&text, |scanner| scanner.list(scope));
        }
    }

    /// If `word` is a reserved word, reads what belongs to it and returns true.
    fn reserved_word(&mut self, word: &str, list: &mut List) -> bool {
        match word {
            "case" => {
                self.skip_words_until(|word, _| word == "in");
                if self.skip_case_pattern() {
                    list.open_cases += 1;
                }
            }
            "esac" => list.open_cases = list.open_cases.saturating_sub(1),
            "for" | "select" | "foreach" => {
                self.skip_words_until(|word, rest| {
                    word.starts_with('(') || rest.starts_with([';', '\n'])
                });
            }
            "[[" => self.skip_words_until(|word, _| word == "]]"),
            "function" => {
                self.skip_blanks();
                let name = self.word().text;
                self.script.functions.push(name);
            }
            "time" => {
                self.eat(" -p");
            }
            other => return BEFORE_COMMAND.contains(&other),
        }
        true
    }

    /// Skips words and operators. `is_last` is given each word, and the text after it.
    fn skip_words_until(&mut self, is_last: impl Fn(&str, &str) -> bool) {
        while !self.rest.is_empty() {
            self.skip_blanks();
            let len_before = self.rest.len();
            let word = self.word();
            if self.rest.len() == len_before {
                self.next();
            } else if is_last(&word.text, self.rest.trim_start_matches([' ', '\t'])) {
                return;
            }
        }
    }

    /// Skips the next pattern of a `case`. Returns false if the `case` ends instead.
    fn skip_case_pattern(&mut self) -> bool {
        self.skip_blanks();
        while self.eat("\n") {
            self.here_documents();
            self.skip_blanks();
        }
        if self.eat("esac") {
            return false;
        }
        self.eat("(");
        self.skip_words_until(|_, rest| rest.starts_with(')'));
        self.take_until(')');
        true
    }

    fn redirection(&mut self) {
        let is_document = !self.eat("<<<") && (self.eat("<<-") || self.eat("<<"));
        if !is_document {
            self.rest = self.rest.trim_start_matches(['<', '>', '&']);
            self.eat("|");
        }
        self.skip_blanks();
        let target = self.word();
        if is_document {
            let document =
                HereDocument { delimiter: target.text, has_expansions: !target.has_quotes };
            self.pending_documents.push(document);
        }
    }

    /// Reads the text of each here-document that the line before has announced.
    fn here_documents(&mut self) {
        for document in std::mem::take(&mut self.pending_documents) {
            while !self.rest.is_empty() {
                let line = self.take_until('\n');
                if line.trim_start_matches('\t') == document.delimiter {
                    break;
                }
                if document.has_expansions {
                    self.nested_in(line, |scanner| scanner.quoted_text(None, &mut Word::default()));
                }
            }
        }
    }
}

/// Words. The commands that are substituted in a word are added to the script as they are met.
impl Scanner<'_> {
    fn word(&mut self) -> Word {
        let mut word = Word::default();
        while let Some(c) = self.peek() {
            let typed = self.rest;
            // An arm that does not leave this round of the loop has read an expansion.
            match c {
                '<' | '>' if self.eat("<(") || self.eat(">(") => self.parenthesised_list(),
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | ')' => break,
                '(' if typed.starts_with("()") && !word.text.ends_with('=') => break,
                '(' => self.skip_brackets(),
                '\\' | '\'' | '"' => {
                    self.next();
                    word.has_quotes = true;
                    match c {
                        '\\' => word.text.extend(self.next().filter(|escaped| *escaped != '\n')),
                        '\'' => word.text += self.take_until('\''),
                        _ => self.quoted_text(Some('"'), &mut word),
                    }
                    continue;
                }
                '$' if self.eat("$'") => {
                    word.text += &self.take_unescaped_until('\'');
                    continue;
                }
                '$' | '`' => self.expansion(),
                _ => {
                    word.text.extend(self.next());
                    continue;
                }
            }
            word.has_expansion = true;
            word.text += self.read_since(typed);
        }
        word
    }

    /// Reads text as in double quotes into `word`, up to `closing_quote` or else to the end.
    fn quoted_text(&mut self, closing_quote: Option<char>, word: &mut Word) {
        loop {
            let typed = self.rest;
            if typed.starts_with(['$', '`']) {
                self.expansion();
                word.has_expansion = true;
                word.text += self.read_since(typed);
                continue;
            }
            match self.next() {
                None => return,
                next if next == closing_quote => return,
                Some('\\') if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    word.text.extend(self.next())
                }
                Some(c) => word.text.push(c),
            }
        }
    }

    /// Reads what starts with a backquote or a `$`. A plain variable's name is left to the caller.
    fn expansion(&mut self) {
        if self.eat("`") {
            let text = self.take_unescaped_until('`');
            return self.nested_in(&text, |scanner| scanner.list(Scope::Subshell));
        }
        self.next();
        if self.rest.starts_with("((") || self.rest.starts_with('{') {
            self.skip_brackets();
        } else if self.eat("(") {
            self.parenthesised_list();
        }
    }

    /// Skips a `(` or `{` with all that it encloses, apart from the commands substituted there.
    fn skip_brackets(&mut self) {
        let open = self.next();
        let close = if open == Some('{') { '}' } else { ')' };
        self.nested(|scanner| {
            while let Some(c) = scanner.peek() {
                match c {
                    '$' | '`' => scanner.expansion(),
                    _ if Some(c) == open => scanner.skip_brackets(),
                    _ => match scanner.next() {
                        Some('\\') => {
                            scanner.next();
                        }
                        Some('\'') => {
                            scanner.take_until('\'');
                        }
                        Some('"') => scanner.quoted_text(Some('"'), &mut Word::default()),
                        _ if c == close => return,
                        _ => {}
                    },
                }
            }
        });
    }
}

/// Whether `text` starts with an assignment such as `a=`, `a+=` or `a[1]=`.
fn is_assignment(text: &str) -> bool {
    let after_name = text.trim_start_matches(is_name_char);
    let after_index = match after_name.strip_prefix('[').and_then(|index| index.split_once(']')) {
        Some((_, rest)) => rest,
        None => after_name,
    };
    after_name.len() < text.len() && (after_index.starts_with('=') || after_index.starts_with("+="))
}
