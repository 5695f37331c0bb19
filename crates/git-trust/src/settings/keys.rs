//! The settings that are harmless, with the values that each may have.
//!
//! `tests/config_keys.txt` has a verdict for each key of git's manual, also for those not listed here.

use runpen_sandbox::split_git_key;

use super::values::ValueRule;

/// In a key, `*` stands for the name of a branch, a remote or the like, or for a colour's slot.
pub const HARMLESS_KEYS: &[(ValueRule, &[&str])] = &[
    (ValueRule::Words, ADVICE),
    (ValueRule::Words, APPEARANCE),
    (ValueRule::Words, BEHAVIOUR),
    (ValueRule::Words, STORAGE),
    (ValueRule::Text, TEXTS),
    (ValueRule::RefName, REF_NAMES),
    (ValueRule::Remote, REMOTES),
    (ValueRule::NetworkUrl, &["remote.*.pushurl", "remote.*.url", "submodule.*.url"]),
    (ValueRule::FetchRefspec, &["remote.*.fetch"]),
    (ValueRule::PushRefspec, &["remote.*.push"]),
    (ValueRule::MergeStrategy, &["pull.octopus", "pull.twohead"]),
    (ValueRule::MergeOptions, &["branch.*.mergeOptions"]),
    (ValueRule::OneOf(&["checkout", "merge", "none", "rebase"]), &["submodule.*.update"]),
    (ValueRule::OneOf(&["false"]), &["core.fsmonitor"]),
    (ValueRule::SubmoduleWorkTree, &["core.worktree"]),
];

/// The settings by which a user has git check something. Taking one away is not harmless.
pub const GUARD_KEYS: &[&str] = &[
    "core.hooksPath",
    "fetch.fsckObjects",
    "hook.*.command",
    "hook.*.event",
    "include.path",
    "includeIf.*.path",
    "protocol.*.allow",
    "protocol.allow",
    "transfer.fsckObjects",
];

/// Whether `key` is the one that `pattern` names. Only a subsection's letter case counts.
pub fn matches(pattern: &str, key: &str) -> bool {
    let (wanted_section, wanted_subsection, wanted_name) = split_git_key(pattern);
    let (section, subsection, name) = split_git_key(key);
    wanted_section.eq_ignore_ascii_case(section)
        && (wanted_subsection == subsection
            || wanted_subsection == Some("*") && subsection.is_some())
        && (wanted_name == "*" || wanted_name.eq_ignore_ascii_case(name))
}

#[rustfmt::skip]
const ADVICE: &[&str] = &[
    "advice.addEmbeddedRepo", "advice.addEmptyPathspec", "advice.addIgnoredFile",
    "advice.ambiguousFetchRefspec", "advice.amWorkDir", "advice.checkoutAmbiguousRemoteBranchName",
    "advice.commitBeforeMerge", "advice.defaultBranchName", "advice.detachedHead",
    "advice.diverging", "advice.fetchRemoteHEADWarn", "advice.fetchShowForcedUpdates",
    "advice.forceDeleteBranch", "advice.ignoredHook", "advice.implicitIdentity",
    "advice.mergeConflict", "advice.nestedTag", "advice.pushAlreadyExists", "advice.pushFetchFirst",
    "advice.pushNeedsForce", "advice.pushNonFFCurrent", "advice.pushNonFFMatching",
    "advice.pushRefNeedsUpdate", "advice.pushRepoLooksLikeRef", "advice.pushUnqualifiedRefname",
    "advice.pushUpdateRejected", "advice.rebaseTodoError", "advice.refSyntax",
    "advice.resetNoRefresh", "advice.resolveConflict", "advice.rmHints", "advice.sequencerInUse",
    "advice.skippedCherryPicks", "advice.sparseIndexExpanded", "advice.statusAheadBehind",
    "advice.statusHints", "advice.statusUoption", "advice.submoduleAlternateErrorStrategyDie",
    "advice.submoduleMergeConflict", "advice.submodulesNotUpdated", "advice.suggestDetachingHead",
    "advice.updateSparsePath", "advice.waitingForEditor", "advice.worktreeAddOrphan",
];

