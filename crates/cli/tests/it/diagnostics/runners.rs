//! Real servers, with default settings. `.ci/run` installs them.

use consort_testkit::{Reply, Repo};
use serde_json::json;

use crate::{
    assert_has,
    world::{Ran, World, replace, shell},
};

/// The report on an edit. On a busy machine, a server that has to start is late, so the model waits for it.
fn report_on(files: &[(&str, &str)], edit: Reply) -> String {
    let world = World::new(Repo::git(files), move |request| match request.step() {
        0 => edit.clone(),
        1..90 if !request.contains("<new_errors>") => shell("sleep 1"),
        _ => Reply::say("Done."),
    });
    let mut command = world.command(&["-p", "Change it."]);
    command.env("PATH", std::env::var_os("PATH").unwrap());
    let ran = Ran::from(command.output().unwrap()).succeeded();
    let last = world.results().pop().unwrap();
    let Some((_, report)) = last.split_once("<new_errors>\n") else {
        panic!("no errors were told: {}", ran.stderr);
    };
    report.trim_end_matches("\n</new_errors>").to_owned()
}

#[test]
#[ignore = "needs pyright"]
fn pyright_reports_a_type_error_that_an_edit_caused_in_another_file() {
    let files = [
        (
            "shop/prices.py",
            "old: int = ''\n\ndef total(count: int) -> None:\n    print(count)\n",
        ),
        ("shop/__init__.py", "from .prices import total as total\n"),
        (
            "main.py",
            "from shop import total\n\nold: str = 1\ntotal(3)\n",
        ),
    ];
    let edit = replace(
        "shop/prices.py",
        "old: int = ''\n\ndef total(count: int)",
        "# Moved down.\nold: int = ''\n\ndef total(count: str)",
    );
    let report = report_on(&files, Reply::tool("str_replace", edit));
    assert_has!(report, "main.py:4: Argument of type", "\"str\"");
    assert_eq!(report.lines().count(), 1, "{report}");
}

#[test]
#[ignore = "needs pyright"]
fn pyright_reports_the_import_of_a_module_that_was_deleted() {
    let files = [
        ("prices.py", "x = 1\n"),
        ("main.py", "import prices\nimport absent\n"),
    ];
    let patch = "*** Begin Patch\n*** Delete File: prices.py\n*** End Patch";
    assert_eq!(
        report_on(
            &files,
            Reply::tool("apply_patch", json!({ "patch": patch }))
        ),
        "main.py:1: Import \"prices\" could not be resolved"
    );
}

#[test]
#[ignore = "needs typescript-language-server"]
fn typescript_reports_a_type_error_that_an_edit_caused_in_another_file() {
    let files = [
        (
            "tsconfig.json",
            r#"{ "compilerOptions": { "lib": ["es5"] } }"#,
        ),
        (
            "src/prices.ts",
            "const old: number = '';\nexport function total(count: number) {}\n",
        ),
        (
            "src/main.ts",
            "import { total } from './prices';\nconst old: string = 1;\ntotal(3);\n",
        ),
        // The project is not trusted, so its own compiler must not be loaded.
        ("node_modules/typescript/lib/tsserver.js", "process.exit(1)"),
        (
            "node_modules/typescript/package.json",
            r#"{ "version": "5.9.3" }"#,
        ),
    ];
    let edit = replace(
        "src/prices.ts",
        "const old: number = '';\nexport function total(count: number)",
        "// Moved down.\nconst old: number = '';\nexport function total(count: string)",
    );
    assert_eq!(
        report_on(&files, Reply::tool("str_replace", edit)),
        "src/main.ts:3: Argument of type 'number' is not assignable to parameter of type 'string'."
    );
}

#[test]
#[ignore = "needs typescript-language-server"]
fn typescript_reports_the_import_of_a_module_that_was_deleted() {
    let files = [
        (
            "tsconfig.json",
            r#"{ "compilerOptions": { "lib": ["es5"] } }"#,
        ),
        ("list-prices.ts", "export const x = 1;\n"),
        ("main.ts", "export { x } from './list-prices';\n"),
    ];
    let patch = "*** Begin Patch\n*** Delete File: list-prices.ts\n*** End Patch";
    let report = report_on(
        &files,
        Reply::tool("apply_patch", json!({ "patch": patch })),
    );
    assert_has!(report, "main.ts:1: Cannot find module './list-prices'");
}
