//! The one table of tools. `docs/secrets.md` says how to add one.

use crate::tool::Encoding::{Account, Base64, Login, Plain};
use crate::tool::Role::*;
use crate::tool::{Format, Role, Tool};

const CLIENT_KEY: Role = Unusable("it is part of a client certificate, which stays outside");
const HELPER: Role = Unusable("it gets a login from a program or a keyring on your machine");
const MORE_FILES: Role = Unusable("it names more files, which are not copied");

/// npm, pnpm and Yarn read each other's settings.
#[rustfmt::skip]
const NODE_ROLES: &[(&str, Role)] = &[
    ("registry npm_registry_server", DefaultRegistry),
    ("npm_scopes.{}.npm_registry_server registries.{}.scopes", Registry),
    ("@*:registry registries.* named_registries.* *_mirror *_mirror:* *disturl *_binary_site *_binary_host *_cdnurl", Registry),
    ("{}:_auth_token _auth_token _auth.{}.@*.auth_token", Token(Plain)),
    ("npm_auth_token npm_scopes.{}.npm_auth_token npm_registries.{}.npm_auth_token", Token(Plain)),
    ("{}:_password _password", Token(Base64)),
    ("{}:_auth _auth npm_auth_ident npm_scopes.{}.npm_auth_ident npm_registries.{}.npm_auth_ident", Token(Account)),
    ("cafile *:cafile ca ca[] *:ca *ca_file_path", Authority),
    ("*cert *certfile *key *keyfile *cert_file_path *key_file_path", CLIENT_KEY),
    ("*token_helper", HELPER),
    ("yarn_path plugins plugins.* userconfig globalconfig npmrc_auth_file", MORE_FILES),
    ("*proxy cache *cache_folder global_folder store_dir cache_dir state_dir last_update_check", Replaced),
    ("auth_type *always_auth", PlainName),
    ("before", Public),
    ("script_shell python node_gyp git", HostProgram),
];

#[rustfmt::skip]
const JAVA_TRUST: (&str, Role) = ("*javax.net.ssl.trust_store", Authority);
#[rustfmt::skip]
const JAVA_REPLACED: (&str, Role) = ("*javax.net.ssl.trust_store* *http.*proxy* *https.*proxy*", Replaced);

