//! Finds the simple commands in a bash or zsh script.
//!
//! It is no parser: it accepts anything, in either language, which no crate does. What it cannot
//! read it passes over, so at worst a command runs as it would without runpen.

use crate::text::is_name_char;

const MAX_DEPTH: usize = 64;
const BEFORE_COMMAND: [&str; 17] = [
    "if",
    "then",
    "else",
    "elif",
    "fi",
    "do",
    "done",
    "while",
    "until",
    "!",
    "{",
    "}",
    "time",
    "coproc",
    "noglob",
    "nocorrect",
    "always",
];

#[derive(Clone, Debug, Default)]
pub struct Word {
    /// Less its quotes. Expansions are as typed.
    pub text: String,
    pub has_expansion: bool,
    pub has_quotes: bool,
}

#[derive(Clone, Debug)]
pub struct Simple {
    /// At least one, less assignments and redirections.
    pub words: Vec<Word>,
    /// It runs in a subshell, so its `cd` ends with it.
    pub is_apart: bool,
}

impl Simple {
    pub fn name(&self) -> &str {
        &self.words[0].text
    }

    pub fn args(&self) -> impl Iterator<Item = &str> {
        self.words[1..].iter().map(|word| &*word.text)
    }

    /// The name and arguments behind programs that only start another, such as `timeout 5`.
    pub fn started(&self) -> &[Word] {
        let mut words = &self.words[..];
        while matches!(&*words[0].text, "timeout" | "env" | "exec" | "nice" | "nohup") {
            let is_own = |it: &Word| {
                it.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                    || it.text.contains('=')
            };
            let Some(at) = words[1..].iter().position(|it| !is_own(it)) else { break };
            words = &words[at + 1..];
        }
        words
    }

    /// The name and arguments behind `builtin` or `command`.
    pub fn unwrapped(&self) -> &[Word] {
        let is_prefix = |word: &&Word| matches!(&*word.text, "builtin" | "command");
        &self.words[self.words.iter().take_while(is_prefix).count().min(self.words.len() - 1)..]
    }
}

#[derive(Debug, Default)]
pub struct Script {
    pub commands: Vec<Simple>,
    /// The functions that it defines.
    pub functions: Vec<String>,
}

pub fn scan(text: &str) -> Script {
    let mut script = Script::default();
    Scanner::new(text, 0, &mut script).list(false, false);
    script
}

struct HereDocument {
    end: String,
    expands: bool,
}

struct Scanner<'a> {
    rest: &'a str,
    depth: usize,
    pending: Vec<HereDocument>,
    script: &'a mut Script,
}

