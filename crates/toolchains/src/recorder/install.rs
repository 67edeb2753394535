//! Puts the hooks in the recorder's folder.

use std::{
    fs, io,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;

use super::{RecorderSettings, events, findings::without_number};
use crate::{paths::parent, report::SUBTEST, setup::quote};

macro_rules! assets {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../assets/", $path)))),*]
    };
}

const ASSETS: &[(&str, &str)] = assets![
    "node/exit.cjs",
    "node/jest-filter.cjs",
    "node/jest.cjs",
    "node/mocha.cjs",
    "node/node-test.cjs",
    "node/preload.cjs",
    "node/record.cjs",
    "node/vitest-loader.cjs",
    "node/vitest.cjs",
    "python/_consort_hooks/__init__.py",
    "python/_consort_hooks/for_pytest.py",
    "python/_consort_hooks/for_unittest.py",
    "python/_consort_hooks/record.py",
    "python/sitecustomize.py",
    "shell/cargo.sh",
    "shell/ctest.sh",
    "shell/go.sh",
    "shell/meson.sh",
    "shell/shim.sh",
    "shell/start.sh",
];

/// The programs that `shim.sh` stands in for. Each has a folder of its own, so that it can leave `PATH` alone.
const SHIMS: &[&str] = &[
    "bin/cargo/cargo",
    "bin/cmake/cmake",
    "bin/ctest/ctest",
    "bin/go/go",
    "bin/meson/meson",
    "bin/node/node",
    "bin/poetry/poetry",
    "bin/pytest/pytest",
    "bin/python/python",
    "bin/python3/python3",
    "bin/uv/uv",
    "cargo/rustdoc/rustdoc",
    "cargo/test-binary/test-binary",
];

/// Returns the command that runs the user's with the hooks.
pub(super) fn install(settings: &RecorderSettings<'_>) -> io::Result<String> {
    let folder = settings.folder;
    let Some(name) = folder.to_str().filter(|name| is_usable(name)) else {
        let message = format!(
            "tests cannot be recorded in {}: the path must be absolute, in UTF-8 and without a colon",
            folder.display()
        );
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    };
    let name = name.trim_end_matches('/');

    for (path, text) in ASSETS {
        let path = folder.join(path);
        fs::create_dir_all(parent(&path))?;
        fs::write(path, text)?;
    }
    for path in SHIMS {
        let path = folder.join(path);
        fs::create_dir_all(parent(&path))?;
        symlink("../../shim", path)?;
    }
    fs::set_permissions(
        folder.join("shell/shim.sh"),
        fs::Permissions::from_mode(0o755),
    )?;
    fs::create_dir(folder.join("runs"))?;
    events::create_log(folder)?;
    write_settings(settings)?;

    let escaped = name.replace('\\', "\\\\").replace('"', "\\\"");
    let node_option = format!("--require \"{escaped}/node/preload.cjs\"");
    Ok(format!(
        "\"$BASH\" {} {} {} {}",
        quote(&format!("{name}/shell/start.sh")),
        quote(name),
        quote(&node_option),
        quote(settings.command)
    ))
}

fn is_usable(folder: &str) -> bool {
    folder.starts_with('/') && !folder.contains([':', '\n'])
}

/// Writes the settings twice, since the Python and Node.js hooks read JSON and the shell ones plain files.
fn write_settings(settings: &RecorderSettings<'_>) -> io::Result<()> {
    let mut only = Vec::new();
    let mut names = String::new();
    for test in settings.only {
        let whole = test.name.split(SUBTEST).next().unwrap_or_default();
        let file = settings.root.join(&test.place);
        for name in [whole, without_number(whole)] {
            only.push(json!({ "file": file.to_string_lossy(), "name": name }));
            names += name;
            names += "\n";
        }
    }
    let all = json!({ "keepGoing": settings.keep_going, "only": only });
    fs::write(settings.folder.join("settings.json"), all.to_string())?;
    fs::write(settings.folder.join("only-names"), names)?;
    if settings.keep_going {
        fs::write(settings.folder.join("keep-going"), "")?;
    }
    Ok(())
}