#[rustfmt::skip]
pub const TOOLS: &[Tool] = &[
    Tool {
        name: "npm",
        files: &[
            ("${NPM_CONFIG_USERCONFIG:-~/.npmrc}", Format::Npmrc),
            ("<node>/etc/npmrc", Format::Npmrc),
            ("/etc/npmrc", Format::Npmrc),
        ],
        variables: &["npm_config_*", "NPM_CONFIG_*"],
        roles: NODE_ROLES,
        project_files: &[".npmrc"],
    },
    Tool {
        name: "pnpm",
        files: &[
            ("${XDG_CONFIG_HOME:-~/.config}/pnpm/rc", Format::Npmrc),
            ("${XDG_CONFIG_HOME:-~/.config}/pnpm/auth.ini", Format::Npmrc),
            ("${XDG_CONFIG_HOME:-~/.config}/pnpm/config.yaml", Format::Yaml),
        ],
        variables: &["pnpm_config_*", "PNPM_CONFIG_*"],
        roles: NODE_ROLES,
        project_files: &[],
    },
    Tool {
        name: "yarn",
        files: &[("~/.yarnrc", Format::Yarnrc), ("~/.yarnrc.yml", Format::Yaml)],
        variables: &["YARN_*"],
        roles: NODE_ROLES,
        project_files: &[".yarnrc.yml"],
    },
    Tool {
        name: "pip",
        files: &[
            ("${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf", Format::Ini),
            ("~/.pip/pip.conf", Format::Ini),
            ("${PIP_CONFIG_FILE:-~/.config/pip/named.conf}", Format::Ini),
            ("/etc/pip.conf", Format::Ini),
            ("/etc/xdg/pip/pip.conf", Format::Ini),
        ],
        variables: &["PIP_*"],
        roles: &[
            ("index_url extra_index_url find_links index", Registry),
            ("cert", Authority),
            ("client_cert", CLIENT_KEY),
            ("keyring_provider", HELPER),
            ("proxy cache_dir", Replaced),
            ("trusted_host uploaded_prior_to", Public),
        ],
        project_files: &[],
    },
    Tool {
        name: "uv",
        files: &[
            ("${XDG_CONFIG_HOME:-~/.config}/uv/uv.toml", Format::Toml),
            ("${UV_CONFIG_FILE:-~/.config/uv/named.toml}", Format::Toml),
            ("${XDG_DATA_HOME:-~/.local/share}/uv/credentials/credentials.toml", Format::Toml),
            ("/etc/uv/uv.toml", Format::Toml),
        ],
        variables: &["UV_*"],
        roles: &[
            ("index.{}.url index default_index *index_url *find_links *_install_mirror credential.{}.service", Registry),
            ("index.{}.password credential.{}.password credential.{}.token", Token(Plain)),
            ("index.{}.username credential.{}.username", Token(Login)),
            ("*keyring_provider", HELPER),
            ("*proxy cache_dir", Replaced),
            ("index.*.name credential.*.scheme", PlainName),
            ("*exclude_newer* *insecure_host", Public),
        ],
        project_files: &[],
    },
    Tool {
        name: "cargo",
        files: &[
            ("${CARGO_HOME:-~/.cargo}/config.toml", Format::Toml),
            ("${CARGO_HOME:-~/.cargo}/config", Format::Toml),
            ("${CARGO_HOME:-~/.cargo}/credentials.toml", Format::Toml),
            ("${CARGO_HOME:-~/.cargo}/credentials", Format::Toml),
        ],
        variables: &[
            "CARGO_REGISTRIES_*", "CARGO_REGISTRY_*", "CARGO_NET_*", "CARGO_HTTP_*", "CARGO_BUILD_*", "CARGO_TARGET_*",
            "CARGO_PROFILE_*", "CARGO_TERM_*", "CARGO_ALIAS_*", "CARGO_INCREMENTAL", "RUSTFLAGS", "RUSTDOCFLAGS", "RUSTC_WRAPPER",
        ],
        roles: &[
            ("registries.{}.index source.{}.*registry source.{}.directory source.{}.git {}.index", Registry),
            ("registries.{}.token registry.token {}.token token", Token(Plain)),
            ("*cainfo", Authority),
            ("*proxy", Replaced),
            ("include include.*", MORE_FILES),
            ("*credential_provider* credential_alias.*", PlainName),
            ("*.rev *known_hosts", Public),
            ("*rustc_wrapper *rustc_workspace_wrapper *linker *runner *rustflags", HostProgram),
        ],
        project_files: &[],
    },
    Tool {
        name: "go",
        files: &[("${XDG_CONFIG_HOME:-~/.config}/go/env", Format::GoEnv), ("${GOENV:-~/.config/go/named}", Format::GoEnv)],
        variables: &[
            "GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOINSECURE", "GOVCS", "GOAUTH", "GOFLAGS",
            "GOTOOLCHAIN", "GOEXPERIMENT", "GO111MODULE", "CGO_ENABLED",
        ],
        roles: &[
            ("goproxy", Registry),
            ("goprivate gonoproxy", PrivateHosts),
            ("goauth", HELPER),
            ("gopath gomodcache gocache gobin gotmpdir", Replaced),
            ("gosumdb gonosumdb goinsecure", Public),
            ("cc cxx gocacheprog", HostProgram),
        ],
        project_files: &[],
    },
    Tool {
        name: "maven",
        files: &[
            ("~/.m2/settings.xml", Format::Xml),
            ("~/.m2/toolchains.xml", Format::Xml),
            ("~/.mavenrc", Format::ShellScript),
            ("<mvn>/conf/settings.xml", Format::Xml),
        ],
        variables: &["MAVEN_OPTS", "MAVEN_ARGS", "MVNW_REPOURL"],
        roles: &[
            ("mirrors.{}.url profiles.*repositories.{}.url mvnw_repourl", Registry),
            ("servers.{}.password servers.{}.configuration.http_headers.*.value", Token(Plain)),
            ("servers.{}.username", Token(Login)),
            ("servers.*.private_key servers.*.passphrase", Unusable("it is part of a private key, which stays outside")),
            JAVA_TRUST,
            JAVA_REPLACED,
            ("proxies.* local_repository maven.repo.local", Replaced),
            ("maven_opts maven_args", Options),
            ("*.id *.name *.mirror_of", PlainName),
        ],
        project_files: &[],
    },
    Tool {
        name: "gradle",
        files: &[
            ("${GRADLE_USER_HOME:-~/.gradle}/gradle.properties", Format::Properties),
            ("${GRADLE_USER_HOME:-~/.gradle}/init.gradle", Format::GradleScript),
            ("${GRADLE_USER_HOME:-~/.gradle}/init.gradle.kts", Format::GradleScript),
            ("${GRADLE_USER_HOME:-~/.gradle}/init.d/*", Format::GradleScript),
        ],
        variables: &["ORG_GRADLE_PROJECT_*", "GRADLE_OPTS"],
        roles: &[
            JAVA_TRUST,
            JAVA_REPLACED,
            ("gradle_opts *.jvmargs", Options),
            ("org.gradle.java.home org.gradle.java.installations.paths", HostProgram),
            ("signing*", Unusable("it is part of a signing key, which stays outside")),
            ("repository repository.{}", Registry),
            ("{}_context_url {}_repo_url {}_url", AnyUrl),
            ("{}_password {}_auth_header_value {}_token {}_pass {}_api_key {}.key", Token(Plain)),
            ("{}_username {}_user", Token(Login)),
            ("*_auth_header_name", PlainName),
        ],
        project_files: &[],
    },
    Tool {
        name: "netrc",
        files: &[("${NETRC:-~/.netrc}", Format::Netrc)],
        variables: &[],
        roles: &[("{}.password", Token(Plain)), ("{}.login", Token(Login))],
        project_files: &[],
    },
    Tool {
        name: "ssh",
        files: &[("~/.ssh/config", Format::Ssh)],
        variables: &[],
        roles: &[
            ("host match hostname user port host_key_alias proxy_jump address_family compression log_level batch_mode", Public),
            ("connect_timeout connection_attempts server_alive_* tcp_keep_alive preferred_authentications ip_qos", Public),
            ("ciphers macs *algorithms pubkey_accepted_key_types", Public),
            ("include", Include),
            ("identity_file", Identity),
            ("identities_only identity_agent add_keys_to_agent use_keychain ignore_unknown control_* *known_hosts_file", Replaced),
            ("strict_host_key_checking hash_known_hosts update_host_keys", Replaced),
            ("*command match_exec", Unusable("it runs a program of your machine's")),
            ("*", Unusable("it is not known to work in a box")),
        ],
        project_files: &[],
    },
];

pub fn tool_names() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().map(|tool| tool.name)
}
