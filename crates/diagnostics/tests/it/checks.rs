//! Which errors count as new, and what is said of them.

use std::fs;

use consort_diagnostics::{Originals, report, without_report};
use consort_secrets::Redactor;

use crate::support::{PATIENCE, Toy, write};

const NOTHING: [&str; 0] = [];

#[tokio::test]
async fn new_errors_in_other_files_are_told_and_old_ones_and_warnings_are_not() {
    for mode in ["pull", "push"] {
        let files = [
            ("a.toy", "def area\nuse gone\n"),
            ("b.toy", "use lost\nuse area\n"),
            ("hidden.toy", "use area\n"),
            ("node_modules/c.toy", "use area\n"),
        ];
        let toy = Toy::behaving(mode, PATIENCE, &files);
        let told = toy
            .told(&[("a.toy", "warn hm\ndef size\nuse gone\n")])
            .await;
        assert_eq!(told, ["b.toy:2: area is not defined"], "{mode}");
        assert_eq!(toy.told(&[("a.toy", "def area\n")]).await, NOTHING);
    }
}

#[tokio::test]
async fn an_old_error_stays_old_when_it_is_reworded_indented_or_moved_to_a_new_file() {
    let toy = Toy::new(&[("a.toy", "fail one of LINES\nuse x\nuse y\n")]);
    let edit = [
        ("a.toy", "\n\nfail one of LINES\n  use x\n"),
        ("b.toy", "use y\n"),
    ];
    assert_eq!(toy.told(&edit).await, NOTHING);
}

#[tokio::test]
async fn a_second_error_like_an_old_one_is_told_at_its_own_line() {
    let toy = Toy::new(&[("a.toy", "one\ntwo\nuse x\n")]);
    let told = toy.told(&[("a.toy", "use x\none\ntwo\nuse x\n")]).await;
    assert_eq!(told, ["a.toy:1: x is not defined"]);
}

#[tokio::test]
async fn a_byte_order_mark_and_crlf_change_nothing() {
    let toy = Toy::new(&[("a.toy", "\u{feff}use x\r\ndef y"), ("é b.toy", "use y")]);
    let told = toy.told(&[("a.toy", "\u{feff}use x\r\nuse z")]).await;
    let expected = ["a.toy:2: z is not defined", "é b.toy:1: y is not defined"];
    assert_eq!(told, expected);
}

#[tokio::test]
async fn deleting_a_file_breaks_its_users() {
    let toy = Toy::new(&[("a.toy", "def x\n"), ("b.toy", "use x\n")]);
    let path = toy.root.join("a.toy");
    fs::remove_file(&path).unwrap();
    let originals = Originals::from([(path, Some("def x\n".to_owned()))]);
    let findings = toy.check(originals).await.unwrap();
    assert_eq!(toy.lines(findings), ["b.toy:1: x is not defined"]);
}

#[tokio::test]
async fn what_a_command_changed_is_known_to_the_server_and_is_not_blamed_on_an_edit() {
    let toy = Toy::new(&[("a.toy", ""), ("b.toy", "def old\n"), ("c.toy", "def c\n")]);
    assert_eq!(toy.told(&[("a.toy", "use old\n")]).await, NOTHING);
    write(&toy.root.join("b.toy"), "def new\n");
    fs::remove_file(toy.root.join("c.toy")).unwrap();

    let originals = toy.edit(&[("a.toy", "use old\nuse new\nuse c\n")]);
    let findings = toy.check(originals).await.unwrap();

    assert!(toy.server.is_current(&findings).await);
    write(&toy.root.join("c.toy"), "def c\n");
    assert!(!toy.server.is_current(&findings).await);
    assert_eq!(toy.lines(findings), ["a.toy:3: c is not defined"]);
}

#[tokio::test]
async fn the_users_of_a_rare_name_are_checked_first_and_the_rest_are_counted() {
    let toy = Toy::new(&[("a.toy", "def rare\ndef common\n"), ("z.toy", "use rare\n")]);
    for number in 10..50 {
        write(&toy.root.join(format!("m{number}.toy")), "use common\n");
    }
    let expected = [
        "z.toy:1: rare is not defined",
        "m10.toy:1, m11.toy:1, m12.toy:1, m13.toy:1: common is not defined",
        "And 25 more.",
        "Not checked: 11 more files.",
    ];
    assert_eq!(toy.told(&[("a.toy", "\n")]).await, expected);
}

#[tokio::test]
async fn a_report_is_short_and_cuts_no_secret_in_half() {
    let toy = Toy::new(&[("a.toy", "")]);
    let secret = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    let padding = "x".repeat(180);
    let line = |number| format!("fail {number} {padding} {secret} {padding}\n");
    let text: String = (0..500).map(line).collect();
    let findings = toy.check(toy.edit(&[("a.toy", &text)])).await.unwrap();

    let text = report(&[findings], &toy.root, &Redactor::by_shape()).unwrap();

    assert!(text.len() < 1000, "{text}");
    assert!(text.contains("And 496 more."), "{text}");
    assert!(!text.contains("aB3d"), "{text}");
    assert_eq!(without_report(&format!("Edited\n{text}")), "Edited\n");
}

#[tokio::test]
async fn a_literal_that_the_server_has_cut_short_is_left_out() {
    let toy = Toy::new(&[("a.toy", "")]);
    let text =
        "fail Literal['kq83hd72mzp04nv…'] or '\"kq83hd72mzp04nv...' is no aVeryLongName(...args)\n";
    let told = toy.told(&[("a.toy", text)]).await;
    assert_eq!(
        told,
        ["a.toy:1: Literal['…'] or '\"…' is no aVeryLongName(...args)"]
    );
}
