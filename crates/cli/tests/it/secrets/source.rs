//! Hiding secrets garbles no source, and no marker is written into a file.

use consort_testkit::{Reply, Repo};
use serde_json::json;

use super::assert_withheld;
use super::samples::Samples;
use crate::assert_has;
use crate::world::{World, read, replace, shell, write};

const MARKER: &str = "[redacted GitHub token]";

#[test]
fn an_ordinary_value_that_the_code_holds_is_no_secret() {
    let token = Samples::new(1).github_token();
    let env = format!(
        "POSTGRES_PASSWORD=django\nKEYCLOAK_CLIENT_ID=frontend\nADMIN_PASSWORD=storefront\nQUEUE_PASSWORD=letmein\n\
         SMTP_PASSWORD=sunshine\nTOKEN={token}\n"
    );
    let repo = Repo::git(&[
        // Committed by mistake, which makes nothing in it public.
        (".env", &env),
        ("frontend/models.py", "from django.db import models\n"),
        ("compose.yml", &format!("queue: letmein\nci: {token}\n")),
    ]);
    repo.write("storefront/new.py", "");
    repo.write("stray.log", "logged in with sunshine\n");
    let replies = [shell(
        "ls */*; cat frontend/models.py compose.yml stray.log",
    )];
    let world = World::with_replies(repo, replies);

    world.ask("Look around.");

    assert_withheld(&world, &[&token, "sunshine"]);
    assert_has!(
        world.results()[0],
        "frontend/models.py",
        "storefront/new.py",
        "from django.db import models",
        "queue: letmein",
        "with [redacted SMTP_PASSWORD]"
    );
}

#[test]
fn a_file_that_was_shown_with_markers_is_edited_without_losing_a_value() {
    let mut samples = Samples::new(2);
    let dev = samples.github_token();
    let prod = samples.github_token();
    let file = format!("dev = '{dev}'\r\nprod = '{prod}'\r\n");
    let names = ["a.py", "b.py", "c.py", "d.py"];
    let patch = format!(
        "*** Begin Patch\n*** Update File: c.py\n*** Move to: e.py\n@@\n dev = '{MARKER}'\n-prod = '{MARKER}'\n\
         +live = '{MARKER}'\n*** End Patch"
    );
    let replies = [
        read(&names),
        Reply::tool(
            "str_replace",
            replace(
                "a.py",
                &format!("prod = '{MARKER}'"),
                &format!("live = '{MARKER}'"),
            ),
        ),
        write(
            "b.py",
            &format!("prod = '{MARKER}'\nretries = 2\ndev = '{MARKER}'\n"),
        ),
        Reply::tool("apply_patch", json!({ "patch": patch })),
        Reply::tool("str_replace", replace("d.py", "prod =", "live =")),
    ];
    let world = World::with_replies(
        Repo::plain(&names.map(|name| (name, file.as_str()))),
        replies,
    );

    world.ask("Rename it.");

    assert_withheld(&world, &[&dev, &prod]);
    for name in ["a.py", "e.py", "d.py"] {
        assert_eq!(
            world.repo.read(name),
            file.replace("prod =", "live ="),
            "{name}"
        );
    }
    assert_eq!(
        world.repo.read("b.py"),
        format!("prod = '{prod}'\r\nretries = 2\r\ndev = '{dev}'\r\n")
    );
}

#[test]
fn no_tool_writes_a_marker() {
    let mut samples = Samples::new(3);
    let repo = Repo::plain(&[
        (".env", &samples.draw("STRIPE_KEY={a32}\n")),
        ("a.txt", "alpha\n"),
    ]);
    let wide = format!("\u{feff}t = {}\n", samples.github_token());
    let wide: Vec<u8> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
    repo.write("wide.txt", &wide);
    let patch = format!("*** Begin Patch\n*** Add File: new.txt\n+{MARKER}\n*** End Patch");
    let refused = [
        write("new.txt", "key = '[redacted STRIPE_KEY]'\n"),
        write("wide.txt", &format!("token = {MARKER}\n")),
        Reply::tool("str_replace", replace("a.txt", "alpha", MARKER)),
        Reply::tool("apply_patch", json!({ "patch": patch })),
        shell(&format!("cat > new.txt <<'END'\n{MARKER}\nEND")),
        shell("sed -i 's/alpha/[redacted STRIPE_KEY]/' a.txt"),
    ];
    let count = refused.len();
    let allowed = write("log.py", "HIDDEN = '[redacted email]'\n");
    let world = World::with_replies(repo, refused.into_iter().chain([allowed]));

    world.ask("Go.");

    for result in &world.results()[..count] {
        assert_has!(result, "only stands for a secret");
    }
    assert!(!world.repo.exists("new.txt"));
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
    assert_eq!(world.repo.read_bytes("wide.txt"), wide);
    assert!(world.repo.exists("log.py"));
}
