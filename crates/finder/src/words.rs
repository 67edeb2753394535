//! From text to terms. A term is the hash of a word's stem, or of several in a row, so an index holds no text.

use xxhash_rust::xxh3::xxh3_64;

pub(crate) type Term = u32;

/// Longer runs are hashes or encoded data.
const MAX_IDENTIFIER_BYTES: usize = 80;
/// From here on come the scripts that put no spaces between words; each character counts as one.
const FIRST_IDEOGRAPH: char = '\u{2E80}';

pub(crate) fn hash(bytes: &[u8]) -> Term {
    xxh3_64(bytes) as Term
}

/// The term for `second` following `first`.
pub(crate) fn join(first: Term, second: Term) -> Term {
    ((u64::from(first) << 32 | u64::from(second))
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
        .rotate_left(32) as Term)
        ^ first
}

/// The term for a whole identifier.
pub(crate) fn whole(words: &[Term]) -> Term {
    words.iter().copied().reduce(join).unwrap_or_default()
}

/// An identifier's words, its pairs of neighbouring words, and itself.
pub(crate) fn terms(words: &[Term]) -> impl Iterator<Item = Term> {
    let pairs = words.windows(2).map(|pair| join(pair[0], pair[1]));
    words
        .iter()
        .copied()
        .chain(pairs)
        .chain((words.len() > 2).then(|| whole(words)))
}

/// All the words of a short text.
pub(crate) fn words(text: &str) -> Vec<Term> {
    let mut all = Vec::new();
    identifiers(text, |_, words| all.extend(words));
    all
}

/// Visits each identifier's place and words. `parseHTTPDates`, `parse_http_date` and `parse-http-date` are alike.
pub(crate) fn identifiers(text: &str, mut visit: impl FnMut(std::ops::Range<usize>, &[Term])) {
    let bytes = text.as_bytes();
    let (mut words, mut word) = (Vec::new(), Vec::new());
    let mut at = 0;
    while at < bytes.len() {
        let start = at;
        let mut finish = |word: &mut Vec<u8>| {
            if !word.is_empty() {
                stem(word);
                words.push(hash(word));
                word.clear();
            }
        };
        let mut skip = 0;
        while let Some(&byte) = bytes.get(at) {
            let next_is =
                |test: fn(&u8) -> bool, step: usize| bytes.get(at + step).is_some_and(test);
            match byte {
                b'a'..=b'z' | b'0'..=b'9' => word.push(byte),
                b'A'..=b'Z' => {
                    // `IDs` is one word, `HTTPDate` two.
                    let is_plural =
                        bytes.get(at + 1) == Some(&b's') && !next_is(u8::is_ascii_lowercase, 2);
                    if at > start
                        && (!bytes[at - 1].is_ascii_uppercase()
                            || next_is(u8::is_ascii_lowercase, 1) && !is_plural)
                    {
                        finish(&mut word);
                    }
                    word.push(byte.to_ascii_lowercase());
                }
                b'_' => finish(&mut word),
                b'-' if at > start && next_is(u8::is_ascii_alphabetic, 1) => finish(&mut word),
                0..0x80 => {
                    skip = 1;
                    break;
                }
                _ => {
                    let letter = text[at..].chars().next().unwrap_or_default();
                    if !letter.is_alphabetic()
                        || letter >= FIRST_IDEOGRAPH && at - start > MAX_IDENTIFIER_BYTES - 4
                    {
                        skip = if letter.is_alphabetic() {
                            0
                        } else {
                            letter.len_utf8()
                        };
                        break;
                    }
                    if letter >= FIRST_IDEOGRAPH {
                        finish(&mut word);
                    }
                    letter
                        .to_lowercase()
                        .for_each(|lower| word.extend(lower.encode_utf8(&mut [0; 4]).bytes()));
                    if letter >= FIRST_IDEOGRAPH {
                        finish(&mut word);
                    }
                    at += letter.len_utf8() - 1;
                }
            }
            at += 1;
        }
        finish(&mut word);
        let length = at - start;
        // Of numbers, only the likes of status codes are worth finding.
        let is_noise = || bytes[start].is_ascii_digit() && !(3..=5).contains(&length);
        if !words.is_empty() && (2..=MAX_IDENTIFIER_BYTES).contains(&length) && !is_noise() {
            visit(start..at, &words);
        }
        words.clear();
        at += skip;
    }
}

/// Light English stemming: `validates`, `validation` and `validator` all become `valid`.
fn stem(word: &mut Vec<u8>) {
    fn strip(word: &mut Vec<u8>, ending: &[u8], keep: usize) -> bool {
        let fits = word.len() >= ending.len() + keep && word.ends_with(ending);
        if fits {
            word.truncate(word.len() - ending.len());
        }
        fits
    }
    if !matches!(word[..], [.., b's' | b'u', b's']) {
        strip(word, b"s", 2);
    }
    if word.len() < 4 {
        return;
    }
    _ = strip(word, b"ing", 4)
        || strip(word, b"ed", 3)
        || strip(word, b"ion", 5)
        || strip(word, b"er", 4)
        || strip(word, b"or", 5)
        || strip(word, b"ly", 5)
        || strip(word, b"e", 3);
    strip(word, b"at", 5);
    match &mut word[..] {
        [.., last @ b'y'] => *last = b'i',
        [_, _, .., a, b] if a == b && a.is_ascii_lowercase() => _ = word.pop(),
        _ => {}
    }
}
