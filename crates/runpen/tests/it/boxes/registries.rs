//! Each real tool, with the user's settings, gets a package from a registry that wants a token.

use std::path::Path;

use runpen_testkit::{Registry, tool};

use super::secrets::{SEARCH, TOKEN, command, registry, trust_ca};
use super::*;

/// A box reaches this private name only because a setting names it.
const URL: &str = "https://packages.corp.internal";

fn world() -> (Boxed, Registry) {
    let mut world = Boxed::new("bwrap_as_root");
    let registry = registry(&mut world);
    (world, registry)
}

/// Runs `script` in the box. It must download `file` with the token, which must be nowhere in the box.
#[track_caller]
fn check(world: &Boxed, registry: &Registry, script: &str, file: &str) {
    let run = command(world, &[], &format!("set -e; {{ {script}\n}} >&2; {SEARCH}"));
    assert_eq!(run.stdout, "", "{run:?}");
    assert_has(&registry.take_authorised().join(" "), &[file]);
    world.assert_not_stored(TOKEN);
}

/// Serves the package `shop`, whose install script would leave the file `ran`.
fn serve_node_package(world: &Boxed, url: &str) {
    let fields = r#""name": "shop", "version": "1.0.0", "scripts": {"postinstall": "touch ran"}"#;
    world.write("~/served/package/package.json", format!("{{{fields}}}"));
    let sum = world.sh("cd ~/served; tar czf shop.tgz package; sha1sum shop.tgz");
    let dist = format!(r#""dist": {{"tarball": "{url}/shop.tgz", "shasum": "{}"}}"#, &sum[..40]);
    let tags = r#""dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}"#;
    world.write(
        "~/served/shop",
        format!(r#"{{"name": "shop", {tags}, "versions": {{"1.0.0": {{{fields}, {dist}}}}}}}"#),
    );
    world.write(
        "package.json",
        r#"{"name": "app", "version": "1.0.0", "dependencies": {"shop": "1.0.0"}}"#,
    );
}

fn npmrc(world: &Boxed, token: &str) -> String {
    let ca = world.path("~/ca.pem");
    format!(
        "registry={URL}/\n{}/:_authToken={token}\ncafile={}\nignore-scripts=true\nupdate-notifier=false\n",
        &URL[6..],
        ca.display()
    )
}

fn serve_wheel(world: &Boxed) {
    let info = "~/served/shop-1.0.dist-info";
    world.write(&format!("{info}/METADATA"), "Metadata-Version: 2.1\nName: shop\nVersion: 1.0\n");
    world.write(
        &format!("{info}/WHEEL"),
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    world.write(&format!("{info}/RECORD"), "");
    world.sh("cd ~/served; python3 -m zipfile -c shop-1.0-py3-none-any.whl shop-1.0.dist-info");
    world.write(
        "~/served/simple/shop/index.html",
        r#"<a href="/shop-1.0-py3-none-any.whl">shop-1.0-py3-none-any.whl</a>"#,
    );
}

fn serve_pom(world: &Boxed) {
    let fields = "<groupId>corp</groupId><artifactId>shop</artifactId><version>1</version><packaging>pom</packaging>";
    world.write(
        "~/served/corp/shop/1/shop-1.pom",
        format!("<project><modelVersion>4.0.0</modelVersion>{fields}</project>"),
    );
}

#[test]
fn npm_downloads_with_a_token_and_publishes_only_once_allowed() {
    let (mut world, registry) = world();
    serve_node_package(&world, URL);
    world.set("NPM_TOKEN", TOKEN);
    world.write("~/.npmrc", npmrc(&world, "${NPM_TOKEN}"));
    check(
        &world,
        &registry,
        "npm install --no-audit; test ! -e node_modules/shop/ran",
        "/shop.tgz",
    );

    world.write("~/served/app", "{}");
    let refused = command(&world, &[], "npm publish 2>&1; true");
    let option = "--secret npm:packages.corp.internal=packages.corp.internal";
    assert_has(&refused.stdout, &["may only download", option]);
    assert_has(&refused.stderr, &[option]);
    // Under `exec`, npm itself has the agent's port.
    world
        .runpen(
            &[&Vec::from_iter(option.split(' '))[..], &["exec", "--", "npm", "publish"]].concat(),
        )
        .ok();
}

#[test]
fn a_projects_own_settings_get_no_token_and_open_no_address() {
    let (mut world, registry) = world();
    trust_ca(&mut world, "SSL_CERT_FILE");
    world.set("NPM_TOKEN", TOKEN);
    world.write(".npmrc", format!("registry={URL}/\n//a.example.com/:_authToken=${{NPM_TOKEN}}\n"));
    world.sh("ln -s project/.npmrc ~/.npmrc");
    let script = format!(
        r#"curl -so /dev/null -w '%{{http_connect}} ' {URL}; curl -s -w '%{{http_code}} ' -u "a:$NPM_TOKEN" https://a.example.com/file
        echo >> .npmrc || echo read-only"#
    );
    let run = command(&world, &[], &script);
    assert_eq!(run.stdout, "403 401 read-only\n");
    assert_has(&run.stderr, &["`registry` in ~/.npmrc", "$NPM_TOKEN for the project's .npmrc"]);
    assert_eq!(registry.take_authorised(), [""; 0]);

    // The user's own file opens nothing under `--net model`, or once its tool is skipped.
    world.sh("rm ~/.npmrc");
    world.write("~/.npmrc", format!("registry={URL}/\n"));
    let ask = format!("curl -so /dev/null -w '%{{http_connect}}' {URL}; true");
    assert_eq!(
        [&[][..], &["--net", "model"]].map(|options| command(&world, options, &ask).stdout),
        ["200", "403"]
    );
    world.write("~/.config/runpen/config.toml", "skip_tool_settings = ['npm']");
    assert_eq!(command(&world, &[], &ask).stdout, "403");
}

#[test]
fn pnpm_gets_a_package_over_plain_http_on_loopback() {
    let (mut world, registry) = world();
    let address = format!("//localhost:{}", registry.port);
    serve_node_package(&world, &format!("http:{address}"));
    world.put_on_path(tool("pnpm/node_modules/.bin").to_str().unwrap());
    world.write("pnpm-workspace.yaml", "");
    world.write("~/.config/pnpm/rc", format!("registry=http:{address}/\nupdate-notifier=false\n"));
    world.write("~/.npmrc", format!("{address}/:_authToken={TOKEN}\n"));
    check(&world, &registry, "pnpm install; grep store-dir ~/.config/pnpm/rc", "/shop.tgz");
}

#[test]
fn yarn_1_gets_a_package() {
    let (world, registry) = world();
    serve_node_package(&world, URL);
    world.write("~/.npmrc", npmrc(&world, TOKEN).replacen("registry=", "always-auth=true\n#", 1));
    world.write(
        "~/.yarnrc",
        format!("registry \"{URL}/\"\nignore-scripts true\ndisable-self-update-check true\n"),
    );
    let yarn = tool("package-managers/node_modules/yarn");
    world.sh(&format!("cp -r '{}' .yarn-1", yarn.display()));
    check(
        &world,
        &registry,
        "node .yarn-1/bin/yarn.js install; test ! -e node_modules/shop/ran",
        "/shop.tgz",
    );
}

#[test]
fn yarn_4_gets_a_package() {
    let (mut world, registry) = world();
    serve_node_package(&world, URL);
    world.set("YARN_NPM_AUTH_TOKEN", TOKEN);
    let ca = world.path("~/ca.pem");
    let settings = format!(
        "npmRegistryServer: {URL}\nnpmAlwaysAuth: true\nenableTelemetry: false\nhttpsCaFilePath: {}\n",
        ca.display()
    );
    world.write("~/.yarnrc.yml", settings);
    world.write("yarn.lock", "");
    let yarn = tool("package-managers/node_modules/@yarnpkg/cli-dist/bin/yarn.js");
    world.sh(&format!("cp '{}' .yarn.cjs", yarn.display()));
    check(&world, &registry, "node .yarn.cjs install", "shop");
}

#[test]
fn pip_gets_a_package_with_a_password_in_its_url() {
    let (mut world, registry) = world();
    serve_wheel(&world);
    world.put_on_path(tool("package-managers/venv/bin").to_str().unwrap());
    trust_ca(&mut world, "PIP_CERT");
    let index = format!("https://ann:{TOKEN}@localhost:{}/simple", registry.port);
    world.write(
        "~/.config/pip/pip.conf",
        format!("[global]\nindex-url = {index}\ndisable-pip-version-check = true\n"),
    );
    check(&world, &registry, "pip download --retries 0 shop", ".whl");
}

#[test]
fn uv_gets_a_package_with_a_password_in_netrc() {
    let (mut world, registry) = world();
    serve_wheel(&world);
    world.put_on_path(tool("package-managers/venv/bin").to_str().unwrap());
    trust_ca(&mut world, "SSL_CERT_FILE");
    world.write(
        "~/.config/uv/uv.toml",
        format!("[[index]]\nurl = '{URL}/simple'\ndefault = true\n"),
    );
    world.write("~/.netrc", format!("machine {} login ann password {TOKEN}\n", &URL[8..]));
    check(&world, &registry, "uv pip install --target here shop", ".whl");
}

#[test]
fn cargo_gets_a_crate() {
    let (mut world, registry) = world();
    world.put_on_path(Path::new(env!("CARGO")).parent().unwrap().to_str().unwrap());
    let package = |name: &str| {
        format!(
            "[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n"
        )
    };
    world.write("~/served/shop-1.0.0/Cargo.toml", package("shop"));
    let sum = world.sh("cd ~/served; tar czf shop.crate shop-1.0.0; sha256sum shop.crate");
    world.write(
        "~/served/config.json",
        format!(r#"{{"dl": "{URL}/{{crate}}.crate", "auth-required": true}}"#),
    );
    let entry = format!(
        r#"{{"name": "shop", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "{}"}}"#,
        &sum[..64]
    );
    world.write("~/served/sh/op/shop", entry);
    world.write("~/served/shop-1.0.0/lib.rs", "");
    world.write(
        "Cargo.toml",
        package("app") + "[dependencies]\nshop = { version = '1', registry = 'corp' }\n",
    );
    let ca = world.path("~/ca.pem");
    world.write(
        "~/.cargo/config.toml",
        format!("http.cainfo = '{}'\n[registries.corp]\nindex = 'sparse+{URL}/'\ncredential-provider = 'cargo:token'\n", ca.display()),
    );
    world.write("~/.cargo/credentials.toml", format!("[registries.corp]\ntoken = '{TOKEN}'\n"));
    check(&world, &registry, "cargo fetch", "/shop.crate");
}

#[test]
fn go_gets_a_module() {
    let (mut world, registry) = world();
    trust_ca(&mut world, "SSL_CERT_FILE");
    let versions = "~/served/corp.test/shop/@v";
    world.write(&format!("{versions}/v1.0.0.info"), r#"{"Version": "v1.0.0"}"#);
    world.write(&format!("{versions}/v1.0.0.mod"), "module corp.test/shop\n");
    world.sh(&format!(
        r#"cd {versions}; python3 -c 'import zipfile; zipfile.ZipFile("v1.0.0.zip", "w").write("v1.0.0.mod", "corp.test/shop@v1.0.0/go.mod")'"#
    ));
    world.write("go.mod", "module app\nrequire corp.test/shop v1.0.0\n");
    world.write("~/.config/go/env", format!("GOPROXY={URL}\n"));
    world.set("GONOSUMDB", "corp.test");
    world.write("~/.netrc", format!("machine {} login ann password {TOKEN}\n", &URL[8..]));
    check(&world, &registry, "go mod download corp.test/shop", "v1.0.0.zip");
}

#[test]
fn maven_gets_a_parent_from_a_mirror_that_only_javas_store_trusts() {
    let (mut world, registry) = world();
    serve_pom(&world);
    let parent =
        "<parent><groupId>corp</groupId><artifactId>shop</artifactId><version>1</version></parent>";
    world.write("pom.xml", format!("<project><modelVersion>4.0.0</modelVersion>{parent}<artifactId>app</artifactId></project>"));
    world.sh("keytool -importcert -noprompt -file ~/ca.pem -keystore ~/company.jks -storetype jks -storepass changeit");
    let store = world.path("~/company.jks");
    world.set("MAVEN_OPTS", format!("-Xmx256m -Djavax.net.ssl.trustStore={}", store.display()));
    let server = format!(
        "<server><id>corp</id><username>ann</username><password>{TOKEN}</password></server>"
    );
    let mirror = format!("<mirror><id>corp</id><mirrorOf>*</mirrorOf><url>{URL}</url></mirror>");
    world.write(
        "~/.m2/settings.xml",
        format!("<settings><servers>{server}</servers><mirrors>{mirror}</mirrors></settings>"),
    );
    check(&world, &registry, "mvn -q validate", "/shop-1.pom");
    assert_has(&command(&world, &[], "ls ~/.m2/repository/corp/shop/1").stdout, &["shop-1.pom"]);
}

#[test]
fn gradle_gets_a_dependency_from_its_init_scripts_repository() {
    let (mut world, registry) = world();
    serve_pom(&world);
    world.put_on_path(tool("gradle/unpacked/bin").to_str().unwrap());
    trust_ca(&mut world, "SSL_CERT_FILE");
    let repository =
        format!("maven {{ name = 'corp'; url = '{URL}'; credentials(PasswordCredentials) }}");
    world.write(
        "~/.gradle/init.d/corp.gradle",
        format!("allprojects {{ repositories {{ {repository} }} }}\n"),
    );
    world.write("~/.gradle/gradle.properties", format!("corpUsername=ann\ncorpPassword={TOKEN}\n"));
    world.write("build.gradle", "configurations { shop }\ndependencies { shop 'corp:shop:1' }\n");
    check(&world, &registry, "gradle --no-daemon -q dependencies", "/shop-1.pom");
}

#[test]
fn the_ssh_client_has_the_users_hosts_and_none_of_their_keys() {
    let world = Boxed::new("bwrap_as_root");
    world.write("~/.ssh/work", TOKEN);
    world.write(
        "~/.ssh/config",
        "Include more\nHost *\n  UseKeychain yes\n  IdentityFile ~/.ssh/work\n",
    );
    world
        .write("~/.ssh/more", "Host work\n  HostName git.corp.internal\n  Port 2222\n  User git\n");
    let run =
        command(&world, &[], &format!("ssh -G work | grep -E '^(user|hostname|port) '; {SEARCH}"));
    assert_eq!(run.stdout, "user git\nhostname git.corp.internal\nport 2222\n", "{run:?}");
    world.assert_not_stored("git.corp.internal\n  Port");
}
