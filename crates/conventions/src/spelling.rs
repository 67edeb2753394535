//! Names as people type them.

fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars()
        .filter(|c| !"-_ ".contains(*c))
        .map(|c| c.to_ascii_lowercase())
}

/// Whether two names differ only in case and in what sets their words apart.
pub(crate) fn same_word(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// Whether `typed` is `known` with one letter missing, added, wrong or swapped.
pub(crate) fn is_slip_for(typed: &str, known: &str) -> bool {
    letters(typed).count().abs_diff(letters(known).count()) <= 1
        && strsim::osa_distance(
            &letters(typed).collect::<String>(),
            &letters(known).collect::<String>(),
        ) == 1
}
