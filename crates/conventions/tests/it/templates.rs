use consort_conventions::imports;

use crate::read;

#[test]
fn arguments_take_their_places_and_stay_text() {
    let cases = [
        ("Fix $ARGUMENTS.", "\"a b\" $1", "Fix \"a b\" $1."),
        ("$2, then $1", "#12 'two words'", "two words, then #12"),
        ("$0 to $1", "a b", "a to b"),
        ("$ARGUMENTS[1]!", "a b", "b!"),
        ("$1 for $0.50 or $5", "don't", "don't for $0.50 or $5"),
        ("Review.", "a.py", "Review.\n\nArguments: a.py"),
        ("Review $ARGUMENTS", "", "Review "),
    ];
    for (body, arguments, filled) in cases {
        let (commands, _) = read(&[(".claude/commands/c.md", body)], |reader| {
            reader.commands()
        });
        assert_eq!(commands[0].fill(arguments), filled);
    }
}

#[test]
fn a_command_in_a_subfolder_carries_its_name() {
    let text = "---\nargument-hint: [from] [to]\n---\n# Make a commit\nNow.";
    let (found, _) = read(&[(".claude/commands/git/commit.md", text)], |reader| {
        reader.commands()
    });
    assert_eq!(
        [
            &found[0].name,
            &found[0].argument_hint,
            &found[0].description
        ],
        ["git:commit", "[from] [to]", "Make a commit"]
    );
}

#[test]
fn rules_apply_to_the_paths_that_they_name() {
    let files = [
        (".claude/rules/a.md", "Always."),
        (
            ".claude/rules/b.md",
            "---\npaths: **/*.{ts,tsx}, docs/\n---\nTyped.",
        ),
    ];
    let (rules, _) = read(&files, |reader| reader.rules());
    assert_eq!(
        [rules[0].always_applies(), rules[1].always_applies()],
        [true, false]
    );
    assert_eq!(
        ["a/b.tsx", "docs/a/b", "a/b.rs"].map(|path| rules[1].matches(path.as_ref())),
        [true, true, false]
    );
}

#[test]
fn code_and_addresses_import_nothing() {
    let text = "See @docs/a.md, (@~/b.md). `@c.md` me@d.md\n```\n@e.md\n```\n@f.md";
    assert_eq!(imports(text), ["docs/a.md", "~/b.md", "f.md"]);
}
