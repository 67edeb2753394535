//! The finder, through its public interface.

mod index;
mod outline;
mod passages;
mod ranking;
mod syntax;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use consort_files::Project;
use consort_finder::{CodeQuery, Finder, Hit, Query, Refreshed, Settings};
use tempfile::TempDir;

const SHOP: [(&str, &str); 7] = [
    (
        "src/cart.py",
        "class Cart:\n    def add_item(self, item):\n        pass\n\n    def apply_discount(self):\n        pass\n",
    ),
    (
        "src/mail.py",
        "def send_receipt(order):\n    # Delivered through the outgoing queue.\n    pass\n",
    ),
    (
        "src/auth/index.ts",
        "export function verifyPassword(hash: string) {}\n",
    ),
    ("src/net/upload.rs", "pub fn retry_upload() {}\n"),
    (
        "tests/test_cart.py",
        "def test_apply_discount():\n    Cart().apply_discount()\n",
    ),
    ("docs/cart.md", "The cart can apply a discount.\n"),
    (
        "README.md",
        "Hello! Thanks for visiting. What a good day to write some code.\n",
    ),
];

/// A project and a cache, side by side in a temporary folder.
struct World {
    folder: TempDir,
    project: Project,
    finder: Finder,
}

fn nothing(_: &Path) -> bool {
    false
}

fn paths(hits: Vec<Hit>) -> Vec<String> {
    hits.into_iter().map(|hit| hit.path).collect()
}

impl World {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("project")).unwrap();
        let project = Project::open(folder.path().join("project")).unwrap();
        let git_environment = vec![("PATH".into(), std::env::var_os("PATH").unwrap())];
        let settings = Settings {
            project: project.clone(),
            cache_dir: folder.path().join("cache"),
            git_environment,
        };
        let world = Self {
            folder,
            project,
            finder: Finder::new(settings),
        };
        for (path, text) in files {
            world.write(path, text);
        }
        world
    }

    fn indexed(files: &[(&str, &str)]) -> Self {
        let world = Self::new(files);
        world.refresh();
        world
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.root().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn git(&self, arguments: &[&str]) {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(self.project.root());
        let output = git
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(arguments)
            .output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    }

    fn commit(&self, subject: &str) {
        self.git(&["init", "--quiet"]);
        self.git(&["add", "."]);
        self.git(&["commit", "--quiet", "--message", subject]);
    }

    fn refresh(&self) -> Refreshed {
        self.finder.refresh(&nothing, &|| false, &|_| {}).unwrap()
    }

    fn find(&self, text: &str) -> Vec<String> {
        paths(self.finder.search(&Query::new(text, 10), &nothing).unwrap())
    }

    fn offer(&self, text: &str) -> Vec<String> {
        self.finder
            .suggest(&CodeQuery::new(text, 5000), &nothing)
            .files
    }

    fn cache_files(&self) -> Vec<PathBuf> {
        Project::open(self.folder.path().join("cache"))
            .unwrap()
            .files(10_000, &nothing)
            .collect()
    }
}
