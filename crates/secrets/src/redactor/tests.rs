use super::*;

fn redacted(redactor: &mut Redactor, text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    redactor.redact(&mut bytes);
    String::from_utf8(bytes).unwrap()
}

fn knowing_env_file(text: &str) -> Redactor {
    let mut redactor = Redactor::with_shapes();
    redactor.learn_env_file(text, &|_| false);
    redactor
}

fn in_json(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

/// Checks that `text` gives `expected`, whether it is raw, in JSON, or in JSON inside JSON.
#[track_caller]
fn check(redactor: &mut Redactor, text: &str, expected: &str) {
    assert_eq!(redacted(redactor, text), expected);
    assert_eq!(redacted(redactor, &in_json(text)), in_json(expected));
    assert_eq!(redacted(redactor, &in_json(&in_json(text))), in_json(&in_json(expected)));
    assert_eq!(redacted(redactor, expected), expected);
}

#[test]
fn each_shape_goes_and_what_only_resembles_one_stays() {
    let mut redactor = Redactor::with_shapes();
    let random = "a1B2c3D4e5".repeat(5);
    for start in [
        "sk-ant-api03-",
        "sk-proj-",
        "ghp_",
        "glpat-",
        "xoxb-",
        "sk_live_",
        "npm_",
        "gsk_",
        "eyJabcdefghijk.eyJabcdefghijk.",
    ] {
        for around in
            ["={} ", "a\\n{}\"", "\x1b[0m{}", "\x1b[K{}", "%3D{}", "https://a.example/{}?"]
        {
            let text = redacted(&mut redactor, &around.replace("{}", &format!("{start}{random}")));
            assert!(text.contains("REDACTED") && !text.contains("a1B2"), "{text}");
        }
    }
    let kept = [
        format!("a-task-{random}"),
        format!("\"signature\": \"{random}/AKIA0123456789ABCDEF+{random}\""),
        format!("\"encrypted_content\": \"{random}-sk-ant-{random}\""),
        "sk-ant-api03-runpen-placeholder-anthropic-api-key_0".into(),
        "postgres://user:password@db and https://a:${TOKEN_0123456789}@b".into(),
        "if line == '-----BEGIN PRIVATE KEY-----': return 'this is where the key begins'".into(),
    ];
    for text in kept {
        assert_eq!(redacted(&mut redactor, &text), text);
    }
    for url in ["redis://:hunter22@db", "pg://me@a.example:HunterTwo@db"] {
        assert!(!redacted(&mut redactor, url).contains("unter"), "{url}");
    }
    assert_eq!(
        redacted(&mut Redactor::with_shapes(), "pg://me:hunter2hunter2@db"),
        "pg://me:REDACTED1xxxxx@db"
    );
}

#[test]
fn a_secret_has_one_stand_in_in_every_spelling() {
    let mut redactor = Redactor::with_shapes();
    redactor.add("a password", "pa\"ss\\wörd<0123456789");
    check(&mut redactor, "a pa\"ss\\wörd<0123456789 b", "a RE\"DA\\C×TED1xxxxxxxxx b");
    assert_eq!(
        redacted(&mut redactor, r#"pa\"ss\\w\u00f6rd\u003c0123456789"#),
        r#"RE\"DA\\C\u00d7TE\u00441xxxxxxxxx"#
    );
    assert!(!redacted(&mut redactor, "cut at pa\"ss\\wörd<012345").contains("0123"));
}

#[test]
fn colour_codes_hide_neither_a_value_nor_its_label() {
    let coloured = "DB_\x1b[01;31m\x1b[KPASS\x1b[m\x1b[KWORD=Made\x1b[1mUp-0001a\x1b[0m\n";
    let mut redactor = Redactor::default();
    assert!(redactor.learn(in_json(coloured).as_bytes()));
    let expected = "DB_\x1b[01;31m\x1b[KPASS\x1b[m\x1b[KWORD=REDA\x1b[1mCTED1xxx\x1b[0m\n";
    check(&mut redactor, coloured, expected);
    check(&mut redactor, "elsewhere MadeUp-0001a", "elsewhere REDACTED1xxx");
}

#[test]
fn a_secret_of_several_lines_goes_behind_any_prefix() {
    let line = "MIIEvQ+/a1".repeat(6);
    let stand_in = format!("REDACTED1{}", "x".repeat(51));
    let key = |line: &str, last: &str| {
        format!("-----BEGIN PRIVATE KEY-----\n{line}\n{line}\n{last}\n-----END PRIVATE KEY-----")
    };
    for prefix in ["", "     #\t", "#→", "#:", "keys/a.pem-#-", "+", "-", "> "] {
        let prefixed = |text: &str| -> String {
            let lines = text.lines().zip(1..);
            lines.map(|(line, at)| prefix.replace('#', &at.to_string()) + line + "\n").collect()
        };
        let mut by_shape = Redactor::with_shapes();
        by_shape.learn(prefixed(&key(&line, "nA==")).as_bytes());
        check(&mut by_shape, &prefixed(&key(&line, "nA==")), &prefixed(&key(&stand_in, "REDA")));
        check(&mut by_shape, &line, &stand_in);

        for (value, expected) in
            [("one\nMadeUp-0001a\ntwo", "RED\nREDACTED1xxx\nRED"), ("plain\nwords", "REDAC\nREDAC")]
        {
            let mut redactor = knowing_env_file(&format!("NOTE=\"{value}\""));
            check(&mut redactor, &prefixed(value), &prefixed(expected));
            check(&mut redactor, "one or two plain words", "one or two plain words");
        }
    }
}

#[test]
fn a_value_that_could_be_ordinary_text_goes_only_beside_its_name() {
    let mut redactor = knowing_env_file("DB_PW = \"welcome\"\nOTHER_PW=hunter2\nACCOUNT=48291736");
    for (text, expected) in [
        ("DB_PW = \"welcome\"", "DB_PW = \"REDACTE\""),
        ("DB_PW=welcome, and welcome back", "DB_PW=REDACTE, and welcome back"),
        ("hunter2 hunter22", "REDACTE hunter22"),
        ("48291736 1748291736", "REDACTED 1748291736"),
    ] {
        check(&mut redactor, text, expected);
    }
}

#[test]
fn a_value_is_learnt_from_any_corner_of_an_env_file() {
    for (file, printed) in [
        ("# the old one was x7Gh2q9Lm4Rt", "x7Gh2q9Lm4Rt"),
        ("A=1 # was x7Gh2q9Lm4Rt", "x7Gh2q9Lm4Rt"),
        ("A=\"x7Gh\\$2q9Lm\"", "x7Gh$2q9Lm"),
        ("A=x7Gh2q9L", "x\u{0}7\0G\0h\u{0}2\0q\09\0L\0"),
        ("A=Server=db;Password=x7Gh2q9L;Pooling=true", "x7Gh2q9L"),
        ("A=redis://:x7Gh2q@localhost", "x7Gh2q"),
        ("A=\"x7Gh2q9Lm4Rt\\nsecond-Line-22\"", "second-Line-22"),
    ] {
        assert!(redacted(&mut knowing_env_file(file), printed).starts_with('R'), "{file}");
    }
}

#[test]
fn under_a_secrets_name_a_value_goes_though_it_looks_like_a_blank() {
    for value in
        ["$uperSecretPass", "my-very-own-phrase", "k9Qz...Lm27xW", "[Zebra-Canary]", "Sunflowers"]
    {
        let mut redactor = knowing_env_file(&format!("DB_PASSWORD='{value}'"));
        assert!(redacted(&mut redactor, value).starts_with("REDACTED"), "{value}");
    }
}

#[test]
fn only_a_suspected_secret_can_be_forgotten() {
    let mut redactor = knowing_env_file("SERVICE=acme-shop-backend\nAPI_TOKEN=x7Gh2q9Lm4Rt");
    redactor.learn(b"password: 'MadeUp-0001a'");
    let text = "acme-shop-backend MadeUp-0001a x7Gh2q9Lm4Rt";
    assert!(redactor.forget_suspects_in(text.as_bytes()));
    assert!(!redactor.forget_suspects_in(text.as_bytes()));
    check(&mut redactor, text, "acme-shop-backend MadeUp-0001a REDACTED1xxx");
}

#[test]
fn a_public_value_stays_only_if_it_looks_harmless() {
    let mut redactor = Redactor::default();
    redactor.learn_env_file("LLM=claude-sonnet-4-5\nOTHER=x7Gh2q9Lm4Rt", &|_| true);
    check(&mut redactor, "claude-sonnet-4-5 x7Gh2q9Lm4Rt", "claude-sonnet-4-5 REDACTED1xxx");
}

#[test]
fn numbers_follow_the_text_and_not_the_order_of_learning() {
    for file in ["A=first-0001a\nB=other-0002b", "C=absent-0003c\nB=other-0002b\nA=first-0001a"] {
        check(&mut knowing_env_file(file), "other-0002b first-0001a", "REDACTED1xx REDACTED2xx");
    }
}

#[test]
fn overlapping_secrets_both_go_and_so_does_one_after_a_backslash() {
    let mut redactor = Redactor::default();
    redactor.add("one", "topsecret-123");
    redactor.add("another", "123-and-more");
    assert_eq!(redacted(&mut redactor, "topsecret-123-and-more"), "REDACTED1xREDACTED2xxx");
    assert_eq!(redacted(&mut redactor, r"C:\topsecret-123"), r"C:\REDACTED1xxxx");
}

#[test]
fn a_text_that_was_cut_loses_even_a_short_start() {
    let mut redactor = knowing_env_file("A=MadeUp-0001a");
    let mut title = b"log in with MadeU".to_vec();
    assert_eq!(redactor.redact(&mut title), None);
    redactor.redact_cut_text(&mut title);
    assert_eq!(title, b"log in with REDAC");
}

#[test]
fn no_mixture_of_awkward_pieces_panics_or_spoils_json() {
    let pieces = [
        "password",
        "A_TOKEN",
        "Cookie",
        "Authorization",
        "=",
        ": ",
        "\"",
        "'",
        "\\",
        "\n",
        "#",
        "ö",
        "😀",
        "\x1b[1m",
        "\x1b",
        "x7Gh2q9Lm4Rt",
        "u00f6",
        "://",
        "@",
        "${",
        "}",
        " ",
        ";",
        "/",
        "n",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text: String = (0..random.usize(..14)).filter_map(|_| random.choice(pieces)).collect();
        let mut redactor = knowing_env_file(&text);
        redactor.learn(text.as_bytes());
        redacted(&mut redactor, &text);
        let json = redacted(&mut redactor, &in_json(&text));
        assert!(serde_json::from_str::<String>(&json).is_ok(), "{text:?} became {json}");
    }
}
