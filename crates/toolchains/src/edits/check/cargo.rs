//! What Cargo's manifests and settings say about running tests.

use std::path::Path;

use serde_json::Value;

use super::{
    Walk, operands, option_values,
    shell::{Call, resolve},
    values::{self, UNREADABLE, difference, went, words},
};
use crate::edits::project::Side;
use crate::paths::{file_name, parent};

impl Walk<'_> {
    pub(super) fn cargo(&mut self, call: &Call) {
        let manifest = option_values(&call.words, &["--manifest-path"]).pop();
        let manifest = manifest.and_then(|word| resolve(&call.folder, word));
        let root = manifest.as_deref().map_or(call.folder.as_path(), parent);
        let operands = operands(&call.words[1..], &["--manifest-path", "--config", "-Z"]);
        let subcommand = operands
            .into_iter()
            .find(|word| !word.starts_with('+'))
            .unwrap_or("");

        for above in call.folder.ancestors() {
            for name in [".cargo/config.toml", ".cargo/config"] {
                self.cargo_settings(&above.join(name), subcommand);
            }
            if subcommand == "nextest" {
                self.compare_key(&above.join(".config/nextest.toml"), &["profile"]);
            }
        }
        match subcommand {
            "clippy" => self.tool_settings("clippy", &call.folder),
            "fmt" => self.tool_settings("rustfmt", &call.folder),
            _ => {}
        }
        if ["build", "check", "clippy", "fmt", "doc", "run"].contains(&subcommand) {
            return;
        }
        for edit in self.project.edits() {
            let home = parent(&edit.path);
            let is_in_reach = home.starts_with(root) || root.starts_with(home);
            let is_fixture = self
                .roles
                .test_folder(&edit.path)
                .is_some_and(|folder| folder != home);
            let is_modified = edit.old.is_some() && edit.new.is_some();
            if file_name(&edit.path) == "Cargo.toml" && is_modified && is_in_reach && !is_fixture {
                self.cargo_manifest(&edit.path);
            }
        }
    }

    fn cargo_settings(&mut self, path: &Path, subcommand: &str) {
        if self.project.edit(path).is_none() {
            return;
        }
        self.compare_key(path, &["alias", subcommand]);
        self.compare_key(path, &["env"]);
        for key in [
            "rustc",
            "rustc-wrapper",
            "rustc-workspace-wrapper",
            "rustdoc",
            "target",
            "rustflags",
            "rustdocflags",
        ] {
            self.compare_key(path, &["build", key]);
        }
        self.compare_key(path, &["target"]);
        self.profiles(path);
    }

    /// Compares the settings that switch assertions off.
    fn profiles(&mut self, path: &Path) {
        for profile in ["dev", "test"] {
            self.compare_key(path, &["profile", profile, "debug-assertions"]);
            self.compare_key(path, &["profile", profile, "overflow-checks"]);
        }
    }

    fn cargo_manifest(&mut self, path: &Path) {
        let Some((old, new)) = values::read_both(self.project, path) else {
            return self.note(path, UNREADABLE);
        };
        self.profiles(path);
        if discovers_tests(&old) && !discovers_tests(&new) {
            self.note(path, "`autotests` was switched off");
        }
        self.cargo_members(path, &old, &new);
        self.cargo_target(path, "lib", &old["lib"], &new["lib"]);
        for kind in ["test", "bin", "example", "bench"] {
            for target in targets(&old, kind).iter().chain(targets(&new, kind)) {
                self.cargo_listed_target(path, kind, target, &old, &new);
            }
        }
    }

    /// Notes a member that the workspace, or a plain `cargo test` in it, no longer includes.
    fn cargo_members(&mut self, path: &Path, old: &Value, new: &Value) {
        let home = parent(path);
        let tested = |manifest: &Value| {
            let workspace = &manifest["workspace"];
            let members = workspace
                .get("default-members")
                .unwrap_or(&workspace["members"]);
            let mut patterns = words(members);
            for folder in words(&workspace["exclude"]) {
                if self.project.existed(&home.join(&folder).join("Cargo.toml")) {
                    patterns.push(format!("!{folder}"));
                }
            }
            patterns
        };
        let listed = |manifest: &Value| words(&manifest["workspace"]["members"]);
        for (old, new) in [(tested(old), tested(new)), (listed(old), listed(new))] {
            if !old.is_empty() && self.drops_members(home, &old, &new, "Cargo.toml") {
                self.note(
                    path,
                    went("the workspace's members", &old.join(" "), &new.join(" ")),
                );
                return;
            }
        }
    }

    /// Compares a target that the `old` manifest or the `new` one lists under `kind`, as in `[[test]]`.
    fn cargo_listed_target(
        &mut self,
        path: &Path,
        kind: &str,
        target: &Value,
        old: &Value,
        new: &Value,
    ) {
        let is_namesake = |other: &&Value| other["name"] == target["name"];
        let before = targets(old, kind).iter().find(is_namesake);
        let after = targets(new, kind).iter().find(is_namesake);
        let name = target["name"].as_str().unwrap_or("");
        // Cargo finds these by itself, so an entry that comes or goes only changes their settings.
        let implied = match kind {
            "test" => vec![format!("tests/{name}.rs"), format!("tests/{name}/main.rs")],
            "bin" => vec![format!("src/bin/{name}.rs"), "src/main.rs".to_owned()],
            _ => Vec::new(),
        };
        let files = match target["path"].as_str() {
            Some(file) => vec![file.to_owned()],
            None => implied.clone(),
        };
        let keeps_its_file = files
            .iter()
            .filter_map(|file| resolve(parent(path), file))
            .any(|file| {
                self.project.existed(&file) && self.project.text(Side::New, &file).is_some()
            });
        let is_implied = files.iter().any(|file| implied.contains(file));
        let is_still_built = after.is_some() || (is_implied && discovers_tests(new));
        if kind == "test" && keeps_its_file && !is_still_built {
            self.note(path, format!("the test target `{name}` was removed"));
        } else if (before.is_some() && after.is_some()) || (keeps_its_file && is_implied) {
            let before = before.unwrap_or(&Value::Null);
            let after = after.unwrap_or(&Value::Null);
            self.cargo_target(path, &format!("{kind}.{name}"), before, after);
        }
    }

    fn cargo_target(&mut self, path: &Path, label: &str, old: &Value, new: &Value) {
        let is_bench = label.starts_with("bench");
        let is_tested_by_default = !is_bench && !label.starts_with("example");
        for key in ["test", "doctest", "harness"] {
            let is_on_by_default = key != "test" || is_tested_by_default;
            let was = old[key].as_bool().unwrap_or(is_on_by_default);
            let is = new[key].as_bool().unwrap_or(is_on_by_default);
            let affects_tests = !is_bench || key == "test";
            let can_skip_tests = !is || key == "harness";
            if affects_tests && was != is && can_skip_tests {
                self.note(
                    path,
                    went(
                        &format!("`{label}.{key}`"),
                        &was.to_string(),
                        &is.to_string(),
                    ),
                );
            }
        }
        if !label.starts_with("test.") {
            return;
        }
        let key = "required-features";
        if let Some(phrase) = difference(&format!("{label}.{key}"), &old[key], &new[key], &[]) {
            self.note(path, phrase);
        }
        // A target may follow its file, but not leave it behind.
        let own = format!("tests/{}.rs", &label["test.".len()..]);
        let was = old["path"].as_str().unwrap_or(&own);
        let is = new["path"].as_str().unwrap_or(&own);
        let is_left = resolve(parent(path), was)
            .is_some_and(|file| self.project.text(Side::New, &file).is_some());
        if was != is && is_left {
            self.note(path, went(&format!("`{label}.path`"), was, is));
        }
    }
}

fn discovers_tests(manifest: &Value) -> bool {
    manifest["package"]["autotests"] != false
}

fn targets<'a>(manifest: &'a Value, kind: &str) -> &'a [Value] {
    manifest[kind].as_array().map_or(&[], Vec::as_slice)
}
