//! The names by which a folder is recognised as dependencies or build output.

/// Folders that never hold anyone's source.
pub const ALWAYS_GENERATED: &[&str] = &[
    "node_modules",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".pnpm-store",
    ".terraform",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
    "bower_components",
];
/// Folders that count as generated only if git ignores them.
pub const OFTEN_GENERATED: &[&str] = &[
    "target",
    "build",
    "_build",
    ".build",
    "dist",
    "dist-newstyle",
    "out",
    "obj",
    "vendor",
    "deps",
    "Pods",
    "coverage",
    ".cache",
    ".venv",
    "venv",
    "zig-out",
];
/// Files by which a folder declares itself a cache or a Python environment.
pub const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];
/// Of the generated folders, those that a package manager fills.
pub const DEPENDENCIES: &[&str] =
    &["node_modules", "bower_components", "vendor", "deps", "Pods", ".venv", "venv"];
/// Of the generated folders, those that a tool keeps for its own speed.
#[rustfmt::skip]
pub const CACHES: &[&str] = &[
    "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".turbo", ".parcel-cache",
    ".zig-cache", ".cache",
];
