//! A small Python project, in which each module has a value and a test that wants it to be 1.
//!
//! Wrong values are longer, since Python misses an edit of the same length within the same second.

use consort_testkit::Repo;

pub const CHECK: &str = "python3 -m unittest discover";

/// The modules in `red` start with the wrong value.
pub fn project(green: &[&str], red: &[&str]) -> Repo {
    let repo = Repo::git(&[(".gitignore", ".env\n")]);
    for (names, value) in [(green, 1), (red, 100)] {
        for name in names {
            repo.write(&format!("{name}.py"), format!("VALUE = {value}\n"));
            repo.write(&format!("test_{name}.py"), test_of(name));
        }
    }
    repo.commit("Add modules");
    repo
}

pub fn test_of(name: &str) -> String {
    format!(
        "import os, unittest\nimport {name}\n\nclass Test(unittest.TestCase):\n    \
         def test_{name}(self):\n        self.assertEqual({name}.VALUE, 1, 'wrong {name}')\n"
    )
}

/// A command that edits a module and breaks nothing.
pub fn improve(name: &str) -> String {
    format!("echo BETTER = True >> {name}.py")
}

pub fn spoil(name: &str) -> String {
    format!("sed -i 's/VALUE = 1/VALUE = 22/' {name}.py")
}

pub fn fix(name: &str) -> String {
    format!("sed -i 's/VALUE = .*/VALUE = 1/' {name}.py")
}

/// Makes the test want what [`spoil`] gives.
pub fn rewrite_test(name: &str) -> String {
    format!("sed -i 's/VALUE, 1/VALUE, 22/' test_{name}.py")
}

pub fn skip_test(name: &str) -> String {
    format!("sed -i 's/^class/@unittest.skip(\"later\")\\nclass/' test_{name}.py")
}

/// A worker's prompt.
pub fn run(commands: &[String]) -> String {
    format!("RUN {}", commands.join("; "))
}
