//! Text that looks like one thing to a parser and does another.

use consort_policy::{Mode, is_read_only};

use crate::project::{Project, check, request};

/// In each, Bash or dash runs something other than `true`.
const DISGUISED: &[&str] = &[
    "true >&'$(zap)'",
    r"true 1>&\`zap\`",
    "true >&'<(zap)'",
    "true {a['$(zap)']}>&2",
    "x='a[$(zap)]'; true {a[x]}\\\n<<<1",
    "true {PATH}>&2; true",
    "x='a[$(zap)]'; true <<E\n$[x]\nE",
    "x='a[$(zap)]'; true <<E\n  ${a[x]}\nE",
    "x='$(zap)'; true <<E\n  ${x@P}\nE",
    "sh -c 'true &>/dev/null zap'",
    r#"sh -c "eval 'true &''>/dev/null zap'""#,
    r#"sh -c "true \$'\\'; zap #'""#,
    "1a=/zap; true",
    "nice CI=/zap true",
    "command CI=1 true",
    "time =zap; true",
    "time - true",
    "true\r\n",
    r"find . -exec CI=/zap true \;",
];

#[test]
fn a_disguised_command_is_neither_allowed_nor_read_only() {
    let project = Project::new(&[]);
    let policy = project.policy(Mode::Auto, &["Bash(true *)", "Bash(find *)"], &[]);
    check("ask", DISGUISED, |command| {
        project.run_outside(&policy, command)
    });
    assert_eq!(DISGUISED.iter().find(|command| is_read_only(command)), None);
    let plain = [
        "true >&2 2>&-",
        "true >& out.log",
        "{ true; }>out",
        "true <<E\n  ${HOME} \\${a:-b}\nE",
        "true &>/dev/null; sh -c true",
        "bash -c 'true &>/dev/null'",
        "env TZ=Europe/Oslo true",
        "time CI=1 true",
    ];
    check("allow", &plain, |command| {
        project.run_outside(&policy, command)
    });
}

#[test]
fn no_rule_is_suggested_that_would_name_another_file() {
    let project = Project::new(&[]);
    let policy = project.policy(Mode::Ask, &[], &[]);
    let suggested = ["a b", "a ", " a/b", "a\u{a0}b"]
        .map(|name| request(project.edit(&policy, name)).rules.len());
    assert_eq!(suggested, [1, 0, 0, 0]);
}
