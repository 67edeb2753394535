use consort_files::{ErrorKind, Result, Search, SearchOutput};

use crate::{NEVER, NOTHING, SECRETS, Sample, assert_fails, utf16};

fn search(sample: &Sample, pattern: &str, flags: &str) -> Result<SearchOutput> {
    sample.project.search(
        &Search::new(&sample.project, pattern, flags, sample.project.root())?,
        SECRETS,
        NEVER,
    )
}

#[test]
fn flags_mean_what_they_do_in_ripgrep() {
    let sample = Sample::new(&[
        ("a.rs", "one\nFoo(x)\nfood\nend\n"),
        ("my dir/é.py", "foo\r\nbar\r\n"),
    ]);
    for (pattern, flags, expected) in [
        ("foo", "", "a.rs\n3:food\n\nmy dir/é.py\n1:foo\n"),
        ("foo", "-inw -t rust --color=never", "a.rs\n2:Foo(x)\n"),
        ("foo", "-Sc", "a.rs:2\nmy dir/é.py:1\n"),
        ("foo", "-i -s -x -l", "my dir/é.py\n"),
        (
            "Foo(",
            "-F -B1 --after-context 1",
            "a.rs\n1-one\n2:Foo(x)\n3-food\n",
        ),
        (
            "one|end",
            "-C=0 -m1",
            "a.rs\n1:one\n[1 more in this file]\n",
        ),
        ("o", "-v -g '!*.py'", "a.rs\n4:end\n"),
        ("o+d", "-o --iglob '*.RS'", "a.rs\n3:ood\n"),
        ("bar$", "'my dir' .", "my dir/é.py\n2:bar\n"),
        (r"foo\nbar", "-U -Trust", "my dir/é.py\n1:foo\n2:bar\n"),
        ("Foo(x)\nfood", "-UF", "a.rs\n2:Foo(x)\n3:food\n"),
        (
            "",
            "-e one -e end -A1",
            "a.rs\n1:one\n2-Foo(x)\n--\n4:end\n",
        ),
        ("foo", "-l --max-depth 1", "a.rs\n"),
        ("bar", "--files-without-match", "a.rs\n"),
        ("absent", "", "No matches.\n"),
    ] {
        assert_eq!(
            search(&sample, pattern, flags).unwrap().text,
            expected,
            "{pattern} {flags}"
        );
    }
}

#[test]
fn bad_searches_name_the_next_move() {
    let sample = Sample::new(&[("src/a", "")]);
    for (pattern, flags, expected) in [
        ("f(", "", "unclosed group. Fix it, or add -F"),
        (r"a\nb", "", "Add the flag -U"),
        ("a", "--pre cat", "would run a program"),
        ("a", "-iz", "would run a program"),
        ("a", "--frob", "`--frob` is not a supported flag"),
        ("a", "-A", "needs a value"),
        ("a", "-g 'x", "unclosed quote"),
        ("a", "-g *.a *.b", "Put -g before each glob"),
        ("a", "-t nope", "Use -g"),
        ("a", "srcs", "Did you mean `src`?"),
    ] {
        assert_fails(search(&sample, pattern, flags), expected);
    }
}

#[test]
fn hidden_files_are_skipped_even_when_named_or_linked() {
    let sample = Sample::new(&[
        (".env", "key"),
        (".gitignore", "built"),
        ("built", "key"),
        (".rc", "key"),
        ("bin", "key\0"),
    ]);
    sample.link("alias", ".env");
    assert_eq!(search(&sample, "key", "-l .").unwrap().text, ".rc\n");
    assert_eq!(
        search(&sample, "key", "-l --no-ignore --hidden")
            .unwrap()
            .text,
        ".rc\nbuilt\n"
    );
    assert_eq!(
        search(&sample, "key", "-g .env .env alias").unwrap().text,
        "No matches.\n"
    );
    let outside = Search::new(&sample.project, "key", "alias ..", sample.project.root()).unwrap();
    assert_eq!(
        outside.paths(),
        [
            &sample.path(".env"),
            sample.project.root().parent().unwrap()
        ]
    );
}

#[test]
fn files_match_however_they_were_saved() {
    let sample = Sample::new(&[("bom", "\u{FEFF}key\r\n")]);
    sample.write("latin", b"key\n\xE9\n");
    sample.write("wide", utf16("key\r\n"));
    assert_eq!(
        search(&sample, "^key$", "").unwrap().text,
        "bom\n1:key\n\nlatin\n1:key\n\nwide\n1:key\n"
    );
}

#[test]
fn a_large_tree_is_cut_at_the_same_place_in_path_order() {
    let sample = Sample::new(&[]);
    let name = |number: usize| format!("{:02}/{:02}", number / 40, number % 40);
    for number in 0..1200 {
        sample.write(&name(number), if number % 3 == 0 { "hit" } else { "" });
    }
    let expected: String = (0..250).map(|number| name(number * 3) + "\n").collect();
    let note = "[Cut after 250 matches in 250 files, of 400 in 400. Narrow the pattern or path, or use -l.]\n";
    for _ in 0..5 {
        assert_eq!(
            search(&sample, "hit", "-l").unwrap().text,
            expected.clone() + note
        );
    }
}

#[test]
fn hits_per_file_line_length_and_output_size_are_capped() {
    let sample = Sample::new(&[(
        "a",
        &format!("{0}needle{0}\n", "x".repeat(2000)).repeat(200),
    )]);
    let output = search(&sample, "needle", "").unwrap();
    assert_eq!(
        (
            output.hits,
            output.truncated,
            output.text.matches("needle").count()
        ),
        (15, true, 15)
    );
    assert!(output.text.ends_with("[185 more in this file]\n"));
    let output = search(&sample, "needle", "-m 200").unwrap();
    assert!(output.text.contains("of 200 in 1."));
    assert!((19_000..=20_000).contains(&output.text.len()));
    assert!(output.text.contains("[Cut after"));
}

#[test]
fn counting_the_hits_that_are_left_out_has_a_limit() {
    let sample = Sample::new(&[("a", &"hit\n".repeat(100_000))]);
    let output = search(&sample, "hit", "-m1 -A1").unwrap();
    assert_eq!(output.text, "a\n1:hit\n[at least 5000 more in this file]\n");
    assert_eq!(output.places, [(sample.path("a"), 1)]);
}

#[test]
fn a_search_can_be_cancelled() {
    let sample = Sample::new(&[("a", "x")]);
    let query = Search::new(&sample.project, "x", "", sample.project.root()).unwrap();
    assert_eq!(
        sample
            .project
            .search(&query, NOTHING, &|| true)
            .unwrap_err()
            .kind,
        ErrorKind::Cancelled
    );
}
