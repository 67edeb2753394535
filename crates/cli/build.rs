//! Lays a Linux release out so that a run keeps little of it in memory.
//!
//! The kernel maps a file in pieces of 64 kB or more, so one function that runs makes its neighbours resident. The
//! functions in `hot-functions.txt`, which `scripts/hot-functions` writes, are therefore put together. A name that no
//! longer exists does no harm.

use std::{env, fs, io, path::PathBuf, process::Command};

const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    let is_native = variable("HOST") == variable("TARGET");
    if !is_native || variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release"
    {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("hot.ld");
    fs::write(&script, linker_script())?;
    fs::write(folder.join("trial.rs"), "fn main() {}")?;
    // Not every linker reads scripts, and packed relocations need glibc 2.36.
    for argument in [
        format!("-T{}", script.display()),
        "-Wl,-z,pack-relative-relocs".to_owned(),
    ] {
        let mut rustc = Command::new(variable("RUSTC"));
        rustc
            .current_dir(&folder)
            .args(["trial.rs", &format!("-Clink-arg={argument}")]);
        rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
        rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        let succeeds =
            |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
        if succeeds(&mut rustc) && succeeds(&mut Command::new(folder.join("trial"))) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Each paragraph of the list is a pattern for the files of one crate, then patterns for its functions' sections.
fn linker_script() -> String {
    let rule = |paragraph: &str| {
        paragraph
            .split_once('\n')
            .map(|(files, sections)| format!("{files}( {sections} )\n"))
    };
    let rules: String = HOT_FUNCTIONS.split("\n\n").filter_map(rule).collect();
    format!("SECTIONS {{ .text.hot : {{\n{rules}}} }} INSERT BEFORE .text;\n")
}