impl<'a> Scanner<'a> {
    fn new(rest: &'a str, depth: usize, script: &'a mut Script) -> Self {
        Self { rest, depth, pending: Vec::new(), script }
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn through(&mut self, end: char) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        }
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        self.depth += 1;
        if self.depth < MAX_DEPTH {
            read(self)
        } else {
            self.rest = ""
        }
        self.depth -= 1;
    }

    /// Scans text that is not where it will be run.
    fn aside(&mut self, text: &str, read: impl FnOnce(&mut Scanner<'_>)) {
        Scanner::new(text, self.depth, self.script).deeper(|scanner| read(scanner));
    }

    /// Up to the end or, if `is_enclosed`, its closing bracket.
    fn list(&mut self, is_enclosed: bool, is_apart: bool) {
        let (mut words, mut is_piped, mut open_cases) = (Vec::new(), false, 0_usize);
        loop {
            self.skip_blanks();
            let starts_word = |rest: &str| rest.starts_with("<(") || rest.starts_with(">(");
            match self.peek() {
                Some('<' | '>') if !starts_word(self.rest) => self.redirection(),
                Some('&') if self.rest.starts_with("&>") => self.redirection(),
                Some('(') if words.is_empty() && self.rest.starts_with("((") => self.brackets(),
                Some('(') if words.is_empty() => {
                    self.next();
                    self.deeper(|scanner| scanner.list(true, true));
                }
                Some('(') if self.rest[1..].trim_start().starts_with(')') => {
                    self.through(')');
                    self.script.functions.extend(words.drain(..).map(|word: Word| word.text));
                }
                end @ (None | Some('\n' | ';' | '&' | '|' | ')')) => {
                    let is_joined = self.eat("&&") || self.eat("||");
                    let ends_branch =
                        !is_joined && (self.eat(";;&") || self.eat(";;") || self.eat(";&"));
                    if !is_joined && !ends_branch && !self.eat("|&") {
                        self.next();
                    }
                    let forks = !is_joined && matches!(end, Some('&' | '|'));
                    if !words.is_empty() {
                        self.finish(std::mem::take(&mut words), is_apart || is_piped || forks);
                        is_piped = false;
                    }
                    is_piped |= forks && end == Some('|');
                    match end {
                        None => return,
                        Some(')') if is_enclosed => return,
                        Some('\n') => self.here_documents(),
                        _ if ends_branch && open_cases > 0 => {
                            open_cases -= usize::from(!self.pattern())
                        }
                        _ => {}
                    }
                }
                Some(_) => {
                    let (typed, word) = (self.rest, self.word());
                    let is_descriptor = self.rest.starts_with(['<', '>'])
                        && word.text.chars().all(|c| c.is_ascii_digit());
                    let is_first = words.is_empty();
                    let is_skipped = is_descriptor
                        || is_first && is_assignment(typed)
                        || is_first
                            && !word.has_quotes
                            && self.keyword(&word.text, &mut open_cases);
                    words.extend((!is_skipped).then_some(word));
                }
            }
        }
    }

    fn finish(&mut self, words: Vec<Word>, is_apart: bool) {
        let command = Simple { words, is_apart };
        let evaluated =
            (command.name() == "eval").then(|| command.args().collect::<Vec<_>>().join(" "));
        self.script.commands.push(command);
        // Doubling the work at each level would let a short script take for ever.
        if let Some(text) = evaluated.filter(|text| !text.contains("eval")) {
            self.aside(&text, |scanner| scanner.list(false, is_apart));
        }
    }

    /// Reads what belongs to a reserved word. False for any other word.
    fn keyword(&mut self, word: &str, open_cases: &mut usize) -> bool {
        match word {
            "case" => {
                self.words_until(|word, _| word == "in");
                *open_cases += usize::from(self.pattern());
            }
            "esac" => *open_cases = open_cases.saturating_sub(1),
            "for" | "select" | "foreach" => {
                self.words_until(|word, rest| {
                    word.starts_with('(') || rest.starts_with([';', '\n'])
                });
            }
            "[[" => self.words_until(|word, _| word == "]]"),
            "function" => {
                self.skip_blanks();
                let name = self.word().text;
                self.script.functions.push(name);
            }
            "time" => drop(self.eat(" -p")),
            other => return BEFORE_COMMAND.contains(&other),
        }
        true
    }

    /// Passes over words and operators. `is_last` gets each word, and the text after it.
    fn words_until(&mut self, is_last: impl Fn(&str, &str) -> bool) {
        while !self.rest.is_empty() {
            self.skip_blanks();
            let (before, word) = (self.rest.len(), self.word());
            if self.rest.len() == before {
                self.next();
            } else if is_last(&word.text, self.rest.trim_start_matches([' ', '\t'])) {
                return;
            }
        }
    }

    /// Passes over the next pattern of a `case`. False if the `case` ends instead.
    fn pattern(&mut self) -> bool {
        self.skip_blanks();
        while self.eat("\n") {
            self.here_documents();
            self.skip_blanks();
        }
        if self.eat("esac") {
            return false;
        }
        self.eat("(");
        self.words_until(|_, rest| rest.starts_with(')'));
        self.through(')');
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
        self.pending.extend(
            is_document.then_some(HereDocument { expands: !target.has_quotes, end: target.text }),
        );
    }

    fn here_documents(&mut self) {
        for HereDocument { end, expands } in std::mem::take(&mut self.pending) {
            while !self.rest.is_empty() {
                match self.through('\n') {
                    line if line.trim_start_matches('\t') == end => break,
                    line if expands => {
                        self.aside(line, |it| it.in_quotes(None, &mut Word::default()))
                    }
                    _ => {}
                }
            }
        }
    }

    fn word(&mut self) -> Word {
        let mut word = Word::default();
        while let Some(c) = self.peek() {
            let typed = self.rest;
            match c {
                '<' | '>' if self.eat("<(") || self.eat(">(") => {
                    self.deeper(|it| it.list(true, true))
                }
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | ')' => break,
                '(' if typed.starts_with("()") && !word.text.ends_with('=') => break,
                '(' => self.brackets(),
                '\\' | '\'' | '"' => {
                    self.next();
                    word.has_quotes = true;
                    match c {
                        '\\' => word.text.extend(self.next().filter(|c| *c != '\n')),
                        '\'' => word.text += self.through('\''),
                        _ => self.in_quotes(Some('"'), &mut word),
                    }
                    continue;
                }
                '$' if self.eat("$'") => {
                    word.text += &self.with_escapes('\'');
                    continue;
                }
                '$' | '`' => self.expansion(),
                _ => {
                    word.text.extend(self.next());
                    continue;
                }
            }
            word.has_expansion = true;
            word.text += &typed[..typed.len() - self.rest.len()];
        }
        word
    }

    fn with_escapes(&mut self, end: char) -> String {
        let mut text = String::new();
        while let Some(c) = self.next().filter(|c| *c != end) {
            text.extend(if c == '\\' { self.next() } else { Some(c) });
        }
        text
    }

    fn in_quotes(&mut self, end: Option<char>, word: &mut Word) {
        loop {
            let typed = self.rest;
            if typed.starts_with(['$', '`']) {
                self.expansion();
                word.has_expansion = true;
                word.text += &typed[..typed.len() - self.rest.len()];
                continue;
            }
            match self.next().filter(|c| Some(*c) != end) {
                None => return,
                Some('\\') if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    word.text.extend(self.next())
                }
                Some(c) => word.text.push(c),
            }
        }
    }

    fn expansion(&mut self) {
        if self.eat("`") {
            let text = self.with_escapes('`');
            return self.aside(&text, |scanner| scanner.list(false, true));
        }
        self.next();
        if self.rest.starts_with("((") || self.rest.starts_with('{') {
            self.brackets();
        } else if self.eat("(") {
            self.deeper(|scanner| scanner.list(true, true));
        }
    }

    /// Passes over a bracket and what it holds, apart from the commands substituted there.
    fn brackets(&mut self) {
        let open = self.next();
        let close = if open == Some('{') { '}' } else { ')' };
        self.deeper(|scanner| {
            while let Some(c) = scanner.peek() {
                match c {
                    '$' | '`' => scanner.expansion(),
                    _ if Some(c) == open => scanner.brackets(),
                    _ => match scanner.next() {
                        Some('\\') => drop(scanner.next()),
                        Some('\'') => drop(scanner.through('\'')),
                        Some('"') => scanner.in_quotes(Some('"'), &mut Word::default()),
                        _ if c == close => return,
                        _ => {}
                    },
                }
            }
        });
    }
}

