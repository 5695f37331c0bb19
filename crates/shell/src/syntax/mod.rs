//! Finds the simple commands in a bash or zsh script.
//!
//! This is no parser: it accepts anything, in either language, which no crate does. It skips what it
//! cannot read, so at worst a command runs as it would without runpen.

mod scanner;
mod script;

pub use self::scanner::scan;
pub use self::script::{Script, SimpleCommand, Word};

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command's name, in parentheses if it runs in a subshell.
    fn names(text: &str) -> String {
        let name = |command: &SimpleCommand| {
            if command.in_subshell {
                format!("({})", command.name())
            } else {
                command.name().into()
            }
        };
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
        let tokens = [
            "$(", "(", ")", "((", "${", "}", "`", "'", "\"", "\\", "<<E", "\n", "E", "case", "in",
            "esac", ";;", "for", "[[", "eval", "é", "|", "&", "<", ">", "#", "=", "a", "function",
        ];
        let parts: Vec<_> = tokens.into_iter().chain([" "; 6]).collect();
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
