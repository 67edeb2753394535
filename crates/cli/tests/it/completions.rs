//! `consort completions`.

use crate::{
    assert_has,
    world::{Ran, World, one_file},
};

/// Loads the script, and calls the function that it registered as bash does for a Tab after the last word.
const PRESS_TAB: &str = r#"
    source <("$1" completions bash)
    read -ra COMP_WORDS <<<"$0"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    [[ $(complete -p consort) =~ -F\ ([^ ]+) ]]
    "${BASH_REMATCH[1]}" consort "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
    echo "${COMPREPLY[@]}"
"#;

#[test]
fn bash_completes_subcommands_flags_and_their_values() {
    let world = World::with_replies(one_file(), []);
    for (typed, offered) in [
        ("consort hi", "history"),
        ("consort mcp li", "list"),
        ("consort --max-b", "--max-budget-usd"),
        ("consort --mode co", "coordinator"),
        ("consort --permissions a", "ask auto"),
    ] {
        let ran = Ran::from(
            world
                .command_under(&["bash", "-c", PRESS_TAB, typed], &[])
                .output()
                .unwrap(),
        );
        assert_eq!(ran.succeeded().stdout.trim(), offered, "{typed}");
    }
}

#[test]
fn a_script_needs_no_sound_configuration_and_an_unknown_shell_is_refused() {
    let world = World::with_replies(one_file(), []);
    world.configure("not = [toml");

    assert_has!(
        world.run(&["completions", "zsh"]).succeeded().stdout,
        "#compdef consort"
    );
    assert_has!(
        world.run(&["completions", "fish"]).succeeded().stdout,
        "complete -c consort"
    );
    assert_has!(world.run(&["completions", "csh"]).exited(2).stderr, "bash");
}