fn is_assignment(typed: &str) -> bool {
    let rest = typed.trim_start_matches(is_name_char);
    let after_index =
        rest.strip_prefix('[').and_then(|it| it.split_once(']')).map_or(rest, |it| it.1);
    rest.len() < typed.len() && (after_index.starts_with('=') || after_index.starts_with("+="))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command's name, in brackets if it runs apart.
    fn names(text: &str) -> String {
        let name =
            |it: &Simple| if it.is_apart { format!("({})", it.name()) } else { it.name().into() };
        scan(text).commands.iter().map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn commands_are_found_wherever_a_shell_would_run_them_and_nowhere_else() {
        for (text, expected) in [
            ("a x; b && c || d\ne", "a b c d e"),
            ("a | b |& c; d & e", "(a) (b) (c) (d) e"),
            ("X=1 Y[2]+='p q' Z=(r s) a 2>&1 >f <g &>h; >i b", "a b"),
            (r#"\a; 'b' "c"; d\ e"#, "a b d e"),
            (r#"a "b; $(c "d)" `e`)" '$(f)' \$g # h; i"#, "(e) (c) a"),
            ("if ! a; then b; elif c; then { d; }; else time -p e; fi", "a b c d e"),
            ("for a in b $(c); do d; done; while e\ndo f; done", "(c) d e f"),
            ("for ((i = 0; i < 2; i++)); do a; done; (( b < c )); d $((e))", "a d"),
            ("case a in b|c) d;; (e) f;;\n# g)\n*) h\nesac; i", "d f h i"),
            ("a $(case b in c) d;; esac); e", "(d) a e"),
            ("[[ a && b < $(c) || ( d ) ]] && e", "(c) e"),
            ("a <<'E' 2>&1 | b\nc $(d)\nE\ne <<-F; f\ng $(h)\n\tF\ni <<< j", "(a) (b) e f (h) i"),
            ("a <(b) > >(c); (d; e); f ${g:-$(h)}", "(b) (c) a (d) (e) (h) f"),
            ("f() { a; }; function g { b; }; function h() { c; }", "a b c"),
            ("eval 'a | b'; noglob c *(.) $'d\\'; e'", "eval (a) (b) c"),
            ("for f (a b) c $f", "c"),
        ] {
            assert_eq!(names(text), expected, "{text}");
        }
        assert_eq!(scan("f() { :; }; g () (:); function h { :; }").functions, ["f", "g", "h"]);
    }

    #[test]
    fn any_text_is_scanned_to_its_end() {
        let parts = "$( ( ) (( ${ } ` ' \" \\ <<E \n E case in esac ;; for [[ eval é | & < > # = a function";
        let parts: Vec<_> = parts.split(' ').chain([" "; 6]).collect();
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..30)).map(|_| parts[random.usize(..parts.len())]).collect();
            assert!(scan(&text).commands.iter().all(|command| !command.words.is_empty()), "{text}");
        }
        for opening in ["$(", "(", "${", "\"$(", "eval $("] {
            assert_eq!(scan(&format!("a; {}", opening.repeat(50_000))).commands[0].name(), "a");
        }
    }
}
