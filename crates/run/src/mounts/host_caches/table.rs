//! The caches that a box may have. Each is a folder of downloads alone, never a tool's whole folder,
//! which would have its settings, logins and logs.

/// In the patterns here, `*` stands for a part of a name, and a final `**` for all files below.
pub struct HostCache {
    /// A record has this name, so it must stay.
    pub name: &'static str,
    /// The usual place in the home. `XDG_CACHE_HOME` and `XDG_DATA_HOME` move their parts of it.
    pub usual: &'static str,
    /// Each variable that moves the cache, with the cache's path in the folder that it names.
    pub moved_by: &'static [(&'static str, &'static str)],
    /// The files in which the tool notes URLs or headers, and so perhaps a login. Those at the top of the
    /// cache are searched in any case.
    pub searched: &'static [&'static str],
    /// The entries at the top that are no downloads, and that no box gets.
    pub private: &'static [&'static str],
    /// Paths that change whenever the tool adds to a cache that is too large to look through each time.
    pub stamps: &'static [&'static str],
    /// Without overlays: the entries to link to, which the tool never changes. With none, the cache is
    /// then left out.
    pub linked: &'static [&'static str],
    /// The lists that the tool changes. A box has its own copy of each, until the host's is newer.
    pub copied: &'static [&'static str],
    /// Without overlays, links take time, so a project gets them only if it has one of these files.
    pub markers: &'static [&'static str],
    /// Whether the cache is of use beside an image's programs.
    pub suits_images: bool,
}

const PLAIN: HostCache = HostCache {
    name: "",
    usual: "",
    moved_by: &[],
    searched: &[],
    private: &[],
    stamps: &[],
    linked: &[],
    copied: &[],
    markers: &[],
    suits_images: true,
};

pub const GO: &str = "go";

