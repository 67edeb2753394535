//! The code that is chosen for a first request, definitions by name, and trees that follow a request.

use std::path::Path;

use consort_finder::{CodeQuery, Definitions, Suggestion, tree_around};

use crate::{SHOP, World, nothing};

const BUDGET: usize = 5000;

/// Sixty functions that say nothing, with `middle` among them from line 241 on.
fn long_module(middle: &str) -> String {
    let filler = |number: usize| {
        let steps = "    value = step(value, 'nothing to see in this line at all')\n".repeat(5);
        format!("def filler{number}(value):\n{steps}    return value\n\n")
    };
    let before: String = (0..30).map(filler).collect();
    let after: String = (30..60).map(filler).collect();
    format!("{before}{middle}\n{after}")
}

fn holds(suggestion: &Suggestion, path: &str, line: usize) -> bool {
    let mut passages = suggestion.passages.iter();
    passages.any(|passage| passage.path == path && passage.lines.contains(&line))
}

#[test]
fn a_named_definition_is_chosen_whole_and_the_rest_of_its_file_is_not() {
    let world = World::new(&SHOP);
    let function =
        "@cached\ndef round_price(price):\n    cents = price * 100\n\n    return int(cents)\n";
    world.write("src/money.py", long_module(function));
    world.write(
        "tests/test_money.py",
        "def test_it():\n    assert round_price(1)\n",
    );
    world.refresh();

    let suggestion = world.finder.suggest(
        &CodeQuery::new("`round_price` is off by one.", BUDGET),
        &nothing,
    );

    assert_eq!(suggestion.passages[0].path, "src/money.py");
    assert_eq!(suggestion.passages[0].lines, 241..=245);
    assert_eq!(suggestion.tests.as_deref(), Some("tests/test_money.py"));
}

#[test]
fn a_stack_trace_from_another_machine_points_to_its_lines_with_no_index() {
    let world = World::new(&[]);
    world.write("shop/money.py", long_module(""));
    for trace in [
        "  File \"/srv/app/shop/money.py\", line 99, in filler12",
        "    at total (C:\\app\\shop\\money.py:99:7)",
        "panicked at ./shop/money.py:99:3:",
        "See https://example.com/o/r/blob/main/shop/money.py#L99",
    ] {
        let suggestion = world.finder.suggest(
            &CodeQuery::new(&format!("It crashes.\n{trace}\n"), BUDGET),
            &nothing,
        );
        assert!(
            holds(&suggestion, "shop/money.py", 99),
            "{trace}: {suggestion:?}"
        );
    }
}

#[test]
fn a_frame_of_another_version_is_found_by_its_function() {
    let world = World::new(&[]);
    world.write(
        "src/shop/money.py",
        long_module("def round_price(price):\n    return int(price)\n"),
    );
    world.refresh();
    let trace =
        "TypeError\n  File \"/usr/lib/site-packages/shop/money.py\", line 12, in round_price\n";

    let suggestion = world.finder.suggest(&CodeQuery::new(trace, 400), &nothing);

    assert!(
        holds(&suggestion, "src/shop/money.py", 242),
        "{suggestion:?}"
    );
}

#[test]
fn frames_lead_to_nothing_hidden_outside_or_past_the_end() {
    let world = World::new(&[("secret.py", "a = 1\n"), ("short.py", "b = 1\n")]);
    world.write("../outside.py", "c = 1\n");
    let hidden = |path: &Path| path.ends_with("secret.py");
    let trace = "secret.py:1 ../outside.py:1 short.py:99999999999999999999999 short.py:0";

    assert_eq!(
        world
            .finder
            .suggest(&CodeQuery::new(trace, BUDGET), &hidden),
        Suggestion::default()
    );
}

#[test]
fn a_loose_match_is_enough_for_a_first_request_but_not_for_a_later_one() {
    let world = World::indexed(&SHOP);
    let first = CodeQuery::new("the receipt of an order has garbled umlauts", BUDGET);
    let later = CodeQuery {
        is_follow_up: true,
        ..first
    };

    assert!(holds(
        &world.finder.suggest(&first, &nothing),
        "src/mail.py",
        1
    ));
    assert_eq!(
        world.finder.suggest(&later, &nothing),
        Suggestion::default()
    );
}

#[test]
fn the_code_comes_with_the_imports_and_the_closest_test() {
    let world = World::new(&SHOP);
    let test = |name: &str| format!("def test_{name}():\n    assert {name}(ORDER)\n\n");
    let tests = [test("open_door"), test("send_receipt"), test("close_door")].concat();
    world.write(
        "tests/test_mail.py",
        format!("# Licence.\nimport mail\n\n{tests}"),
    );
    world.refresh();

    let query = CodeQuery::new("send_receipt sends two", BUDGET);
    let mut passages = world.finder.suggest(&query, &nothing).passages;

    assert_eq!(passages[0].path, "src/mail.py");
    passages.retain(|passage| passage.path == "tests/test_mail.py");
    let lines: Vec<_> = passages.into_iter().map(|passage| passage.lines).collect();
    assert_eq!(lines, [2..=2, 7..=8]);
}

