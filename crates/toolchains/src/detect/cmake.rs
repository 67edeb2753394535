//! CMake and CTest.

use super::Folder;
use crate::setup::quote;

/// A copy of the project has no build folder, so the command configures and builds too.
pub(super) fn command(folder: &Folder<'_>) -> Option<String> {
    let lists = folder
        .text("CMakeLists.txt")
        .to_lowercase()
        .replace(' ', "");
    if !lists.contains("enable_testing(") && !lists.contains("include(ctest)") {
        return None;
    }
    let build = folder.build_folder("CMakeCache.txt", "build/ctest");

    // Tests are often behind an option, which the user's own build has turned on.
    let mut options = String::new();
    for line in folder.text(&format!("{build}/CMakeCache.txt")).lines() {
        let Some((name, rest)) = line.split_once(':') else {
            continue;
        };
        let is_name = name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let is_test_option =
            is_name && name.to_uppercase().contains("TEST") && rest.starts_with("BOOL=");
        if let Some((_, value)) = rest.split_once('=')
            && !value.is_empty()
            && (is_test_option || name == "CMAKE_BUILD_TYPE")
        {
            options += &format!(" -D{name}={}", quote(value));
        }
    }
    let build = quote(&build);
    Some(format!(
        "cmake -B {build}{options} && cmake --build {build} -j 4 && ctest --test-dir {build} --output-on-failure --no-tests=error"
    ))
}
