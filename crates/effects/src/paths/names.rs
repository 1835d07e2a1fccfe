//! What a name says about the worth of a file or folder in a workspace.

use super::resolve::may_name;
use crate::hole::{self, fits};

/// Made by a tool wherever they stand.
const GENERATED: &[&str] = &[
    "node_modules",
    "bower_components",
    "__pycache__",
    "*.egg-info",
    "*.dist-info",
    ".eggs",
    ".tox",
    ".nox",
    ".hypothesis",
    ".ipynb_checkpoints",
    ".*cache",
    ".next",
    ".nuxt",
    ".output",
    ".svelte-kit",
    ".angular",
    ".astro",
    ".docusaurus",
    ".expo",
    ".turbo",
    ".vite",
    ".nyc_output",
    ".gradle",
    ".cxx",
    ".dart_tool",
    ".stack-work",
    "dist-newstyle",
    ".terraform",
    ".serverless",
    ".aws-sam",
    "cdk.out",
    "CMakeFiles",
    "cmake-build-*",
    "DerivedData",
    ".build",
    "zig-out",
    "zig-cache",
    "bazel-*",
    "elm-stuff",
    ".pnpm-store",
    ".DS_Store",
    "__MACOSX",
    "*.dSYM",
];
/// Output or scratch space when they stand in a project.
const OUTPUT: &[&str] = &[
    "build",
    "builds",
    "build-*",
    "build_*",
    "*-build",
    "*_build",
    "dist",
    "dist-*",
    "out",
    "output",
    "outputs",
    "*-output",
    "*_output",
    "*_out",
    "target",
    "obj",
    "Debug",
    "Release",
    "gen",
    "generated",
    "__generated__",
    "coverage",
    ".coverage*",
    "htmlcov",
    "*-report",
    "test-results",
    "storybook-static",
    "_site",
    "deps",
    "vendor",
    "Pods",
    "venv",
    "venv-*",
    "venv_*",
    ".venv*",
    "*-venv",
    "*_venv",
    "cache",
    "*-cache",
    "*_cache",
    "logs",
    "log",
    "tmp",
    ".tmp",
    "tmp-*",
    "tmp_*",
    "*-tmp",
    "*_tmp",
    "*.tmp",
    "temp",
    ".temp",
    "temp-*",
    "temp_*",
    "*_temp",
    "scratch*",
    "repro",
    "repro-*",
    "repro_*",
    "artifacts",
];
const SOURCE_FOLDERS: &[&str] = &[
    "src",
    "source",
    "sources",
    "lib",
    "libs",
    "app",
    "apps",
    "packages",
    "crates",
    "cmd",
    "pkg",
    "internal",
    "include",
    "components",
    "pages",
    "server",
    "client",
    "backend",
    "frontend",
    "api",
    "services",
    "core",
    "test",
    "tests",
    "spec",
    "docs",
    "scripts",
    "config",
    "migrations",
    "db",
    "data",
    "assets",
    "uploads",
    "backups",
    "notes",
    "memory",
    "skills",
    "infra",
];
const SOURCE_ENDINGS: &[&str] = &[
    "py", "js", "jsx", "ts", "tsx", "rs", "go", "c", "h", "cc", "cpp", "java", "kt", "swift", "rb", "php",
    "cs", "sh", "sql", "md", "vue", "json", "yml", "yaml", "toml",
];

/// Whether a tool makes a folder of this name, wherever it stands.
pub fn is_generated(name: &str) -> bool {
    GENERATED.iter().any(|pattern| fits(pattern, name))
}

pub(super) fn is_disposable(name: &str) -> bool {
    // A glob such as `build*` is meant for the output that it starts with.
    let stem = name.trim_end_matches(hole::STAR);
    is_generated(stem) || OUTPUT.iter().any(|pattern| fits(pattern, stem))
}

pub(super) fn may_be_source_folder(name: &str) -> bool {
    SOURCE_FOLDERS.iter().any(|folder| may_name(name, folder))
}

/// Whether a pattern takes in every file of some kind of source.
pub(super) fn sweeps_source_files(pattern: &str) -> bool {
    SOURCE_ENDINGS.iter().any(|ending| hole::may_be(pattern, &format!("\0.{ending}")))
}

/// Whether a new folder of this name was made to try something out.
pub(super) fn is_trial(name: &str) -> bool {
    const WORDS: [&str; 16] = [
        "test",
        "demo",
        "debug",
        "sample",
        "example",
        "dummy",
        "fake",
        "foo",
        "try",
        "check",
        "verify",
        "issue",
        "bug",
        "myapp",
        "myproject",
        "sandbox",
    ];
    let name = name.to_ascii_lowercase();
    name.split(['_', '-', '.']).any(|part| {
        WORDS.iter().any(|word| {
            part.starts_with(word) && (part.len() == word.len() || *word == "test" && part != "tests")
        })
    })
}

/// Whether the names with `part` in them are those of trials or of output.
pub(crate) fn marks_leftovers(part: &str) -> bool {
    (is_trial(part) || is_disposable(part)) && !may_be_source_folder(part)
}
