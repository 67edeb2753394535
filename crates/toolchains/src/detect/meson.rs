//! Meson.

use super::Folder;
use crate::setup::quote;

/// A copy of the project has no build folder, so the command configures one. `meson test` builds.
pub(super) fn command(folder: &Folder<'_>) -> Option<String> {
    let names = folder.folders_in("");
    let declares_tests = |file: &str| folder.text(file).contains("test(");
    let has_tests = declares_tests("meson.build")
        || names
            .iter()
            .any(|name| declares_tests(&format!("{name}/meson.build")));
    if !folder.has("meson.build") || !has_tests {
        return None;
    }
    let configured = names
        .iter()
        .find(|name| folder.has(&format!("{name}/meson-private/coredata.dat")));
    let unused = if folder.has("build") {
        "build/meson"
    } else {
        "build"
    };
    let build = quote(configured.map_or(unused, String::as_str));
    Some(format!(
        "{{ test -f {build}/build.ninja || meson setup {build}; }} && meson test -C {build} --print-errorlogs"
    ))
}
