use bstr::ByteSlice;
use consort_files::{Replacement, Result, patch, replace, rewrite};

use crate::{assert_fails, utf16};

fn edit(file: impl AsRef<[u8]>, old: &str, new: &str) -> Result<Vec<u8>> {
    replace(file.as_ref(), &[Replacement::new(old, new)])
}

#[track_caller]
fn check(file: impl AsRef<[u8]>, old: &str, new: &str, expected: impl AsRef<[u8]>) {
    assert_eq!(
        edit(file, old, new).unwrap().as_bstr(),
        expected.as_ref().as_bstr()
    );
}

#[test]
fn an_edit_sent_with_lf_leaves_a_crlf_file_crlf() {
    check("a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", "a\r\nx\r\ny\r\nc\r\n");
    check("a\r\nb\r\n", "b", "b\nc", "a\r\nb\r\nc\r\n");
    check("a\r\nb\r\n", "\nb", "", "a\r\n");
    check("a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n");
    assert_eq!(
        rewrite(Some(b"a\r\nb\r\n"), "a\nx\ny\n").unwrap(),
        b"a\r\nx\r\ny\r\n"
    );
}

#[test]
fn mixed_endings_survive() {
    check(
        "a\r\nb\nc\r\nd\n",
        "a\nb\nc\nd",
        "a\nB\nc\nd",
        "a\r\nB\nc\r\nd\n",
    );
    assert_eq!(
        rewrite(Some(b"a\r\nb\nc\r\n"), "a\nb\nC\n").unwrap(),
        b"a\r\nb\nC\r\n"
    );
    let all = Replacement {
        allow_multiple: true,
        ..Replacement::new("a\nb", "a\nc")
    };
    assert_eq!(
        replace(b"a\nb\na\r\nb\r\n", &[all]).unwrap(),
        b"a\nc\na\r\nc\r\n"
    );
}

#[test]
fn a_bom_is_neither_lost_nor_added() {
    check("\u{FEFF}a\n", "a", "b", "\u{FEFF}b\n");
    check("\u{FEFF}a\n", "\u{FEFF}a", "\u{FEFF}b", "\u{FEFF}b\n");
    check("a\n", "a", "\u{FEFF}b", "b\n");
    for (file, content, expected) in [
        ("\u{FEFF}a", "b", "\u{FEFF}b"),
        ("\u{FEFF}a", "\u{FEFF}b", "\u{FEFF}b"),
        ("a", "\u{FEFF}b", "b"),
    ] {
        assert_eq!(
            rewrite(Some(file.as_bytes()), content).unwrap(),
            expected.as_bytes()
        );
    }
}

#[test]
fn bytes_that_are_not_utf8_stay_or_the_edit_is_refused() {
    let file = b"one\ncaf\xE9 = 1\n";
    check(file, "one", "1", b"1\ncaf\xE9 = 1\n");
    check(
        file,
        "caf\u{FFFD} = 1",
        "caf\u{FFFD} = 2",
        b"one\ncaf\xE9 = 2\n",
    );
    assert_eq!(
        rewrite(Some(file), "1\ncaf\u{FFFD} = 1\n").unwrap(),
        b"1\ncaf\xE9 = 1\n"
    );
    assert_eq!(
        patch(file, "-one\n+1\n caf\u{FFFD} = 1").unwrap(),
        b"1\ncaf\xE9 = 1\n"
    );
    assert_fails(rewrite(Some(file), "one\nth\u{FFFD} = 1\n"), "not UTF-8");
    assert_fails(
        edit(b"\xE9 \xE8\n", "\u{FFFD} \u{FFFD}", "\u{FFFD}"),
        "not UTF-8",
    );
}

#[test]
fn utf16_is_edited_as_utf16_and_binary_is_refused() {
    check(
        utf16("é\r\n😀\r\n"),
        "é\n😀",
        "é\nü\n😀",
        utf16("é\r\nü\r\n😀\r\n"),
    );
    assert_eq!(
        rewrite(Some(&utf16("a\r\n")), "b\n").unwrap(),
        utf16("b\r\n")
    );
    assert_fails(edit(b"\xFF\xFEa\0b", "a", "b"), "UTF-16 that is damaged");
    assert_fails(edit(b"a\0b", "a", "b"), "binary");
}

#[test]
fn dollar_signs_are_written_literally() {
    check("x = 1\n", "1", "$$ $& $' $1 \\1", "x = $$ $& $' $1 \\1\n");
}

#[test]
fn spaces_sent_for_tabs_keep_the_tabs() {
    let file = "fn f() {\n\tif a {\n\t\tb();\n\t}\n}\n";
    let expected = "fn f() {\n\tif a {\n\t\tb();\n\t\tc();\n\t}\n}\n";
    check(
        file,
        "    if a {\n        b();",
        "    if a {\n        b();\n        c();",
        expected,
    );
    check(
        file,
        "  if a {\n    b();",
        "  if a {\n    b();\n    c();",
        expected,
    );
    check(
        file,
        "if a {\n    b();\n}",
        "if a {\n    b();\n    c();\n}",
        expected,
    );
    check(file, "        b();", "        b();\n        c();", expected);
    check(file, "b();", "b();\n        c();", expected);
    check(
        file,
        "a {\n        b();",
        "a {\n        b();\n        c();",
        expected,
    );
    check(
        file,
        "if a {\n        b();\n    }",
        "if a {\n        b();\n        c();\n    }",
        expected,
    );
    check(
        file,
        "if a {\n        b();",
        "if a {\n        b();\n        c();",
        expected,
    );
    check("f:\n    a\n", "\ta", "\ta\n\t\tb", "f:\n    a\n        b\n");
    assert_fails(
        edit(file, "    if a {\n        x();", "y"),
        "nearest lines:\n2:\tif a {\n3:\t\tb();",
    );
}