#[rustfmt::skip]
const APPEARANCE: &[&str] = &[
    "blame.blankBoundary", "blame.coloring", "blame.markIgnoredLines", "blame.markUnblamableLines",
    "blame.showEmail", "blame.showRoot", "branch.sort", "color.advice", "color.advice.hint",
    "color.blame.highlightRecent", "color.blame.repeatedLines", "color.branch", "color.branch.*",
    "color.decorate.*", "color.diff", "color.diff.*", "color.grep", "color.grep.*",
    "color.interactive", "color.interactive.*", "color.pager", "color.push", "color.push.error",
    "color.remote", "color.remote.*", "color.showBranch", "color.status", "color.status.*",
    "color.transport", "color.transport.rejected", "color.ui", "column.branch", "column.clean",
    "column.status", "column.tag", "column.ui", "commit.status", "commit.verbose", "core.abbrev",
    "core.quotePath", "core.warnAmbiguousRefs", "diff.algorithm", "diff.autoRefreshIndex",
    "diff.colorMoved", "diff.colorMovedWS", "diff.context", "diff.dirstat", "diff.ignoreSubmodules",
    "diff.indentHeuristic", "diff.interHunkContext", "diff.mnemonicPrefix", "diff.noPrefix",
    "diff.relative", "diff.renameLimit", "diff.renames", "diff.statGraphWidth",
    "diff.statNameWidth", "diff.submodule", "diff.suppressBlankEmpty", "diff.wsErrorHighlight",
    "fetch.output", "fetch.showForcedUpdates", "grep.column", "grep.extendedRegexp",
    "grep.fallbackToNoIndex", "grep.fullName", "grep.lineNumber", "grep.patternType",
    "grep.threads", "log.abbrevCommit", "log.decorate", "log.diffMerges", "log.follow",
    "log.graphColors", "log.graphIndent", "log.initialDecorationSet", "log.mailmap", "log.showRoot",
    "log.showSignature", "merge.conflictStyle", "merge.stat", "merge.verbosity", "rebase.stat",
    "stash.showIncludeUntracked", "stash.showPatch", "stash.showStat", "status.aheadBehind",
    "status.branch", "status.displayCommentPrefix", "status.relativePaths", "status.renameLimit",
    "status.renames", "status.short", "status.showStash", "status.showUntrackedFiles",
    "status.submoduleSummary", "tag.sort", "versionsort.prereleaseSuffix", "versionsort.suffix",
];

#[rustfmt::skip]
const BEHAVIOUR: &[&str] = &[
    "add.ignore-errors", "add.ignoreErrors", "am.keepcr", "am.messageId", "am.threeWay",
    "apply.ignoreWhitespace", "apply.whitespace", "branch.*.rebase", "branch.autoSetupMerge",
    "branch.autoSetupRebase", "checkout.guess", "checkout.thresholdForParallelism",
    "checkout.workers", "clone.filterSubmodules", "clone.rejectShallow", "commit.cleanup",
    "commit.gpgSign", "core.autocrlf", "core.eol", "core.safecrlf", "core.sparseCheckout",
    "core.sparseCheckoutCone", "core.whitespace", "fetch.all", "fetch.followRemoteHEAD",
    "fetch.negotiationAlgorithm", "fetch.parallel", "fetch.prune", "fetch.recurseSubmodules",
    "lfs.*.access", "lfs.*.locksverify", "lfs.repositoryformatversion", "merge.autoStash",
    "merge.branchdesc", "merge.defaultToUpstream", "merge.directoryRenames", "merge.ff",
    "merge.log", "merge.renameLimit", "merge.renames", "merge.renormalize", "pull.autoStash",
    "pull.ff", "pull.rebase", "push.autoSetupRemote", "push.default", "push.followTags",
    "push.gpgSign", "push.negotiate", "push.recurseSubmodules", "push.useBitmaps",
    "push.useForceIfIncludes", "rebase.abbreviateCommands", "rebase.autoSquash", "rebase.autoStash",
    "rebase.backend", "rebase.forkPoint", "rebase.maxLabelLength", "rebase.missingCommitsCheck",
    "rebase.rebaseMerges", "rebase.rescheduleFailedExec", "rebase.updateRefs",
    "remote.*.followRemoteHEAD", "remote.*.partialclonefilter", "remote.*.promisor",
    "remote.*.prune", "remote.*.skipDefaultUpdate", "remote.*.skipFetchAll", "remote.*.tagOpt",
    "rerere.autoUpdate", "rerere.enabled", "revert.reference",
    "sparse.expectFilesOutsideOfPatterns", "stash.index", "submodule.*.active",
    "submodule.*.fetchRecurseSubmodules", "submodule.*.ignore", "submodule.fetchJobs",
    "submodule.propagateBranches", "submodule.recurse", "tag.forceSignAnnotated", "tag.gpgSign",
    "user.useConfigOnly", "worktree.guessRemote", "worktree.useRelativePaths",
];