#[test]
fn passages_fit_the_budget() {
    let world = World::new(&[]);
    let text = long_module("");
    world.write("steps.py", &text);
    world.refresh();
    let lines: Vec<_> = text.lines().collect();

    for budget in [0, 500, 2000] {
        let request = "`filler3` and `filler40` in steps.py return the wrong value";
        let passages = world
            .finder
            .suggest(&CodeQuery::new(request, budget), &nothing)
            .passages;
        let mut bytes = 0;
        for passage in &passages {
            bytes += lines[passage.lines.start() - 1..*passage.lines.end()]
                .join("\n")
                .len();
        }
        assert!(bytes <= budget);
        assert_eq!(passages.is_empty(), budget == 0);
    }
}

#[test]
fn a_definition_has_the_same_extent_whether_parsed_or_scanned() {
    let python = "x = 1\n\n@wrap\ndef f(\n    a,\n):\n    s = \"\"\"\nleft\n\"\"\"\n    return s\n\n# Next.\ndef g(): pass\n";
    let rust = "use a;\n\n/// Doc.\nfn f<T>(\n    a: T,\n) -> T\nwhere\n    T: Copy,\n{\n    a\n}\nfn g() {}\n";
    let go = "package a\n\n// f does.\nfunc (r *R) f() {\nouter:\n\tfor {\n\t}\n}\n\nfunc g() {}\n";
    let script = "class A {\r\n  g() {\r\n  }\r\n  f(a) {\r\n    return `\r\nleft`\r\n  }\r\n}";
    let c = "#include <a.h>\n\nint f(void)\n{\n#if A\n    return 1;\n#endif\n}\nint x;\n";
    for (name, text, expected) in [
        ("a.py", python, 3..=10),
        ("a.rs", rust, 3..=11),
        ("a.go", go, 3..=8),
        ("a.js", script, 4..=7),
        ("a.c", c, 3..=8),
    ] {
        let path = Path::new(name);
        for definitions in [
            Definitions::of(path, text),
            Definitions::scanned(path, text),
        ] {
            assert_eq!(definitions.named("f")[0].lines, expected, "{name}");
        }
    }
}

#[test]
fn a_qualified_name_picks_one_of_several_definitions() {
    let text = "class A:\n    def run(self):\n        def inner(): pass\n\nclass B:\n    def run(self): pass\n";
    let definitions = Definitions::of(Path::new("a.py"), text);
    let lines =
        |name: &str| -> Vec<usize> { definitions.named(name).iter().map(|it| it.line).collect() };

    assert_eq!(lines("run"), [2, 6]);
    assert_eq!(lines("B.run"), [6]);
    assert_eq!(lines("A::run()"), [2]);
    assert_eq!(lines("inner"), [3]);
    assert_eq!(lines(""), [0; 0]);
}

#[test]
fn near_names_come_only_from_the_places_that_may_be_searched() {
    let world = World::new(&SHOP);
    let near = |name: &str, place: &str, hidden: &(dyn Fn(&Path) -> bool + Sync)| -> Vec<String> {
        let found = world
            .finder
            .nearest_names(&[name], &[world.path(place)], hidden, &|| false);
        found.into_iter().map(|near| near.name).collect()
    };

    assert_eq!(near("sendReciept", "src", &nothing), ["send_receipt"]);
    assert_eq!(near("sendReciept", "tests", &nothing), [""; 0]);
    assert_eq!(
        near("sendReciept", "src", &|path: &Path| path
            .ends_with("mail.py")),
        [""; 0]
    );
    assert_eq!(near("zebra", "src", &nothing), [""; 0]);
}

#[test]
fn a_tree_opens_the_source_before_the_examples_unless_the_request_is_about_those() {
    let world = World::new(&[]);
    for number in 0..20 {
        world.write(&format!("src/tool/module{number:02}.py"), "");
        world.write(&format!("examples/demo{number:02}/main.py"), "");
    }
    let tree = |focus: &[&str]| {
        let focus: Vec<_> = focus.iter().map(|name| world.path(name)).collect();
        tree_around(&world.project, &focus, 112, &nothing)
            .unwrap()
            .text
    };

    let usual = tree(&[]);
    assert_eq!(usual.matches("module").count(), 20, "{usual}");
    assert!(usual.contains("examples/ (+20)"), "{usual}");
    let focused = tree(&["examples/demo19/main.py"]);
    assert!(focused.contains("demo19/\n   main.py"), "{focused}");
}