#[test]
fn shifted_or_rescaled_indentation_is_carried_to_new_lines() {
    let file = "class A:\n    def f():\n        a\n";
    check(
        file,
        "def f():\n    a\n",
        "def g():\n    if x:\n        a\n",
        "class A:\n    def g():\n        if x:\n            a\n",
    );
    check(
        "a:\n  b:\n    c\n",
        "a:\n    b:\n        c",
        "a:\n    b:\n        d:\n            e",
        "a:\n  b:\n    d:\n      e\n",
    );
}

#[test]
fn a_line_quoted_with_too_little_indentation_shifts_its_new_lines_too() {
    check(
        "if a:\n        b\n",
        "    b",
        "    b\n    c",
        "if a:\n        b\n        c\n",
    );
    check("if a:\n        b\n", "    b", "b", "if a:\n    b\n");
    check(
        "\t\ta\n\t\tb\n",
        "\ta\n\t\tb",
        "\ta\n\t\tc",
        "\t\ta\n\t\tc\n",
    );
}

#[test]
fn lines_that_nest_differently_do_not_match() {
    assert_fails(
        edit("if a:\n    b\nc\n", "if a:\n    b\n    c", "d"),
        "not found",
    );
}

#[test]
fn unchanged_lines_in_a_loose_match_keep_their_bytes() {
    let file = "say(“hi”)  \n \nx = 1\t\nit’s\n";
    check(
        file,
        "say(\"hi\")\n\nx = 1\nit's",
        "say(\"hi\")\n\nx = 2\nit's",
        "say(“hi”)  \n \nx = 2\nit’s\n",
    );
    check("é “a” b ’\n", "\"a\" b", "c", "é c ’\n");
    assert_fails(edit("foobar\n", "foo ", "x"), "not found");
}

#[test]
fn empty_or_repeated_old_text_is_an_error_with_count_and_lines() {
    assert_fails(edit("a\n", "", "b"), "old text is empty");
    assert_fails(edit("x\ny\nx\n", "x", "z"), "occurs 2 times, at lines 1, 3");
    assert_fails(
        edit("}\n}\n}\n", "}\n}", "z"),
        "occurs 2 times, at lines 1, 2",
    );
    assert_fails(edit("\tx\n\t\tx\n", "  x", "z"), "occurs 2 times");
    let all = Replacement {
        allow_multiple: true,
        ..Replacement::new("aa", "b")
    };
    assert_eq!(replace(b"aaa aa", &[all]).unwrap(), b"ba b");
}

#[test]
fn replacements_stack_and_one_failure_fails_all() {
    let pairs = [
        Replacement::new("a", "b"),
        Replacement::new("b", "c"),
        Replacement::new("q", "r"),
    ];
    assert_eq!(replace(b"a", &pairs[..2]).unwrap(), b"c");
    assert_fails(
        replace(b"a", &pairs),
        "Replacement 3 of 3 failed, so none was made",
    );
    assert_fails(edit("a", "a", "a"), "nothing would change");
}

#[test]
fn a_repeated_edit_is_said_to_be_applied_already() {
    assert_fails(
        edit("a\nlet limit = 20;\n", "let limit = 10;", "let limit = 20;"),
        "line 2, so this edit seems already",
    );
}

const PROGRAM: &str = "fn a() {\n    one();\n    two();\n    three();\n}\n";

#[test]
fn a_placeholder_in_place_of_code_is_refused_unless_already_there() {
    for placeholder in [
        "// rest unchanged",
        "# ... existing code ...",
        "/* ... rest of the function ... */",
        "{/* ... other nav items ... */}",
        "<!-- rest of the file remains the same -->",
        "// (remaining methods unchanged)",
        "... existing code ...",
        "// ...",
    ] {
        let content = format!("fn a() {{\n    {placeholder}\n}}\n");
        assert_fails(rewrite(Some(PROGRAM.as_bytes()), &content), placeholder);
        assert_fails(edit(PROGRAM, PROGRAM, &content), placeholder);
        let diff = format!("-    one();\n-    two();\n-    three();\n+    {placeholder}");
        assert_fails(patch(PROGRAM.as_bytes(), &diff), placeholder);
        assert_eq!(
            rewrite(
                Some(format!("{placeholder}\n{PROGRAM}").as_bytes()),
                &content
            )
            .unwrap(),
            content.as_bytes()
        );
    }
}

#[test]
fn ordinary_comments_raise_no_alarm() {
    for comment in [
        "// The rest of the buffer is zeroed by the kernel.",
        "// Leave existing entries unchanged when the key is absent.",
        "# Remove existing files",
        "// Loading...",
        "// Same as the previous attempt, but with a longer timeout",
        "...rest,",
        "...",
    ] {
        check(
            PROGRAM,
            "one();\n    two();\n    three();",
            comment,
            format!("fn a() {{\n    {comment}\n}}\n"),
        );
    }
    check(
        "a();\n",
        "a();",
        "a();\n// ... existing code ...",
        "a();\n// ... existing code ...\n",
    );
    check(
        "a();\n",
        "a();",
        "// other timeouts stay unchanged\nb();",
        "// other timeouts stay unchanged\nb();\n",
    );
}
