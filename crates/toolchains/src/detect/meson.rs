//! Meson.

use super::Folder;
use crate::setup::quote;

/// A copy of the project has no build folder, so the command configures one. `meson test` builds.
pub(super) fn command(folder: &Folder<'_>) -> Option<String> {
    if !folder.has("meson.build") {
        return None;
    }
    let declares_tests = |file: &str| folder.text(file).contains("test(");
    let has_tests = declares_tests("meson.build")
        || folder
            .folders_in("")
            .iter()
            .any(|name| declares_tests(&format!("{name}/meson.build")));
    if !has_tests {
        return None;
    }
    let build = quote(&folder.build_folder("meson-private/coredata.dat", "build/meson"));
    Some(format!(
        "{{ test -f {build}/build.ninja || meson setup {build}; }} && meson test -C {build} --print-errorlogs"
    ))
}
