//! Which program is taken for a server, and when it needs trust.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use consort_diagnostics::{Availability, Machine, definitions};
use tempfile::TempDir;

use crate::support::write;

/// A home with the project in it. `PATH` is `project/tools`, then `bin`.
struct Home(TempDir);

impl Home {
    fn with(programs: &[&str]) -> Self {
        let home = Self(TempDir::new().unwrap());
        fs::create_dir(home.path("project")).unwrap();
        fs::create_dir(home.path("bin")).unwrap();
        for program in programs {
            home.install(program);
        }
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn install(&self, program: &str) {
        write(&self.path(program), "");
        fs::set_permissions(self.path(program), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// What an untrusted project gets, and what a trusted one gets.
    fn find(&self, name: &str) -> [String; 2] {
        let all = definitions(&Default::default());
        let definition = all.iter().find(|it| it.name == name).unwrap();
        let path = env::join_paths([self.path("project/tools"), self.path("bin")]).unwrap();
        [false, true].map(|is_trusted| {
            let machine = Machine {
                root: self.path("project"),
                added_folders: Vec::new(),
                is_trusted,
                env: vec![
                    ("PATH".into(), path.clone()),
                    ("HOME".into(), self.path("").into()),
                ],
            };
            match definition.locate(&machine) {
                Availability::Missing => "missing".to_owned(),
                Availability::NeedsTrust(_) => "needs trust".to_owned(),
                Availability::Ready(found) => {
                    let program = found.program.strip_prefix(self.path("")).unwrap();
                    program.display().to_string()
                }
            }
        })
    }
}

#[test]
fn a_program_of_the_project_needs_trust_even_on_the_path_or_behind_a_link() {
    assert_eq!(Home::with(&[]).find("gopls"), ["missing", "missing"]);

    let shipped = "project/node_modules/.bin/gopls";
    let home = Home::with(&[shipped]);
    assert_eq!(home.find("gopls"), ["needs trust", shipped]);
    symlink(home.path(shipped), home.path("bin/gopls")).unwrap();
    assert_eq!(home.find("gopls"), ["needs trust", "bin/gopls"]);

    let home = Home::with(&["project/tools/gopls", "bin/gopls"]);
    assert_eq!(home.find("gopls"), ["bin/gopls", "project/tools/gopls"]);
}

#[test]
fn the_projects_typescript_needs_trust_and_the_users_does_not() {
    let server = "bin/typescript-language-server";
    let home = Home::with(&[server, "project/node_modules/typescript/lib/tsserver.js"]);
    let name = "typescript-language-server";
    assert_eq!(home.find(name), ["needs trust", server]);
    home.install("node_modules/typescript/lib/tsserver.js");
    assert_eq!(home.find(name), [server, server]);
}

#[test]
fn rust_analyzer_needs_trust_and_rustups_proxy_alone_is_no_server() {
    let home = Home::with(&["bin/rustup"]);
    symlink("rustup", home.path("bin/rust-analyzer")).unwrap();
    assert_eq!(home.find("rust-analyzer"), ["missing", "missing"]);
    home.install(".rustup/toolchains/stable/bin/rust-analyzer");
    let expected = ["needs trust", "bin/rust-analyzer"];
    assert_eq!(home.find("rust-analyzer"), expected);
}

#[test]
fn every_built_in_server_is_defined_and_can_be_switched_off() {
    let names = |settings: &str| {
        let all = definitions(&toml::from_str(settings).unwrap());
        assert!(all.iter().all(|it| !it.extensions.is_empty()));
        Vec::from_iter(all.into_iter().map(|it| it.name))
    };
    assert_eq!(names(""), consort_settings::BUILT_IN_LANGUAGE_SERVERS);
    assert!(!names("servers.gopls.enabled = false").contains(&"gopls".to_owned()));
    assert!(names("enabled = false").is_empty());
}
