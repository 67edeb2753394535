//! Reads tree-sitter's tree, and checks it against the text.
//!
//! The grammar was made for highlighting. Without reporting an error it can join two lines into one command, split a
//! word at a line continuation, or miss a substitution. So the text between and inside nodes is checked: a misreading
//! is mended where equivalent text parses well, and otherwise marks the script as unclear.

use std::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{MAX_COMMAND_DEPTH, Part, Redirect, Script, UNKNOWN, Word, listed, wrappers};

const MISREAD: &str = "its syntax could not be parsed for certain";
const MENDING_ROUNDS: usize = 4;
/// Bounds the parser's error recovery. It reports progress every hundred steps.
const MAX_PROGRESS_REPORTS: usize = 5_000;
const HARMLESS_TARGETS: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/fd/1 /dev/fd/2";
const RESERVED_WORDS: &str =
    "if then elif else fi do done case esac while until for select function { } ! [[";

/// The commands in `source`. Everything else that is learned goes into `script`.
pub fn commands(source: &str, script: &mut Script, depth: usize) -> Vec<Part> {
    let mut source = source.to_owned();
    let mut rounds = 0;
    loop {
        let Some(tree) = syntax_tree(&source) else {
            script.past_limit = true;
            return Vec::new();
        };
        let mut reader = Reader {
            source: &source,
            found: Script::default(),
            mends: Vec::new(),
            depth,
        };
        reader.statement(tree.root_node(), Vec::new());
        let Reader {
            mut found,
            mut mends,
            ..
        } = reader;
        if !mends.is_empty() && rounds < MENDING_ROUNDS && !found.past_limit {
            rounds += 1;
            mends.sort_by_key(|(range, _)| range.start);
            mends.dedup_by_key(|(range, _)| range.start);
            mends
                .into_iter()
                .rev()
                .for_each(|(range, text)| source.replace_range(range, text));
            continue;
        }
        let odd_start = !source[..tree.root_node().start_byte()]
            .trim_matches([' ', '\t', '\n'])
            .is_empty();
        let odd_end = source
            .trim_end_matches([' ', '\t', '\n', '\\'])
            .ends_with(char::is_whitespace);
        let odd = odd_start || odd_end || source.contains(|c| c <= '\u{3}');
        if tree.root_node().has_error() || !mends.is_empty() || odd {
            script.doubt(MISREAD);
        }
        script.redirects.append(&mut found.redirects);
        script.unclear = script.unclear.or(found.unclear);
        script.intricate |= found.intricate;
        script.bash_only |= found.bash_only;
        script.past_limit |= found.past_limit;
        found
            .parts
            .iter_mut()
            .for_each(|part| wrappers::open(part, script, depth));
        return found.parts;
    }
}