#[rustfmt::skip]
const STORAGE: &[&str] = &[
    "commitGraph.changedPaths", "commitGraph.changedPathsVersion", "commitGraph.generationVersion",
    "commitGraph.maxNewFilters", "commitGraph.readChangedPaths", "core.bare",
    "core.bigFileThreshold", "core.checkStat", "core.commitGraph", "core.compression",
    "core.deltaBaseCacheLimit", "core.fileMode", "core.hideDotFiles", "core.ignoreCase",
    "core.logAllRefUpdates", "core.looseCompression", "core.multiPackIndex", "core.packedGitLimit",
    "core.packedGitWindowSize", "core.precomposeUnicode", "core.preloadIndex",
    "core.repositoryFormatVersion", "core.splitIndex", "core.symlinks", "core.trustctime",
    "core.untrackedCache", "extensions.compatObjectFormat", "extensions.noop",
    "extensions.objectFormat", "extensions.preciousObjects", "extensions.refStorage",
    "extensions.relativeWorktrees", "extensions.worktreeConfig", "feature.experimental",
    "feature.manyFiles", "fetch.unpackLimit", "fetch.writeCommitGraph", "gc.aggressiveDepth",
    "gc.aggressiveWindow", "gc.auto", "gc.autoDetach", "gc.autoPackLimit", "gc.bigPackThreshold",
    "gc.cruftPacks", "gc.logExpiry", "gc.maxCruftSize", "gc.packRefs", "gc.writeCommitGraph",
    "index.recordEndOfIndexEntries", "index.recordOffsetTable", "index.skipHash", "index.sparse",
    "index.threads", "index.version", "init.defaultObjectFormat", "init.defaultRefFormat",
    "maintenance.auto", "maintenance.autoDetach", "maintenance.strategy", "pack.allowPackReuse",
    "pack.compression", "pack.deltaCacheLimit", "pack.deltaCacheSize", "pack.depth",
    "pack.indexVersion", "pack.packSizeLimit", "pack.readReverseIndex", "pack.threads",
    "pack.useBitmapBoundaryTraversal", "pack.useBitmaps", "pack.usePathWalk", "pack.useSparse",
    "pack.window", "pack.windowMemory", "pack.writeBitmapHashCache", "pack.writeBitmapLookupTable",
    "pack.writeBitmaps", "pack.writeReverseIndex", "repack.useDeltaBaseOffset",
    "repack.writeBitmaps", "splitIndex.maxPercentChange",
];

/// The keys that git's manual lacks, here and in the other lists, are those of Git LFS, `gh` and editors.
#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "author.email", "author.name", "blame.date", "branch.*.description",
    "branch.*.github-pr-base-branch", "branch.*.github-pr-owner-number",
    "branch.*.gk-last-accessed", "branch.*.gk-last-modified", "committer.email", "committer.name",
    "log.date", "submodule.active", "user.email", "user.name",
];

#[rustfmt::skip]
const REF_NAMES: &[&str] = &[
    "branch.*.gh-merge-base", "branch.*.gk-merge-base", "branch.*.gk-merge-target",
    "branch.*.merge", "branch.*.vscode-merge-base", "init.defaultBranch", "log.excludeDecoration",
    "remote.*.gh-resolved", "submodule.*.branch",
];

#[rustfmt::skip]
pub const REMOTES: &[&str] = &[
    "branch.*.pushRemote", "branch.*.remote", "checkout.defaultRemote", "clone.defaultRemoteName",
    "extensions.partialClone", "remote.pushDefault",
];
