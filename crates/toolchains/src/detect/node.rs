//! The `test` script of a `package.json`.

use serde_json::Value;

use super::Folder;

const BROWSER_RUNNERS: &[&str] = &["cypress", "nightwatch", "playwright", "testcafe", "wdio"];
const OTHER_RUNNERS: &[&str] = &["--test", "ava", "jest", "mocha", "tap", "vitest"];

/// Words with which a script hands over to the scripts of a workspace's packages.
const HANDOVERS: &[&str] = &[
    "--filter",
    "--recursive",
    "--workspace",
    "--workspaces",
    "--ws",
    "-F",
    "-r",
    "-w",
    "-ws",
    "lerna",
    "nx",
    "turbo",
    "workspace",
    "workspaces",
];

/// A `test` script's words, with those of the scripts that it names.
struct Script {
    words: Vec<String>,
}

impl Script {
    fn of(folder: &Folder<'_>) -> Option<Self> {
        let scripts = manifest(folder)["scripts"].take();
        let text = scripts["test"].as_str()?;
        let runs_nothing = |step: &str| {
            matches!(
                step.split_whitespace().next(),
                None | Some("echo" | "exit" | "true" | ":")
            )
        };
        if text.split(['&', ';', '|']).all(runs_nothing) {
            return None;
        }
        let mut words = split(text);
        for word in words.clone() {
            words.extend(split(scripts[&word].as_str().unwrap_or_default()));
        }
        Some(Self { words })
    }

    fn has_any(&self, wanted: &[&str]) -> bool {
        self.words
            .iter()
            .any(|word| wanted.contains(&word.as_str()))
    }

    fn needs_browser(&self) -> bool {
        self.has_any(BROWSER_RUNNERS) && !self.has_any(OTHER_RUNNERS)
    }

    /// Whether it would wait for changes, were `CI` not set.
    fn may_watch(&self) -> bool {
        let is_vitest = |(at, word): (usize, &String)| {
            word == "vitest" && self.words.get(at + 1).is_none_or(|next| next != "run")
        };
        let vitest_watches =
            self.words.iter().enumerate().any(is_vitest) && !self.has_any(&["--run"]);
        vitest_watches || self.has_any(&["craco", "react-app-rewired", "react-scripts"])
    }
}

fn split(script: &str) -> Vec<String> {
    let words = script.split([' ', '&', ';', '|', '=', '"', '\'']);
    words
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

fn manifest(folder: &Folder<'_>) -> Value {
    let value = serde_json::from_str(&folder.text("package.json"));
    value.ok().filter(Value::is_object).unwrap_or_default()
}

/// `parts` are the folders that may be its workspace's packages.
pub(super) fn command(folder: &Folder<'_>, parts: &[Folder<'_>]) -> Option<String> {
    let mut scripts = vec![Script::of(folder)?];
    if scripts[0].has_any(HANDOVERS) && !scripts[0].has_any(OTHER_RUNNERS) {
        scripts.extend(parts.iter().filter_map(Script::of));
    }
    if scripts.iter().any(Script::needs_browser) {
        return None;
    }
    // `CI` is set only where it is needed, since code and tests look at `CI` too.
    let prefix = if scripts.iter().any(Script::may_watch) {
        "CI=1 "
    } else {
        ""
    };
    Some(format!("{prefix}{} run test", manager(folder)))
}

/// The command for one test, given that for `all` of them.
pub(super) fn one_test(folder: &Folder<'_>, all: &str) -> Option<String> {
    let script = Script::of(folder)?;
    if script.has_any(&["--test"]) {
        let has_loader = script.has_any(&["--import", "--loader", "--require", "tsx"]);
        return (!has_loader).then(|| "node --test --test-name-pattern=NAME FILE".to_owned());
    }
    let runners = [
        ("jest", "jest", "FILE -t NAME"),
        ("vitest", "vitest run", "FILE -t NAME"),
        ("mocha", "mocha", "FILE -g NAME"),
        ("ava", "ava", "FILE -m NAME"),
    ];
    let (name, program, selection) = runners
        .into_iter()
        .find(|(name, ..)| script.has_any(&[name]))?;
    // A script of one step may set options that the runner needs. Arguments reach only the last of several.
    let text = manifest(folder)["scripts"]["test"].take();
    let text = text.as_str()?;
    // Where it has a glob, a further file would be run beside all of those.
    if text.contains(['&', ';', '|', '*']) || !split(text).iter().any(|word| word == name) {
        return Some(format!("npx {program} {selection}"));
    }
    let separator = if manager(folder) == "npm" { " --" } else { "" };
    Some(format!("{all}{separator} {selection}"))
}

pub(super) fn part_command(folder: &Folder<'_>) -> Option<String> {
    if !is_installed(folder) {
        return None;
    }
    command(folder, &[])
}

pub(super) fn is_installed(folder: &Folder<'_>) -> bool {
    let manifest = manifest(folder);
    let lists = [&manifest["dependencies"], &manifest["devDependencies"]];
    let mut names = lists
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|list| list.keys())
        .peekable();
    let has_package = |name: &String| {
        folder
            .ancestors()
            .any(|above| above.has(&format!("node_modules/{name}")))
    };
    names.peek().is_none()
        || folder.ancestors().any(|above| above.has(".pnp.cjs"))
        || names.any(has_package)
}

fn manager(folder: &Folder<'_>) -> &'static str {
    let locks = [
        ("pnpm", "pnpm-lock.yaml"),
        ("yarn", "yarn.lock"),
        ("bun", "bun.lock"),
        ("bun", "bun.lockb"),
        ("npm", "package-lock.json"),
    ];
    for above in folder.ancestors() {
        let manifest = manifest(&above);
        let declared = manifest["packageManager"].as_str().unwrap_or_default();
        for (name, lock) in locks {
            if declared.starts_with(name) || (declared.is_empty() && above.has(lock)) {
                return name;
            }
        }
    }
    "npm"
}