fn syntax_tree(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    let mut reports = 0;
    let mut progress = |_: &ParseState| {
        reports += 1;
        if reports > MAX_PROGRESS_REPORTS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(
        &mut read,
        None,
        Some(ParseOptions::new().progress_callback(&mut progress)),
    )
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn without_escapes(text: &str) -> String {
    text.replace("\\\\", "_")
        .replace("\\\n", "")
        .replace("\\`", "_")
        .replace("\\$", "_")
}

fn hides_substitution(text: &str) -> bool {
    let live = without_escapes(text);
    live.contains('`') || live.contains("$(") || live.contains("$[")
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

struct Reader<'a> {
    source: &'a str,
    found: Script,
    /// Replacements that mean the same to Bash and that the grammar reads correctly.
    mends: Vec<(Range<usize>, &'static str)>,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn slice(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    fn text(&self, node: Node) -> &'a str {
        self.slice(node.byte_range())
    }

    fn require(&mut self, certain: bool) {
        if !certain {
            self.found.doubt(MISREAD);
        }
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        self.depth += 1;
        self.found.past_limit |= self.depth > MAX_COMMAND_DEPTH;
        if !self.found.past_limit {
            read(self);
        }
        self.depth -= 1;
    }

    /// The node's children, once the text between them is known to be blank.
    fn spaced<'t>(&mut self, node: Node<'t>, on_one_line: bool) -> Vec<Node<'t>> {
        let children = children(node);
        for pair in children.windows(2) {
            let range = pair[0].end_byte()..pair[1].start_byte();
            let gap = self.slice(range.clone());
            let blank = gap.replace("\\\n", "");
            if blank.is_empty() && !gap.is_empty() {
                self.mends.push((range, ""));
            } else if gap == " - " {
                // The grammar drops a lone dash before a redirect.
                self.mends.push((range, " '-' "));
            } else if on_one_line
                && pair[0].kind() != "comment"
                && (blank.contains('\n') || pair[1].kind() == "comment")
            {
                self.mends.push((range.start..range.start, ";"));
            }
            self.require(blank.trim_matches([' ', '\t', '\n']).is_empty());
        }
        children
    }

    /// `trailing` are arguments that follow a redirect, which the grammar files under the redirect.
    fn statement(&mut self, node: Node, trailing: Vec<Word>) {
        self.deeper(|reader| reader.read_statement(node, trailing));
    }

    fn read_statement(&mut self, node: Node, mut trailing: Vec<Word>) {
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => {
                return self.command(node, trailing);
            }
            "list" | "pipeline" | "negated_command" => {
                let children = self.spaced(node, false);
                for (index, child) in children.iter().enumerate() {
                    let last = index + 1 == children.len();
                    self.statement(
                        *child,
                        if last {
                            std::mem::take(&mut trailing)
                        } else {
                            Vec::new()
                        },
                    );
                }
            }
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let mut words = Vec::new();
                for child in self
                    .spaced(node, true)
                    .into_iter()
                    .filter(|child| Some(*child) != body)
                {
                    self.redirect(child, &mut words);
                }
                words.append(&mut trailing);
                match body {
                    Some(body) => self.statement(body, words),
                    None => self.found.parts.push(Part {
                        words,
                        ..Part::default()
                    }),
                }
            }
            "variable_assignment" => {
                let assignments = vec![self.word(node)];
                self.found.parts.push(Part {
                    assignments,
                    words: std::mem::take(&mut trailing),
                    ..Part::default()
                });
            }
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => {
                self.redirect(node, &mut trailing)
            }
            "program"
            | "subshell"
            | "do_group"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "while_statement"
            | "case_statement"
            | "case_item"
            | "variable_assignments"
            | "unary_expression"
            | "binary_expression" => self.each_child(node),
            "compound_statement" | "test_command" => {
                // `((` and `[[` evaluate variables as code, and so does `-v`. In `[`, `>` is a redirect.
                let text = self.text(node);
                let is_test = node.kind() == "test_command";
                self.found.intricate |= text.starts_with("((") || text.starts_with("[[");
                self.found.intricate |=
                    is_test && (text.contains("-v") || text.contains(['<', '>']));
                self.require(
                    !is_test || text.starts_with("[[") || !text.contains(['|', '&', ';', '\n']),
                );
                self.each_child(node);
            }
            "for_statement" => {
                let name = node
                    .child_by_field_name("variable")
                    .map(|name| self.text(name))
                    .unwrap_or_default();
                let assignments = vec![Word::new(format!("{name}={UNKNOWN}"))];
                self.found.parts.push(Part {
                    assignments,
                    ..Part::default()
                });
                self.each_child(node);
            }
            "word"
            | "number"
            | "string"
            | "raw_string"
            | "ansi_c_string"
            | "concatenation"
            | "simple_expansion"
            | "expansion"
            | "command_substitution"
            | "process_substitution"
            | "brace_expression" => {
                self.word(node);
            }
            "comment" => {
                let before = self.slice(0..node.start_byte());
                let before = before.strip_suffix("\\\n").unwrap_or(before);
                self.require(
                    before.is_empty() || before.ends_with([' ', '\t', '\n', ';', '&', '|', '(']),
                );
            }
            "variable_name" | "test_operator" | "extglob_pattern" => {
                self.require(!hides_substitution(self.text(node)))
            }
            _ if !node.is_named() => {}
            _ => self.intricate(node),
        }
        self.require(trailing.is_empty());
    }

    fn each_child(&mut self, node: Node) {
        for child in self.spaced(node, false) {
            self.statement(child, Vec::new());
        }
    }

    /// Finds the commands inside syntax that is otherwise not understood.
    fn intricate(&mut self, node: Node) {
        self.found.intricate = true;
        if node.child_count() == 0 {
            let text = self.text(node);
            self.require(!hides_substitution(text) && !text.contains("<(") && !text.contains(">("));
        }
        let in_expansion = matches!(node.kind(), "expansion" | "concatenation");
        for child in children(node) {
            if in_expansion && matches!(child.kind(), "word" | "raw_string" | "concatenation") {
                self.deeper(|reader| reader.intricate(child));
            } else {
                self.statement(child, Vec::new());
            }
        }
    }

    fn command(&mut self, node: Node, mut trailing: Vec<Word>) {
        let mut part = Part::default();
        let mut word_end = None;
        for child in self.spaced(node, true) {
            match child.kind() {
                "file_redirect" | "heredoc_redirect" | "herestring_redirect" => {
                    self.redirect(child, &mut part.words)
                }
                "subshell" | "comment" => self.statement(child, Vec::new()),
                kind => {
                    let word = self.word(child);
                    if word_end.replace(child.end_byte()) == Some(child.start_byte()) {
                        // The grammar cuts `$a/$b.txt` in two after the second `$`.
                        let cut = part
                            .words
                            .last_mut()
                            .filter(|last| last.is_computed() && last.text.ends_with('$'));
                        self.require(
                            cut.is_some() && self.text(child).starts_with(char::is_alphabetic),
                        );
                        if let Some(cut) = cut {
                            cut.text.pop();
                            cut.text.push(UNKNOWN);
                            continue;
                        }
                    }
                    let assigns = kind == "variable_assignment" && part.words.is_empty();
                    if assigns {
                        &mut part.assignments
                    } else {
                        &mut part.words
                    }
                    .push(word);
                }
            }
        }
        part.words.append(&mut trailing);
        self.require(
            !part
                .words
                .first()
                .is_some_and(|name| listed(RESERVED_WORDS, &name.text)),
        );
        self.found.parts.push(part);
    }

    fn redirect(&mut self, node: Node, words: &mut Vec<Word>) {
        if node.kind().ends_with("_redirect") {
            // `{name}>file` assigns to the variable, and evaluates its subscript as code.
            let operator = node.start_byte() + self.text(node).find(['<', '>']).unwrap_or(0);
            let name = self
                .slice(0..operator)
                .trim_end_matches("\\\n")
                .strip_suffix('}')
                .unwrap_or_default();
            self.require(
                !name
                    .trim_end_matches("\\\n")
                    .ends_with(|c| is_in_name(c) || c == ']'),
            );
        }
        match node.kind() {
            "heredoc_redirect" => return self.deeper(|reader| reader.heredoc(node, words)),
            "file_redirect" | "herestring_redirect" => {}
            _ => return self.statement(node, Vec::new()),
        }
        let children = self.spaced(node, true);
        let operator = children
            .iter()
            .find(|child| !child.is_named())
            .map_or("", |child| child.kind());
        let operands = children
            .iter()
            .filter(|child| child.is_named() && child.kind() != "file_descriptor");
        self.found.bash_only |= operator.starts_with('&');
        for (index, operand) in operands.enumerate() {
            let target = self.word(*operand);
            // Bash expands the file name after `>&` a second time.
            let stays = || {
                target
                    .text
                    .chars()
                    .all(|c| is_in_name(c) || "./-".contains(c))
            };
            self.require(operator != ">&" || index > 0 || stays());
            let copies = operator.ends_with('&')
                && target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
            let is_file = operator != "<<<" && !copies && operand.kind() != "process_substitution";
            if index > 0 || operator.ends_with('-') {
                words.push(target);
            } else if is_file && !listed(HARMLESS_TARGETS, &target.text) {
                self.found.redirects.push(Redirect {
                    target,
                    writes: operator.contains('>'),
                });
            }
        }
    }

    fn heredoc(&mut self, node: Node, words: &mut Vec<Word>) {
        let (mut start, mut body_from, mut strips_tabs) = ("", 0, false);
        let mut cursor = node.walk();
        let arguments: Vec<_> = node
            .children_by_field_name("argument", &mut cursor)
            .map(|node| node.id())
            .collect();
        let mut arguments = arguments.into_iter().peekable();
        for child in children(node) {
            match child.kind() {
                "<<-" => strips_tabs = true,
                "file_descriptor" => {}
                "heredoc_start" => {
                    start = self.text(child);
                    // The grammar cannot read a pipe after a redirect that follows `<<`.
                    let (at, end) = (node.start_byte(), child.end_byte());
                    if self.slice(end..self.source.len()).starts_with(" 2>&1 |") {
                        self.mends
                            .extend([(at..at, " 2>&1 "), (end..end + " 2>&1".len(), "")]);
                    }
                    self.require(!start.contains([';', '&', '|', '<', '>', '(', ')', '$', '`']));
                }
                "heredoc_body" if start.contains(['\'', '"', '\\']) => continue,
                "heredoc_body" => {
                    self.heredoc_body(child);
                    continue;
                }
                "heredoc_end" => {
                    // The body must end at the line where Bash ends it.
                    let delimiter = start.replace(['\'', '"', '\\'], "");
                    let mut lines = self.slice(body_from..child.end_byte()).split('\n');
                    let rest_is_blank = lines.next().is_some_and(|rest| rest.trim().is_empty());
                    let ends = lines.any(|line| {
                        delimiter
                            == if strips_tabs {
                                line.trim_start_matches('\t')
                            } else {
                                line
                            }
                    });
                    let after = self.slice(child.end_byte()..self.source.len());
                    let whole_line = after.is_empty() || after.starts_with(['\n', ')']);
                    self.require(rest_is_blank && ends && lines.next().is_none() && whole_line);
                    continue;
                }
                _ if arguments.next_if_eq(&child.id()).is_some() => words.push(self.word(child)),
                _ => self.redirect(child, words),
            }
            self.require(body_from == 0 || !self.slice(body_from..child.end_byte()).contains('\n'));
            body_from = child.end_byte();
        }
    }

    fn heredoc_body(&mut self, node: Node) {
        let mut at = node.start_byte();
        for child in children(node)
            .into_iter()
            .filter(|child| child.kind() != "heredoc_content")
        {
            self.heredoc_text(at..child.start_byte());
            self.word(child);
            at = child.end_byte();
        }
        self.heredoc_text(at..node.end_byte());
    }

    /// Checks what the grammar takes for plain text. It misses expansions in indented lines.
    fn heredoc_text(&mut self, range: Range<usize>) {
        let text = self.slice(range);
        self.require(!hides_substitution(text));
        let is_variable = |rest: &str| rest.trim_start_matches(is_in_name).starts_with('}');
        self.found.intricate |= !without_escapes(text).split("${").skip(1).all(is_variable);
    }

    fn word(&mut self, node: Node) -> Word {
        let mut word = Word::default();
        let mut brace = None;
        self.deeper(|reader| reader.piece(node, &mut word, &mut brace));
        if let Some(at) =
            brace.filter(|at| word.text[*at..].contains(',') || word.text[*at..].contains(".."))
        {
            word.text.truncate(at);
            word.text.push(UNKNOWN);
        }
        word
    }

    /// Appends to `word`, noting in `brace` where its first unquoted `{` is.
    fn piece(&mut self, node: Node, word: &mut Word, brace: &mut Option<usize>) {
        let text = self.text(node);
        let between = |open: usize| {
            text.get(open..text.len().saturating_sub(1))
                .unwrap_or_default()
        };
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" => {
                // To Bash, `1a=b` is a program.
                self.require(
                    node.kind() != "variable_assignment"
                        || !text.starts_with(|c: char| c.is_ascii_digit()),
                );
                let mut at = node.start_byte();
                for child in self.spaced(node, false) {
                    self.require(child.start_byte() == at);
                    at = child.end_byte();
                    self.deeper(|reader| reader.piece(child, word, brace));
                }
            }
            "raw_string" => word.text.push_str(between(1)),
            "ansi_c_string" => {
                self.found.bash_only = true;
                let decoded = between(2).replace("\\n", "\n").replace("\\t", "\t");
                self.require(
                    !between(2)
                        .replace("\\\\", "")
                        .replace("\\'", "")
                        .contains('\''),
                );
                if decoded.contains('\\') {
                    word.text.push(UNKNOWN)
                } else {
                    word.text.push_str(&decoded)
                }
            }
            "string" => {
                let mut at = node.start_byte() + 1;
                for child in children(node)
                    .into_iter()
                    .filter(|c| c.is_named() && c.kind() != "string_content")
                {
                    // The grammar counts blanks before an expansion as part of it.
                    let start = child.end_byte() - self.text(child).trim_start().len();
                    self.require(word.push_quoted(self.slice(at..start)));
                    self.deeper(|reader| reader.piece(child, word, brace));
                    at = child.end_byte();
                }
                self.require(word.push_quoted(self.slice(at..node.end_byte().saturating_sub(1))));
            }
            "simple_expansion" | "expansion" => {
                let name = text
                    .trim_start()
                    .trim_start_matches(['$', '{'])
                    .trim_end_matches('}');
                if name.len() > 1 && !name.chars().all(is_in_name) {
                    self.require(node.kind() == "expansion");
                    self.intricate(node);
                }
                word.in_home |= name == "HOME" && word.text.is_empty();
                // An exit status is some number, so it cannot be an option or a path that matters.
                word.text.push(if name == "?" { '0' } else { UNKNOWN });
            }
            "command_substitution" | "process_substitution" => {
                let inside = text
                    .trim_start()
                    .strip_prefix('`')
                    .and_then(|rest| rest.strip_suffix('`'));
                self.require(!inside.is_some_and(|inside| inside.contains(['`', '\\'])));
                self.each_child(node);
                word.text.push(UNKNOWN);
            }
            "brace_expression" => word.text.push(UNKNOWN),
            kind if node.child_count() == 0
                && (!node.is_named() || listed("word number variable_name", kind)) =>
            {
                if text.starts_with('\n') {
                    let line = node.end_byte() - text.trim_start_matches('\n').len();
                    self.mends.push((line..line, " "));
                }
                let start = word.text.len();
                self.require(word.push_bare(text));
                *brace = brace.or(word.text[start..].find('{').map(|at| start + at));
                // `$"text"` is a translated string.
                self.require(
                    text != "$"
                        || !self
                            .slice(node.end_byte()..self.source.len())
                            .starts_with('"'),
                );
            }
            _ => {
                self.intricate(node);
                word.text.push(UNKNOWN);
            }
        }
    }
}
