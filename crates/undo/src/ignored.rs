//! The signs by which a folder or an ignored file is taken for a tool's.

use std::io::Read;
use std::path::Path;

use consort_disk::open_plain;

/// Builds write to folders of these names, and so do people.
const COMMON_NAMES: &str = "build dist target obj coverage";
/// Only tools use these.
const TOOLS_NAMES: &str = "htmlcov bower_components Pods .build .cache .dart_tool .gradle \
    .next .nuxt .parcel-cache .svelte-kit .tox .turbo .venv .zig-cache .angular .docusaurus .nox .nx .nyc_output .output .stack-work \
    .vite _build _site DerivedData dist-newstyle jspm_packages storybook-static zig-out";
/// What build tools leave in a folder that they made, whatever it is called.
const OUTPUT_MARKERS: [&str; 7] = [
    "CMakeCache.txt",
    "build.ninja",
    ".ninja_log",
    "config.status",
    "composer/installed.json",
    ".doctrees",
    ".rustc_info.json",
];
/// The first bytes of ELF, Mach-O, WebAssembly and static libraries.
const COMPILED_SIGNATURES: [&[u8; 4]; 4] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\0asm", b"!<ar"];

/// Whether `folder` is a store of packages or a cache, ignored or not.
pub fn is_cache(folder: &Path) -> bool {
    is_package_store(folder) || has_cache_tag(folder)
}

/// Whether `folder`, given that git ignores it, is one that builds write to.
pub fn is_build_output(folder: &Path) -> bool {
    is_named(folder, COMMON_NAMES) || is_named(folder, TOOLS_NAMES) || has_build_marker(folder)
}

/// Whether more than a common name says that a tool made what is in this `folder` of build output, below `root`.
///
/// A build's marker speaks only for the folders beside it. The top is where people put what the built program reads.
pub(crate) fn is_tools_own(root: &Path, folder: &Path) -> bool {
    let inside = |it: &&Path| *it != root;
    let mut folders = folder.ancestors().take_while(inside);
    let mut above = folder.ancestors().take_while(inside).skip(1);
    folders.any(|it| is_named(it, TOOLS_NAMES) || is_cache(it)) || above.any(has_build_marker)
}

fn is_named(folder: &Path, names: &str) -> bool {
    let mut names = names.split_ascii_whitespace();
    names.any(|name| folder.ends_with(name))
}

/// Such a folder is its tool's alone, and bringing back a part of it would only break it.
pub(crate) fn is_package_store(folder: &Path) -> bool {
    folder.ends_with("node_modules")
        || folder.ends_with("__pycache__")
        || folder.join("pyvenv.cfg").exists()
}

/// By this file a tool declares that it can make the folder's contents again.
pub(crate) fn has_cache_tag(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists()
}

pub(crate) fn has_build_marker(folder: &Path) -> bool {
    OUTPUT_MARKERS
        .iter()
        .any(|marker| folder.join(marker).exists())
}

pub(crate) fn is_compiled(path: &Path) -> bool {
    let mut start = [0; 4];
    let read = open_plain(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && COMPILED_SIGNATURES.contains(&&start)
}
