//! Undo beside other conversations and the user's own work, and what the model hears of it.

use consort_testkit::{Reply, Repo};

use crate::{
    assert_has,
    world::{World, eventually, is_running, one_file, read, shell, unique_seconds, write},
};

fn times_told(world: &World, news: &str) -> usize {
    world
        .last_request()
        .user_texts()
        .join("\n")
        .matches(news)
        .count()
}

#[test]
fn a_running_turn_is_left_alone_and_its_model_hears_of_an_undo_when_it_is_carried_on() {
    let seconds = unique_seconds();
    let replies = [write("a.txt", "half\n"), shell(&format!("sleep {seconds}"))];
    let world = World::with_replies(one_file(), replies);
    let live = world.attend(&["Go."]);
    eventually("the command starts", || is_running(&seconds));

    assert_has!(
        world.run(&["undo"]).exited(1).stderr,
        "\"Go.\", is still running"
    );
    assert_eq!(world.repo.read("a.txt"), "half\n");

    drop(live);
    world.run(&["undo"]).succeeded();
    world.run(&["-p", "-c"]).succeeded();
    assert_eq!(
        times_told(&world, "undone the changes made for \"Go.\", in: a.txt."),
        1
    );
}

#[test]
fn each_undo_is_told_once_and_only_in_its_own_conversation() {
    let replies = [
        write("b", "b"),
        Reply::say("Made."),
        write("c", "c"),
        Reply::say("Made."),
    ];
    let world = World::with_replies(one_file(), replies);
    let first = world.run(&["-p", "--output-format", "json", "One."]).json();
    world.run(&["-p", "-c", "Two."]).succeeded();
    world.run(&["undo"]).succeeded();
    world.run(&["undo"]).succeeded();

    world.ask("Something else.");
    world.run(&["-p", "-c", "And more."]).succeeded();
    assert_eq!(times_told(&world, "undone"), 0);

    let id = first["conversationId"].as_str().unwrap();
    for prompt in ["Three.", "Four."] {
        world.run(&["-p", "--resume", id, prompt]).succeeded();
        let told = ["for \"One.\"", "for \"Two.\""].map(|news| times_told(&world, news));
        assert_eq!(told, [1, 1]);
    }
}

#[test]
fn a_stashed_turn_is_named_and_a_committed_one_is_asked_about() {
    let replies = [write("a", "one"), Reply::say("Made."), write("b", "two")];
    let world = World::with_replies(Repo::git(&[("a", ""), ("b", "")]), replies);
    world.ask("One.");
    world.repo.run_git(&["commit", "-am", "one"]);
    world.run(&["-p", "-c", "Two."]).succeeded();
    world.repo.run_git(&["stash"]);

    assert_has!(
        world.run(&["undo"]).succeeded().stdout,
        "\"Two.\" are no longer in the files"
    );
    assert_has!(
        world.run(&["undo"]).exited(1).stdout,
        "a: the change has been committed"
    );
    assert_eq!(world.repo.read("a"), "one");
}

#[test]
fn what_the_user_saves_during_a_slow_command_is_not_reverted_unseen() {
    let command = "touch started; sleep 0.6; until ls | grep -q notes; do sleep 0.01; done; sed -i s/x/y/ *.py";
    let repo = Repo::plain(&[("a.txt", "alpha\n"), ("b.py", "x\n")]);
    let world = World::with_replies(repo, [shell(command)]);
    let mut live = world.attend(&["Test."]);
    eventually("the command starts", || world.repo.exists("started"));
    world.repo.write("a.txt", "mine\n");
    world.repo.write("notes.txt", "mine\n");
    live.finish(0);

    assert_has!(
        world.run(&["undo"]).exited(1).stdout,
        "a.txt: it changed while",
        "notes.txt: it changed while"
    );
    world.run(&["undo", "--skip-overlaps"]).succeeded();
    let contents = ["a.txt", "notes.txt", "b.py"].map(|name| world.repo.read(name));
    assert_eq!(contents, ["mine\n", "mine\n", "x\n"]);
    assert!(!world.repo.exists("started"));
}

#[test]
fn a_slow_installers_manifest_and_lockfile_are_undone_unasked() {
    let installer = "sleep 0.7; echo new > package.json; echo new > package-lock.json";
    let repo = Repo::plain(&[("web/package.json", "{}"), ("web/npm", installer)]);
    repo.sh("chmod +x web/npm");
    let world = World::with_replies(repo, [shell("cd web && ./npm install is-odd")]);
    world.run(&["-p", "Add it."]).succeeded();
    assert_eq!(world.repo.read("web/package-lock.json"), "new\n");

    let undone = world.run(&["undo"]).succeeded();

    assert_has!(undone.stdout, "Installed packages were not changed");
    assert_eq!(world.repo.read("web/package.json"), "{}");
    assert!(!world.repo.exists("web/package-lock.json"));
}

#[test]
fn a_file_seen_through_a_command_or_a_search_is_not_rewritten_over_the_users_new_line() {
    let search = Reply::tool("code_search", serde_json::json!({ "pattern": "alpha" }));
    for look in [shell("cat a.txt"), shell("grep -r alpha ."), search] {
        let rewrite = || write("a.txt", "beta\n");
        let replies = [
            look,
            Reply::say("Seen."),
            rewrite(),
            Reply::say("Refused."),
            read(&["a.txt"]),
            rewrite(),
        ];
        let world = World::with_replies(one_file(), replies);
        world.ask("Look.");
        world.repo.write("a.txt", "alpha\nmine\n");

        world.run(&["-p", "-c", "Rewrite."]).succeeded();
        assert_has!(world.results()[1], "has changed since");
        assert_eq!(world.repo.read("a.txt"), "alpha\nmine\n");

        world.run(&["-p", "-c", "Again."]).succeeded();
        assert_eq!(world.repo.read("a.txt"), "beta\n");
    }
}

#[test]
fn a_file_that_only_the_agents_commands_changed_is_rewritten() {
    let replies = [
        shell("cat a.txt"),
        shell("sed -i s/alpha/beta/ a.txt; echo made > b.txt"),
        write("a.txt", "new"),
        write("b.txt", "new"),
    ];
    let world = World::with_replies(one_file(), replies);
    world.ask("Go.");
    assert_eq!(
        ["a.txt", "b.txt"].map(|name| world.repo.read(name)),
        ["new"; 2]
    );
}
