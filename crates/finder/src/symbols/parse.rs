//! Definitions from a syntax tree. The grammars' node names seldom clash, so one table serves them all.

use tree_sitter::Node;

use super::{MAX_NAME_BYTES, Symbol, SymbolKind, extent};
use crate::language::Language;

/// `None` where the grammar cannot make sense of the text.
pub(super) fn definitions(language: Language, text: &str) -> Option<Vec<Symbol>> {
    let tree = language
        .parse(text.as_bytes())
        .filter(|tree| !tree.root_node().has_error())?;
    let lines: Vec<_> = text.lines().collect();
    let mut symbols = Vec::new();
    let mut cursor = tree.walk();
    // A cursor finds a node's parent only by searching from the root.
    let mut parents: Vec<&str> = Vec::new();
    loop {
        let node = cursor.node();
        let found = definition(node, parents.contains(&"class_definition"));
        if let Some((name, kind)) = found
            && let Some(spelled) = text.get(name.byte_range())
            && spelled.len() <= MAX_NAME_BYTES
            && !spelled.contains(['\n', '{', '[', ',', '.'])
        {
            let end = node.end_position();
            // A macro's node takes in its line break.
            let last_line = end.row + usize::from(end.column > 0);
            symbols.push(Symbol {
                lines: extent::start(&lines, node.start_position().row) + 1..=last_line,
                name: spelled.into(),
                kind,
                line: name.start_position().row + 1,
            });
        }
        let is_local = matches!(found, Some((_, SymbolKind::Function | SymbolKind::Macro)))
            || matches!(
                node.kind(),
                "arrow_function"
                    | "func_literal"
                    | "parameter_list"
                    | "token_tree"
                    | "for_statement"
            );
        if !is_local && cursor.goto_first_child() {
            parents.push(node.kind());
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return Some(symbols);
            }
            parents.pop();
        }
    }
}

fn definition(node: Node<'_>, in_class: bool) -> Option<(Node<'_>, SymbolKind)> {
    let field = |name: &str| node.child_by_field_name(name);
    let holds_function = |name| {
        field(name)
            .is_some_and(|value| matches!(value.kind(), "arrow_function" | "function_expression"))
    };
    let kind = match node.kind() {
        "function_definition" | "function_declarator" if field("declarator").is_some() => {
            return Some((declared(node), SymbolKind::Function));
        }
        "type_definition" => return Some((declared(node), SymbolKind::Type)),
        "assignment" if !in_class => return Some((field("left")?, SymbolKind::Value)),
        "assignment_expression" if holds_function("right") => {
            let target = field("left")?;
            return Some((
                target.child_by_field_name("property").unwrap_or(target),
                SymbolKind::Function,
            ));
        }
        "function_item"
        | "function_signature_item"
        | "function_definition"
        | "function_declaration"
        | "function_signature"
        | "generator_function_declaration"
        | "method_definition"
        | "method_declaration"
        | "method_signature"
        | "abstract_method_signature"
        | "constructor_declaration" => SymbolKind::Function,
        "variable_declarator" | "public_field_definition" if holds_function("value") => {
            SymbolKind::Function
        }
        "struct_item"
        | "enum_item"
        | "union_item"
        | "trait_item"
        | "type_item"
        | "class_definition"
        | "class_declaration"
        | "abstract_class_declaration"
        | "interface_declaration"
        | "enum_declaration"
        | "record_declaration"
        | "annotation_type_declaration"
        | "type_alias_declaration"
        | "type_spec"
        | "type_alias"
        | "alias_declaration" => SymbolKind::Type,
        "struct_specifier" | "class_specifier" | "enum_specifier" | "union_specifier"
            if field("body").is_some() =>
        {
            SymbolKind::Type
        }
        "const_item" | "static_item" | "const_spec" | "var_spec" | "variable_declarator" => {
            SymbolKind::Value
        }
        "macro_definition" | "preproc_def" | "preproc_function_def" => SymbolKind::Macro,
        _ => return None,
    };
    Some((field("name")?, kind))
}

/// The name inside a C or C++ declarator.
fn declared(mut node: Node<'_>) -> Node<'_> {
    while let Some(inner) = inner_declarator(node) {
        node = inner;
    }
    node
}

fn inner_declarator(node: Node<'_>) -> Option<Node<'_>> {
    for field in ["declarator", "name"] {
        if let Some(inner) = node.child_by_field_name(field) {
            return Some(inner);
        }
    }
    match node.kind() {
        "reference_declarator" | "parenthesized_declarator" => node.named_child(0),
        _ => None,
    }
}
