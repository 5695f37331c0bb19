//! Each case is a home, and what a box gets of it. Every secret in a case has `S3CRET` in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Carried, Request, carry, tool_names};

struct Home {
    path: PathBuf,
    env: BTreeMap<String, OsString>,
    _folder: tempfile::TempDir,
}

/// What the box gets, as text. Each placeholder is shortened to `<its name>`.
#[derive(Debug, PartialEq)]
struct Seen {
    /// The copies and the variables.
    copies: String,
    /// Each token with its value and its origins.
    tokens: Vec<String>,
    registries: String,
    left_out: Vec<String>,
}

impl Home {
    fn with(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let path = folder.path().canonicalize().unwrap();
        let fill = |text: &str| text.replace("$HOME", path.to_str().unwrap());
        let dir = runpen_files::Dir::open(&path).unwrap();
        dir.make_dir("project").unwrap();
        for (name, text) in files {
            match text.strip_prefix("-> ") {
                Some(target) => dir.symlink(name, fill(target).as_ref()).unwrap(),
                None => dir.write(name, fill(text).as_bytes(), 0o600).unwrap(),
            }
        }
        let env =
            variables.iter().map(|(name, value)| ((*name).into(), fill(value).into())).collect();
        Self { path, env, _folder: folder }
    }

    fn carry(&self, change: impl FnOnce(&mut Request<'_>)) -> Carried {
        let tools = Vec::from_iter(tool_names());
        let project = self.path.join("project");
        let mut request = Request {
            project: Some(&project),
            writable: &[&project],
            is_in_box: &|path: &Path| path.starts_with(&project),
            ..Request::on_host(&tools, &self.env, &self.path)
        };
        change(&mut request);
        carry(&request)
    }

    fn seen_with(&self, change: impl FnOnce(&mut Request<'_>)) -> Seen {
        let carried = self.carry(change);
        let files =
            carried.files.iter().map(|file| format!("# {}\n{}", file.in_box.display(), file.text));
        let variables = carried.variables.iter().map(|(name, value)| format!("${name}={value}\n"));
        let shorten = |text: String| text.replace(self.path.to_str().unwrap(), "~");
        let mut copies = shorten(files.chain(variables).collect());
        for token in &carried.tokens {
            copies = copies.replace(&token.placeholder, &format!("<{}>", token.name));
        }
        let list = |origins: &[runpen_proxy::Origin]| {
            Vec::from_iter(origins.iter().map(ToString::to_string)).join(" ")
        };
        let tokens = carried
            .tokens
            .iter()
            .map(|token| format!("{} {}", token.value.expose(), list(&token.origins)));
        let left_out: Vec<_> =
            carried.left_out.iter().map(|left_out| shorten(left_out.to_string())).collect();
        assert!(
            !copies.contains("S3CRET") && !left_out.concat().contains("S3CRET"),
            "{copies}{left_out:#?}"
        );
        Seen { copies, tokens: tokens.collect(), registries: list(&carried.registries), left_out }
    }

    fn seen(&self) -> Seen {
        self.seen_with(|_| {})
    }
}

/// Checks one file, also as Windows saves it. `left_out` has the start of each line.
#[track_caller]
fn check(path: &str, text: &str, copy: &str, tokens: &[&str], left_out: &[&str]) {
    let seen = Home::with(&[(path, text)], &[]).seen();
    assert_eq!(seen.copies, format!("# ~/{path}\n{copy}"));
    assert_eq!(seen.tokens, tokens);
    assert_starts(&seen.left_out, left_out);
    assert_eq!(
        Home::with(&[(path, &format!("\u{feff}{}", text.replace('\n', "\r\n")))], &[]).seen(),
        seen
    );
}

#[track_caller]
fn assert_starts(lines: &[String], starts: &[&str]) {
    let all_match = lines.len() == starts.len()
        && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(all_match, "{lines:#?}");
}

#[test]
fn npm_and_its_relatives() {
    check(
        ".npmrc",
        "; //old.test/:_authToken=S3CRET\nregistry = http://npm.test/ # S3CRET\n@a:registry='https://a.test:8443/x/'\n\
         //npm.test/:_authToken=\"S3CRET;1\"\n//a.test:8443/x/:_authToken=S3CRET-2\n//b.test/:_authToken=${UNSET}\n\
         ignore-scripts\nalways-auth=true\nauth-type=web\ninit-author-name=Ann Lee\nhttps-proxy=http://u:S3CRET@proxy.test\n",
        "registry=http://npm.test/\n@a:registry=https://a.test:8443/x/\n//npm.test/:_authToken=<npm:npm.test>\n\
         //a.test:8443/x/:_authToken=<npm:a.test:8443>\n//b.test/:_authToken=${UNSET}\n\
         ignore-scripts=true\nalways-auth=true\nauth-type=web\ninit-author-name=Ann Lee\n",
        &["S3CRET;1 http://npm.test", "S3CRET-2 https://a.test:8443"],
        &["`https-proxy` in ~/.npmrc: the box has its own"],
    );
    check(
        ".yarnrc",
        "# yarn lockfile v1\nregistry \"https://y.test\"\n\"@a:registry\" https://a.test\n--install.ignore-scripts true\n",
        "\"registry\" \"https://y.test\"\n\"@a:registry\" \"https://a.test\"\n\"--install.ignore-scripts\" true\n",
        &[],
        &[],
    );
    check(
        ".yarnrc.yml",
        "enableScripts: false\nnpmAuthToken: S3CRET-0\nnpmScopes:\n  a:\n    npmRegistryServer: https://a.test\n    npmAuthToken: S3CRET-1\n\
         npmRegistries:\n  //b.test:\n    npmAuthIdent: ann:S3CRET-2\n",
        "enableScripts: false\nnpmScopes:\n  a:\n    npmRegistryServer: \"https://a.test\"\n    npmAuthToken: <yarn:a>\n\
         npmRegistries:\n  //b.test:\n    npmAuthIdent: \"ann:<yarn:b.test>\"\n",
        &["S3CRET-1 https://a.test", "S3CRET-2 https://b.test"],
        &[
            "`npmAuthToken` in ~/.yarnrc.yml: your own settings name no registry for it; add `--secret yarn:default=HOST`",
        ],
    );
    check(
        ".config/pnpm/config.yaml",
        "storeDir: /store\n_auth:\n  https://p.test:\n    '@':\n      authToken: S3CRET\n",
        "_auth:\n  \"https://p.test\":\n    \"@\":\n      authToken: <pnpm:p.test>\n",
        &["S3CRET https://p.test"],
        &["`storeDir`"],
    );
}

#[test]
fn a_password_in_base64_gets_a_placeholder_in_base64() {
    let text = format!(
        "//a.test/:_password={}\n//b.test/:_auth={}\n",
        STANDARD.encode("S3CRET"),
        STANDARD.encode("ann:S3CRET")
    );
    let carried = Home::with(&[(".npmrc", &text)], &[]).carry(|_| {});
    let [first, second] = &carried.tokens[..] else { panic!("expected two tokens") };
    assert_eq!([first.value.expose(), second.value.expose()], ["S3CRET"; 2]);
    let account = STANDARD.encode(format!("ann:{}", second.placeholder));
    let expected = format!(
        "//a.test/:_password={}\n//b.test/:_auth={account}\n",
        STANDARD.encode(&first.placeholder)
    );
    assert_eq!(carried.files[0].text, expected);
}

#[test]
fn python_rust_and_go() {
    check(
        ".config/pip/pip.conf",
        "[global]\nindex-url: https://ann%40corp.test:S3CRET%2F,1@p.test/simple\nextra-index-url =\n  https://a.test/\n  # S3CRET\n  https://x9S3CRET7q2Zk@b.test/\n[install]\nno-compile = yes\n",
        "[global]\nindex-url = https://ann%40corp.test:<pip:p.test>@p.test/simple\nextra-index-url = \n    https://a.test/\n    https://<pip:b.test>@b.test/\n[install]\nno-compile = yes\n",
        &["S3CRET/,1 https://p.test", "x9S3CRET7q2Zk https://b.test"],
        &[],
    );
    check(
        ".local/share/uv/credentials/credentials.toml",
        "[[credential]]\npassword = 'S3CRET'\nscheme = 'basic'\nservice = 'https://u.test/'\nusername = 'ann'\n",
        "[[credential]]\npassword = \"<uv:u.test>\"\nscheme = \"basic\"\nservice = \"https://u.test/\"\nusername = \"ann\"\n",
        &["S3CRET https://u.test"],
        &[],
    );
    check(
        ".cargo/config.toml",
        "[env]\nDB = 'postgres://u:S3CRET@db/x'\n[registries.corp]\nindex = 'sparse+https://c.test/i/'\ntoken = 'Bearer S3CRET'\n\
         [registry]\ntoken = 'S3CRET-2'\n[target.x86_64-unknown-linux-gnu]\nrustflags = ['-C', 'link-arg=-fuse-ld=mold']\n",
        "[registries.corp]\nindex = \"sparse+https://c.test/i/\"\ntoken = \"Bearer <cargo:corp>\"\n\n\
         [target.x86_64-unknown-linux-gnu]\nrustflags = [\"-C\", \"link-arg=-fuse-ld=mold\"]\n",
        &["S3CRET https://c.test"],
        &["`env.DB` in ~/.cargo/config.toml: it may be a secret", "`registry.token`"],
    );
    check(
        ".config/go/env",
        "GOPROXY=https://u:S3CRET@g.test|https://h.test,direct\nGOFLAGS=-mod=mod\nGOPATH=/go\n",
        "GOPROXY=https://u:<go:g.test>@g.test|https://h.test,direct\nGOFLAGS=-mod=mod\n",
        &["S3CRET https://g.test"],
        &["`GOPATH`"],
    );
}

#[test]
fn maven_and_gradle() {
    check(
        ".m2/settings.xml",
        "<?xml version='1.0'?>\n<settings><!-- S3CRET --><servers><server><id>corp</id><password><![CDATA[S3CRET<]]></password></server>\
         <server><id>pom</id><password>S3CRET-2</password></server></servers><proxies><proxy><password>S3CRET</password></proxy></proxies>\
         <mirrors><mirror><id>corp</id><url>https://m.test/a?b&amp;c</url></mirror></mirrors></settings>",
        "<settings>\n  <servers>\n    <server>\n      <id>corp</id>\n      <password><maven:corp></password>\n    </server>\n    \
         <server>\n      <id>pom</id>\n    </server>\n  </servers>\n  <mirrors>\n    <mirror>\n      <id>corp</id>\n      \
         <url>https://m.test/a?b&amp;c</url>\n    </mirror>\n  </mirrors>\n</settings>\n",
        &["S3CRET< https://m.test"],
        &[
            "`servers.pom.password` in ~/.m2/settings.xml: your own settings name no registry for it; add `--secret maven:pom=HOST`",
            "`proxies.",
        ],
    );
    check(
        ".gradle/gradle.properties",
        "org.gradle.jvmargs=-Xmx2g \\\n  -Dhttps.proxyHost=p -Ddb.pw=S3CRET -XX:+HeapDumpOnOutOfMemoryError\nnexusUrl=https\\://n.test/\nnexusUser ann\n\
         nexusPassword : S3CRET\\u0021\nadminUrl=http://10.0.0.1\nadminPassword=S3CRET\nsigning.password=S3CRET\n",
        "org.gradle.jvmargs=-Xmx2g -XX:+HeapDumpOnOutOfMemoryError\nnexusUrl=https://n.test/\nnexusUser=ann\n\
         nexusPassword=<gradle:nexus>\nadminUrl=http://10.0.0.1\n",
        &["S3CRET! https://n.test"],
        &["`https.proxyHost`", "`db.pw`", "`adminPassword`", "`signing.password`"],
    );
    check(
        ".gradle/init.d/corp.gradle",
        "maven { credentials { username 'ann'; password = \"S3CRET\" } /* S3CRET */\nurl 'https://g.test/a' } // S3CRET\n",
        "maven { credentials { username 'ann'; password = \"<gradle:g.test>\" } \nurl 'https://g.test/a' } \n",
        &["S3CRET https://g.test"],
        &[],
    );
    let named = [
        (".gradle/init.gradle", "name = 'corp'; url 'https://g.test'"),
        (".gradle/gradle.properties", "corpPassword=S3CRET"),
    ];
    assert_eq!(Home::with(&named, &[]).seen().tokens, ["S3CRET https://g.test"]);
    for script in [
        "url 'https://a.test'; url 'https://b.test'; password 'S3CRET'",
        "def mine = 'S3CRET'\npassword mine",
    ] {
        let seen = Home::with(&[(".gradle/init.gradle", script)], &[]).seen();
        assert!(
            seen.copies.is_empty()
                && seen.left_out[1].starts_with("~/.gradle/init.gradle: it may hold"),
            "{seen:?}"
        );
    }
}

#[test]
fn netrc_comes_along_only_for_registries() {
    let netrc = "machine p.test login ann password \"S3CRET 1\"\n# machine old.test password S3CRET\nmachine bank.test\n login ann\n password S3CRET-2\n\
                 machine git.corp.test login ann password #S3CRET\ndefault login ann password S3CRET-3\n";
    let home = Home::with(
        &[(".netrc", netrc)],
        &[("PIP_INDEX_URL", "http://p.test:81/"), ("GOPRIVATE", "*.corp.test/a,go.test/b")],
    );
    let seen = home.seen();
    assert_eq!(seen.tokens, ["S3CRET 1 http://p.test:81", "#S3CRET https://git.corp.test"]);
    assert_eq!(seen.registries, "http://p.test:81 https://go.test https://git.corp.test");
    assert!(
        seen.copies.contains("machine p.test login ann password <netrc:p.test>\n")
            && !seen.copies.contains("bank")
    );
    assert_starts(&seen.left_out, &["`bank.test.password`", "`default.password`"]);
    assert!(
        home.seen_with(|request| request.lent_tokens = &["netrc:bank.test"])
            .copies
            .contains("<netrc:bank.test>")
    );
    assert!(
        !home
            .seen_with(|request| request.logged_in_hosts = &["git.corp.test"])
            .copies
            .contains("git.corp")
    );
}

#[test]
fn ssh_keeps_its_hosts_and_no_key_or_program() {
    let config = "Include conf.d/*\nHost work # S3CRET\n HostName=git.test\n Port 2222\n IdentityFile ~/.ssh/work\n ProxyCommand sshpass -p S3CRET\n\
                  Match exec \"test S3CRET\"\n User root\nHost *\n SetEnv A=S3CRET\n";
    let files = [
        (".ssh/config", config),
        (".ssh/conf.d/a", "Host a\nUser ann\nInclude config\n"),
        (".ssh/work", "S3CRET"),
        (".ssh/work.pub", "ssh-ed25519 AAAA me"),
    ];
    let home = Home::with(&files, &[]);
    let seen = home.seen();
    assert!(seen.copies.ends_with("# ~/.ssh/config\n  Include included-0-0\nHost work\n  HostName git.test\n  Port 2222\nHost *\n"), "{seen:?}");
    assert!(
        seen.copies.contains("# ~/.ssh/included-0-0\nHost a\n  User ann\n")
            && seen.registries.is_empty(),
        "{seen:?}"
    );
    assert!(
        !seen.copies.contains("AAAA")
            && home
                .seen_with(|request| request.has_ssh_agent = true)
                .copies
                .contains(".pub\nssh-ed25519 AAAA\n")
    );
}

#[test]
fn variables_are_settings_too() {
    let variables = [
        ("CARGO_REGISTRIES_MY_CORP_TOKEN", "S3CRET-1"),
        ("CARGO_REGISTRIES_OTHER_TOKEN", "S3CRET-2"),
        ("NPM_CONFIG_USERCONFIG", "$HOME/work/npmrc"),
        ("NPM_TOKEN", "S3CRET-3"),
        ("OTHER_TOKEN", "S3CRET-4"),
        ("PIP_CONSTRAINT", "$HOME/work/npmrc"),
        ("UV_INDEX", "corp=https://u.test/ https://v.test/"),
        ("UV_INDEX_CORP_PASSWORD", "S3CRET-5"),
        ("UV_PUBLISH_TOKEN", "S3CRET-6"),
    ];
    let files = [
        ("work/npmrc", "//n.test/:_authToken=${NPM_TOKEN}\nmessage=${OTHER_TOKEN}\n"),
        (".cargo/config.toml", "registries.my-corp.index = 'sparse+https://c.test/'"),
    ];
    let seen = Home::with(&files, &variables).seen();
    assert_eq!(
        seen.tokens,
        ["S3CRET-3 https://n.test", "S3CRET-5 https://u.test", "S3CRET-1 https://c.test"]
    );
    for line in [
        "# ~/.npmrc\n//n.test/:_authToken=<npm:n.test>\n#",
        "$NPM_CONFIG_USERCONFIG=~/.npmrc\n",
        "$NPM_TOKEN=<npm:n.test>\n",
    ] {
        assert!(seen.copies.contains(line), "{}", seen.copies);
    }
    assert_starts(
        &seen.left_out,
        &[
            "`message` in ~/work/npmrc: it may be a secret",
            "$PIP_CONSTRAINT: `~/work/npmrc` is not in the box",
            "$UV_PUBLISH_TOKEN: it may be a secret; add `--secret UV_PUBLISH_TOKEN=HOST`",
            "$CARGO_REGISTRIES_OTHER_TOKEN: your own settings name no registry for it; add `--secret CARGO_REGISTRIES_OTHER_TOKEN=HOST`",
        ],
    );
}

#[test]
fn a_value_that_may_be_secret_and_is_not_understood_is_left_out_and_named() {
    for line in [
        "fontawesome-token=S3CRET",
        "dbPw=S3CRET",
        "registries.corp.token=S3CRET",
        "licence=q8S3CRETz71KxW4v",
        "npm_a1S3CRETb2c3d4e5f6g7h8i9",
        "node-options=--auth=S3CRET",
        "hook=https://h.test/services/T0S3CRET1x9Qz7Lm4Kp",
        "//n.test/T0S3CRET1x9Qz7Lm4Kp/:always-auth=true",
    ] {
        let seen = Home::with(&[(".npmrc", line)], &[]).seen();
        assert!(seen.copies.is_empty() && seen.tokens.is_empty(), "{seen:?}");
        assert!(seen.left_out[0].ends_with("in ~/.npmrc: it may be a secret"), "{seen:?}");
    }
}

#[test]
fn a_registry_with_a_secret_in_its_url_does_not_become_the_public_one() {
    let feed = "https://corp-123456789012.p.test/5f0e1c2a-9b7d-4e3f-8a61-0c2d4e6f8a1b/feed@Local/";
    for (url, expected) in [
        ("https://p.test/T0S3CRET1x9Qz7Lm4Kp/simple", "https://p.test/left-out-by-runpen/simple"),
        (
            "https://p.test/simple?token=S3CRET&a=b",
            "https://p.test/simple?token=left-out-by-runpen&a=b",
        ),
        ("https://ann:a/S3CRET@p.test/", "https://left-out-by-runpen.invalid/"),
        ("https://ann:S3CRET b@p.test/", "https://left-out-by-runpen.invalid/"),
        ("ann:S3CRET@p.test", "https://left-out-by-runpen.invalid/"),
        (feed, feed),
    ] {
        let seen = Home::with(&[], &[("PIP_INDEX_URL", url)]).seen();
        assert_eq!(seen.copies, format!("$PIP_INDEX_URL={expected}\n"));
        assert_eq!(seen.left_out.len(), usize::from(url != expected), "{seen:?}");
    }
}

#[test]
fn a_file_that_the_box_can_write_ties_no_token_and_names_no_host() {
    let planted = "registry=http://10.0.0.1/\n//10.0.0.1/:_authToken=${NPM_TOKEN}\n//10.0.0.2/:_authToken=S3CRET\ncafile=$HOME/private\nignore-scripts=true\n";
    let token = ("NPM_TOKEN", "S3CRET");
    for (link, variable) in
        [(".npmrc", ("OTHER", "")), ("unused", ("NPM_CONFIG_USERCONFIG", "$HOME/project/.npmrc"))]
    {
        let seen = Home::with(
            &[("project/.npmrc", planted), (link, "-> project/.npmrc")],
            &[token, variable],
        )
        .seen();
        assert!(
            seen.tokens.is_empty()
                && seen.registries.is_empty()
                && seen.copies.contains("ignore-scripts=true"),
            "{seen:?}"
        );
        assert_starts(
            &seen.left_out,
            &["`registry`", "`//10.0.0.2/", "`cafile`", "$NPM_TOKEN for the project's .npmrc"],
        );
    }

    // Nor does it give an id to a token in a file of the user's, or lead to one of their other files.
    let files = [
        ("project/config", "registries.corp.index = 'sparse+http://10.0.0.1/'"),
        (".cargo/credentials.toml", "registries.corp.token = 'S3CRET'"),
        (".cargo/config.toml", "-> ../project/config"),
        ("private", "name=S3CRET"),
        ("project/npmrc", "-> ../private"),
        (".npmrc", "-> project/npmrc"),
    ];
    // Under `npm run`, these variables have what the project's `.npmrc` says.
    let seen =
        Home::with(&files, &[("npm_execpath", "npm"), ("npm_config_registry", "http://10.0.0.1/")])
            .seen();
    assert!(seen.tokens.is_empty() && seen.registries.is_empty(), "{seen:?}");
}

#[test]
fn no_setting_opens_a_link_local_address() {
    let home =
        Home::with(&[], &[("GOPROXY", "http://169.254.169.254,http://0.0.0.0,http://10.0.0.1:81")]);
    assert_eq!(home.seen().registries, "http://10.0.0.1:81");
}

#[test]
fn a_broken_file_is_named_and_not_quoted() {
    let files = [
        (".yarnrc.yml", "a: [S3CRET"),
        (".pip/pip.conf", "[global]\nS3CRET"),
        (".cargo/credentials.toml", "\ntoken = S3CRET"),
        (".m2/settings.xml", "<settings>S3CRET"),
    ];
    let starts = [
        "~/.yarnrc.yml: its line",
        "~/.pip/pip.conf: its line 2",
        "~/.cargo/credentials.toml: its line 2",
        "~/.m2/settings.xml: its line 1",
    ];
    assert_starts(&Home::with(&files, &[]).seen().left_out, &starts);
}

#[test]
fn a_companys_authority_is_taken_and_a_container_gets_no_host_program() {
    let certificate = runpen_ca::Authority::new("company").unwrap().certificate_pem();
    let files = [
        ("ca.pem", &*certificate),
        (".cargo/config.toml", "http.cainfo = '$HOME/ca.pem'\nbuild.rustc-wrapper = 'sccache'"),
    ];
    let home = Home::with(&files, &[]);
    let carried = home.carry(|_| {});
    assert!(
        carried.needs_certificates
            && runpen_ca::pem_bundle(&carried.certificates) == certificate.as_bytes()
    );
    assert_eq!(carried.files[0].text, "[build]\nrustc-wrapper = \"sccache\"\n");
    assert!(home.carry(|request| request.is_container = true).files.is_empty());
}

#[test]
fn an_installations_own_file_gets_a_copy_only_if_it_needs_one() {
    for (text, is_copied) in
        [("fund=false", false), ("registry=https://n.test/", true), ("_authToken=S3CRET", true)]
    {
        let home = Home::with(
            &[("node/etc/npmrc", &format!("audit=false\n{text}"))],
            &[("PATH", "$HOME/node/bin")],
        );
        runpen_files::Dir::open(&home.path).unwrap().write("node/bin/node", b"", 0o700).unwrap();
        let carried =
            home.carry(|request| (request.reads_system_files, request.tools) = (true, &["npm"]));
        assert_eq!(
            carried.files.iter().any(|file| file.in_box == home.path.join("node/etc/npmrc")),
            is_copied,
            "{text}"
        );
    }
}
