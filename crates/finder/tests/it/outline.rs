//! Outlines of files, and trees that show them.

use std::path::Path;

use consort_finder::{outline, tree_with_symbols};

use crate::{SHOP, World, nothing};

/// A file, its text, and `name:kind:line` for each definition.
const CASES: [(&str, &str, &str); 8] = [
    (
        "a.rs",
        "pub(crate) struct A;\nimpl A {\n    pub const fn b() {\n        let c = 1;\n    }\n}\nconst D: u8 = 1;\nmacro_rules! e { () => {} }\n",
        "A:Type:1 b:Function:3 D:Value:7 e:Macro:8",
    ),
    (
        "a.ts",
        "export interface A {}\nexport const b = async () => {\n  const c = 1\n}\nclass D {\n  static e(x: A) {\n    if (x) {\n    }\n  }\n}\nfunction f() {}\n",
        "A:Type:1 b:Function:2 D:Type:5 e:Function:6 f:Function:11",
    ),
    (
        "a.js",
        "const A = () => <p>hi</p>\nproto.b = function () {}\nconst { c } = A\n",
        "A:Function:1 b:Function:2",
    ),
    (
        "a.py",
        "\u{FEFF}A = 1\r\nclass B:\r\n    \"\"\"\r\n    def no(): pass\r\n    \"\"\"\r\n    @cached\r\n    async def c(self):\r\n        d = 1\r\n",
        "A:Value:1 B:Type:2 c:Function:7",
    ),
    (
        "a.go",
        "package a\ntype B struct{}\nfunc (b *B) C() {\n\tvar d int\n}\nconst E = 1\n",
        "B:Type:2 C:Function:3 E:Value:6",
    ),
    (
        "A.java",
        "public class A {\n  @Override\n  public List<B> c(int d) {\n    return e(d);\n  }\n  enum F {}\n}\n",
        "A:Type:1 c:Function:3 F:Type:6",
    ),
    (
        "a.c",
        "#define A 1\nstruct b { int c; };\nstatic char *d(int e) {\n  f(e);\n}\nint g(void);\n",
        "A:Macro:1 b:Type:2 d:Function:3 g:Function:6",
    ),
    (
        "a.cpp",
        "namespace n {\nclass A {};\nint &A::b(int c) {\n  return d(c);\n}\n}\n",
        "A:Type:2 b:Function:3",
    ),
];

fn described(name: &str, text: &str) -> String {
    let symbols = outline(Path::new(name), text.as_bytes());
    symbols
        .iter()
        .map(|symbol| format!("{}:{:?}:{}", symbol.name, symbol.kind, symbol.line))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_language_is_outlined_whether_or_not_it_parses() {
    for (name, text, expected) in CASES {
        assert_eq!(described(name, text), expected, "{name}");
        assert_eq!(
            described(name, &format!("{text}\n) ] @ (\n")),
            expected,
            "broken {name}"
        );
    }
}

#[test]
fn commented_code_prose_and_binary_data_define_nothing() {
    assert_eq!(described("a.rs", "/*\nfn old() {}\n*/\n"), "");
    assert_eq!(described("a.md", "class struggle\n"), "");
    assert_eq!(described("a.rs", "fn a() {}\0"), "");
}

#[test]
fn other_code_gets_an_approximate_outline() {
    assert_eq!(
        described("a.rb", "class A\n  def b\n  end\nend\n"),
        "A:Type:1 b:Function:2"
    );
}

#[test]
fn a_tree_names_definitions_but_not_hidden_files() {
    let world = World::new(&SHOP);
    let tree = tree_with_symbols(&world.project, &[world.path("src")], 1000, &|path| {
        path.ends_with("net")
    })
    .unwrap();
    let expected = "src/\n auth/\n  index.ts: verifyPassword\n cart.py: Cart add_item apply_discount\n mail.py: send_receipt\n";
    assert_eq!((&*tree.text, tree.complete), (expected, true));
    let file =
        tree_with_symbols(&world.project, &[world.path("src/mail.py")], 1000, &nothing).unwrap();
    assert_eq!(file.text, "src/mail.py: send_receipt\n");
}

#[test]
fn a_tree_fits_any_budget() {
    let world = World::new(&[]);
    let source: String = (0..20)
        .map(|number| format!("def function_{number}(): pass\n"))
        .collect();
    for number in 0..100 {
        world.write(&format!("part{}/file{number}.py", number % 7), &source);
    }
    for budget in [0, 1, 2, 10, 100, 300, 600, 2000] {
        let tree = tree_with_symbols(&world.project, &[], budget, &nothing).unwrap();
        assert!(tree.tokens <= budget, "{budget}");
        assert!(tree.text.len() <= 3 * budget, "{budget}");
        assert_eq!(
            tree.text.contains("function_0 function_1"),
            budget >= 100,
            "{budget}\n{}",
            tree.text
        );
    }
}

#[test]
fn a_scanned_definition_ends_before_the_next_ones_comment() {
    let text = "function a() {\n  b()\n}\n\n/**\n * Says why.\n */\nfunction b() {\n}\n";

    let definitions = consort_finder::Definitions::scanned(Path::new("a.js"), text);

    let lines: Vec<_> = definitions
        .all()
        .iter()
        .map(|it| it.lines.clone())
        .collect();
    assert_eq!(lines, [1..=3, 5..=9]);
}