pub const HOST_CACHES: &[HostCache] = &[
    HostCache {
        name: "npm",
        usual: ".npm/_cacache",
        moved_by: &[("npm_config_cache", "_cacache"), ("NPM_CONFIG_CACHE", "_cacache")],
        searched: &["index-v5/**"],
        stamps: &["tmp", "index-v5", "../_logs"],
        linked: &["content-v2/**"],
        copied: &["index-v5/**"],
        markers: &["package.json"],
        ..PLAIN
    },
    HostCache {
        name: "pnpm",
        usual: ".local/share/pnpm/store",
        moved_by: &[("PNPM_HOME", "store")],
        ..PLAIN
    },
    HostCache { name: "pnpm-metadata", usual: ".cache/pnpm", ..PLAIN },
    HostCache {
        name: "yarn",
        usual: ".cache/yarn",
        moved_by: &[("YARN_CACHE_FOLDER", "")],
        searched: &[
            "v*/*/node_modules/*/.yarn-metadata.json",
            "v*/*/node_modules/@*/*/.yarn-metadata.json",
        ],
        stamps: &["v6"],
        ..PLAIN
    },
    HostCache {
        name: "yarn-berry",
        usual: ".yarn/berry/cache",
        moved_by: &[("YARN_GLOBAL_FOLDER", "cache")],
        linked: &["*.zip"],
        markers: &["yarn.lock"],
        ..PLAIN
    },
    HostCache {
        name: "corepack",
        usual: ".cache/node/corepack",
        moved_by: &[("COREPACK_HOME", "")],
        linked: &["v1/*/*"],
        copied: &["lastKnownGood.json"],
        markers: &["package.json"],
        ..PLAIN
    },
    HostCache { name: "node-gyp", usual: ".cache/node-gyp", linked: &["*"], ..PLAIN },
    HostCache {
        name: "bun",
        usual: ".bun/install/cache",
        moved_by: &[("BUN_INSTALL", "install/cache")],
        ..PLAIN
    },
    // pip asks its index again each time, so its other downloads are of no use offline.
    HostCache {
        name: "pip",
        usual: ".cache/pip/wheels",
        moved_by: &[("PIP_CACHE_DIR", "wheels")],
        searched: &["*/*/*/*/origin.json"],
        suits_images: false,
        ..PLAIN
    },
    // uv cannot install a package whose folder in its cache is a link.
    HostCache {
        name: "uv",
        usual: ".cache/uv",
        moved_by: &[("UV_CACHE_DIR", "")],
        searched: &[
            "simple-v*/index/*/*",
            "wheels-v*/index/*/*/*",
            "wheels-v*/url/*/*/*",
            "sdists-v*/index/*/*/*/*",
            "sdists-v*/url/*/*",
            "git-v*/db/*/.git/*",
            "git-v*/checkouts/*/*/.git/*",
        ],
        ..PLAIN
    },
    HostCache {
        name: "poetry",
        usual: ".cache/pypoetry/virtualenvs",
        moved_by: &[("POETRY_CACHE_DIR", "virtualenvs")],
        searched: &["*/pip.conf", "*/bin/*activate*", "*/src/*/.git/*"],
        suits_images: false,
        ..PLAIN
    },
    HostCache {
        name: "pre-commit",
        usual: ".cache/pre-commit",
        moved_by: &[("PRE_COMMIT_HOME", "")],
        searched: &["repo*/.git/*", "repo*/.git/logs/HEAD"],
        // A patch has the changes that some repository had not staged.
        private: &["patch*", "pre-commit.log"],
        linked: &["repo*/*", "repo*/.*"],
        copied: &["db.db"],
        markers: &[".pre-commit-config.yaml"],
        suits_images: false,
        ..PLAIN
    },
    HostCache {
        name: "cargo",
        usual: ".cargo/registry",
        moved_by: &[("CARGO_HOME", "registry")],
        searched: &["index/*/config.json", "index/*/.git/*"],
        linked: &["cache/*/*"],
        copied: &["index/*/config.json", "index/*/.cache/**"],
        markers: &["Cargo.toml"],
        ..PLAIN
    },
    HostCache {
        name: "cargo-git",
        usual: ".cargo/git",
        moved_by: &[("CARGO_HOME", "git")],
        searched: &["db/*/*", "checkouts/*/*/.git/*", "checkouts/*/*/.git/modules/*/*"],
        linked: &["db/*/objects/**"],
        copied: &["db/*/*", "db/*/refs/**"],
        markers: &["Cargo.toml"],
        ..PLAIN
    },
    HostCache {
        name: GO,
        usual: "go/pkg/mod",
        moved_by: &[("GOMODCACHE", ""), ("GOPATH", "pkg/mod")],
        searched: &["cache/vcs/*", "cache/vcs/*/*"],
        linked: &["cache/download/**"],
        markers: &["go.mod"],
        ..PLAIN
    },
    HostCache {
        name: "maven",
        usual: ".m2/repository",
        linked: &["**"],
        markers: &["pom.xml"],
        ..PLAIN
    },
    HostCache {
        name: "maven-wrapper",
        usual: ".m2/wrapper",
        linked: &["dists/*/*"],
        markers: &["mvnw"],
        ..PLAIN
    },
    HostCache {
        name: "gradle",
        usual: ".gradle/caches/modules-2",
        moved_by: &[("GRADLE_USER_HOME", "caches/modules-2")],
        searched: &["metadata-*/*"],
        ..PLAIN
    },
    HostCache {
        name: "gradle-wrapper",
        usual: ".gradle/wrapper",
        moved_by: &[("GRADLE_USER_HOME", "wrapper")],
        linked: &["dists/**"],
        markers: &["gradlew"],
        ..PLAIN
    },
    HostCache {
        name: "composer",
        usual: ".cache/composer/files",
        moved_by: &[("COMPOSER_CACHE_DIR", "files")],
        ..PLAIN
    },
    HostCache {
        name: "playwright",
        usual: ".cache/ms-playwright",
        moved_by: &[("PLAYWRIGHT_BROWSERS_PATH", "")],
        // Playwright's own tools keep a browser's profile here, with its cookies.
        private: &["mcp-*", "daemon*", "*-profile"],
        linked: &["*-*"],
        ..PLAIN
    },
    HostCache {
        name: "puppeteer",
        usual: ".cache/puppeteer",
        moved_by: &[("PUPPETEER_CACHE_DIR", "")],
        linked: &["*/*"],
        ..PLAIN
    },
    HostCache {
        name: "cypress",
        usual: ".cache/Cypress",
        moved_by: &[("CYPRESS_CACHE_FOLDER", "")],
        linked: &["*/Cypress"],
        copied: &["*/*.json"],
        ..PLAIN
    },
    HostCache {
        name: "selenium",
        usual: ".cache/selenium",
        moved_by: &[("SE_CACHE_PATH", "")],
        linked: &["*/*/*"],
        copied: &["*.json"],
        ..PLAIN
    },
    HostCache {
        name: "electron",
        usual: ".cache/electron",
        moved_by: &[("electron_config_cache", "")],
        linked: &["*"],
        ..PLAIN
    },
];

/// Parts of the names of files that a tool locks or writes in place, so that a link would not do.
pub const WRITTEN_IN_PLACE: [&str; 8] =
    [".lock", ".lck", ".lastUpdated", ".repositories", ".properties", ".xml", "-SNAPSHOT", "/list"];

pub fn by_name(name: &str) -> Option<&'static HostCache> {
    HOST_CACHES.iter().find(|cache| cache.name == name)
}
