//! What speaks for a piece of a file, and the weights, as `fit_passages.py` prints them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{File, Piece};
use crate::{
    rank::Ranking,
    symbols::{Symbol, SymbolKind, is_comment},
    words::{Term, identifiers, terms, whole, words},
};

macro_rules! signals {
    ($($(#[$doc:meta])* $name:ident: $weight:literal,)*) => {
        #[derive(Default)]
        pub(super) struct Signals {
            $($(#[$doc])* $name: f32,)*
        }

        impl Signals {
            fn score(&self) -> f32 {
                [$(self.$name * $weight,)*].iter().sum()
            }

            pub fn named(&self) -> Vec<(&'static str, f32)> {
                vec![$((stringify!($name), self.$name),)*]
            }
        }
    };
}

signals! {
    /// Always 1. It sets the pieces against the chance that the change is in none of them.
    bias: -0.71,
    file_share: 0.90,
    file_size: -0.59,
    code_lines: 0.73,
    /// The request's words in the piece, against the best piece of any file.
    words: -1.37,
    title_words: 0.80,
    words_in_code: 0.04,
    /// The same against the best piece of its own file.
    words_within_file: 1.87,
    /// The words of its function's best piece.
    function_words: 0.79,
    /// How much of its definition's name the request has, and what those words are worth.
    name_share: 0.62,
    name_words: 0.47,
    /// The request spells out its definition's name, or that of one around it.
    named: 0.58,
    named_in_title: 0.12,
    outer_named: -0.02,
    /// One of the best pieces uses its function.
    used_by_best: 0.21,
    function: 0.33,
    /// It is among the tests at the end of a source file.
    test: -2.23,
    traced: 1.25,
}

/// The pieces whose callees get credit.
const BEST_PIECES: usize = 2;

/// The request's terms in a piece: how often each occurs, and how often outside comments.
type Counts = FxHashMap<Term, (f32, f32)>;

/// Gives each piece its signals, and from them its chance of being changed.
pub(super) fn rate(files: &[File], pieces: &mut [Piece], ranking: &Ranking, request: &str) {
    let spelled: FxHashSet<&str> = names_in(request).collect();
    let mut counts = Vec::new();
    for piece in pieces.iter_mut() {
        let file = &files[piece.file];
        counts.push(count_terms(file, piece, ranking));
        rate_place(file, piece);
        rate_names(file, piece, ranking, &spelled);
    }
    rate_words(pieces, &counts, ranking);
    rate_neighbours(files, pieces);

    let mut total = 1.0;
    for piece in pieces.iter_mut() {
        piece.chance = piece.signals.score().exp();
        total += piece.chance;
    }
    for piece in pieces {
        piece.chance /= total;
    }
}

pub(super) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$');
    names.filter(|name| !name.is_empty())
}

fn count_terms(file: &File, piece: &mut Piece, ranking: &Ranking) -> Counts {
    let mut counts = Counts::default();
    let mut code_lines = 0.0_f32;
    for at in piece.range.clone() {
        let line = file.lines[at];
        let is_code = !file.in_docstring[at] && !is_comment(line) && !line.trim_ascii().is_empty();
        code_lines += f32::from(is_code);
        identifiers(line, |_, words| {
            for term in terms(words).filter(|term| ranking.importance.contains_key(term)) {
                let (all, in_code) = counts.entry(term).or_default();
                *all += 1.0;
                *in_code += f32::from(is_code);
            }
        });
    }
    piece.signals.code_lines = code_lines.ln_1p();
    counts
}

fn rate_place(file: &File, piece: &mut Piece) {
    let owner = file.owner(piece);
    let is_test = file
        .tests_start
        .is_some_and(|start| piece.range.start >= start);
    let signals = &mut piece.signals;
    signals.bias = 1.0;
    signals.file_share = file.source.share.max(0.001).ln();
    signals.file_size = (file.lines.len() as f32).ln_1p();
    signals.function = f32::from(owner.is_some_and(|owner| owner.kind == SymbolKind::Function));
    signals.test = f32::from(is_test);
    signals.traced = f32::from(piece.frame.is_some());
}

fn rate_names(file: &File, piece: &mut Piece, ranking: &Ranking, spelled: &FxHashSet<&str>) {
    let Some(owner) = file.owner(piece) else {
        return;
    };
    let is_spelled = |symbol: &Symbol| spelled.contains(symbol.name.as_str());
    let name = words(&owner.name);
    let signals = &mut piece.signals;
    let known = name
        .iter()
        .filter(|word| ranking.importance.contains_key(word));
    signals.name_share = known.count() as f32 / name.len().max(1) as f32;
    signals.name_words = terms(&name)
        .filter_map(|term| ranking.importance.get(&term))
        .sum();
    if is_spelled(owner) && ranking.code_terms.contains(&whole(&name)) {
        signals.named = 1.0;
        piece.is_named_in_title = ranking.title_terms.contains(&whole(&name));
        signals.named_in_title = f32::from(piece.is_named_in_title);
    }
    let mut around = file.definitions.around(owner.line);
    signals.outer_named = f32::from(around.any(|outer| outer != owner && is_spelled(outer)));
}

/// A term that most pieces hold says little about which of them is meant.
fn rate_words(pieces: &mut [Piece], counts: &[Counts], ranking: &Ranking) {
    let mut holders: FxHashMap<Term, f32> = FxHashMap::default();
    for term in counts.iter().flat_map(Counts::keys) {
        *holders.entry(*term).or_default() += 1.0;
    }
    let total = pieces.len() as f32;
    for (piece, counts) in pieces.iter_mut().zip(counts) {
        let damping = 0.6 + piece.bytes as f32 / 1500.0;
        for (term, (all, in_code)) in counts {
            let worth = ranking.importance[term].sqrt() * (total / holders[term]).ln_1p();
            let signals = &mut piece.signals;
            signals.words += worth * all / (all + damping);
            signals.words_in_code += worth * in_code / (in_code + damping);
            if ranking.title_terms.contains(term) {
                signals.title_words += worth * all / (all + damping);
            }
        }
    }
    for of_one_file in pieces.chunk_by_mut(|a, b| a.file == b.file) {
        for piece in of_one_file.iter_mut() {
            piece.signals.words_within_file = piece.signals.words;
        }
        normalise(of_one_file, |signals| &mut signals.words_within_file);
    }
    normalise(pieces, |signals| &mut signals.words);
    normalise(pieces, |signals| &mut signals.title_words);
    normalise(pieces, |signals| &mut signals.words_in_code);
    normalise(pieces, |signals| &mut signals.name_words);
}

/// Scales one signal so that the best piece has 1.
fn normalise(pieces: &mut [Piece], signal: fn(&mut Signals) -> &mut f32) {
    let values = pieces.iter_mut().map(|piece| *signal(&mut piece.signals));
    let most = values.fold(f32::MIN_POSITIVE, f32::max);
    for piece in pieces {
        *signal(&mut piece.signals) /= most;
    }
}

/// The words of a request often match a function's documentation or its caller, and not the lines that must change.
fn rate_neighbours(files: &[File], pieces: &mut [Piece]) {
    for of_one_function in pieces.chunk_by_mut(Piece::shares_function_with) {
        let most = of_one_function
            .iter()
            .map(|piece| piece.signals.words)
            .fold(0.0, f32::max);
        for piece in of_one_function {
            piece.signals.function_words = most;
        }
    }

    let mut best: Vec<_> = pieces
        .iter()
        .map(|piece| {
            (
                piece.signals.words + piece.signals.named + 0.2 * piece.signals.file_share,
                piece,
            )
        })
        .collect();
    best.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut used = FxHashSet::default();
    for (_, piece) in best.into_iter().take(BEST_PIECES) {
        let file = &files[piece.file];
        let own_name = file.owner(piece).map(|owner| owner.name.as_str());
        for line in &file.lines[piece.range.clone()] {
            used.extend(names_in(line).filter(|name| Some(*name) != own_name));
        }
    }
    for piece in pieces {
        let is_used = files[piece.file]
            .owner(piece)
            .is_some_and(|owner| used.contains(owner.name.as_str()));
        piece.signals.used_by_best = f32::from(is_used && piece.is_in_function);
    }
}
