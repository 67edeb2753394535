//! Ranks tools for a query.

use consort_protocol::ToolSpec;

/// How much a word counts in a tool's name, its description and its parameters' names.
const WEIGHTS: [f64; 3] = [4.0, 1.0, 0.5];
pub(super) const MAX_QUERY_WORDS: usize = 32;

/// The indexes of the tools that match, best first. A rare word counts for more.
pub(super) fn rank(tools: &[ToolSpec], query: &str) -> Vec<usize> {
    let documents: Vec<[Vec<String>; 3]> = tools.iter().map(fields).collect();
    let mut scores = vec![0.0; tools.len()];
    for term in words(query).iter().take(MAX_QUERY_WORDS) {
        let weights: Vec<f64> = documents.iter().map(|fields| weigh(term, fields)).collect();
        let holders = weights
            .iter()
            .filter(|weight| **weight > 0.0)
            .count()
            .max(1);
        let rarity = (1.0 + tools.len() as f64 / holders as f64).ln();
        for (score, weight) in scores.iter_mut().zip(weights) {
            *score += weight * rarity;
        }
    }
    let mut ranked: Vec<usize> = (0..tools.len()).collect();
    ranked.retain(|index| scores[*index] > 0.0);
    ranked.sort_by(|a, b| {
        let by_score = scores[*b].total_cmp(&scores[*a]);
        by_score.then(tools[*a].name.len().cmp(&tools[*b].name.len()))
    });
    ranked
}

/// Whether the query has every word of `name`.
pub(super) fn mentions(query: &str, name: &str) -> bool {
    let terms = words(query);
    words(name).iter().all(|word| terms.contains(word))
}

fn fields(tool: &ToolSpec) -> [Vec<String>; 3] {
    let parameters = tool.input_schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys());
    [
        words(&tool.name),
        words(&tool.description),
        parameters.flat_map(|name| words(name)).collect(),
    ]
}

fn weigh(term: &str, fields: &[Vec<String>; 3]) -> f64 {
    // A shared stem, as in `read` and `reading`, is a weaker match than the word itself.
    let akin = |word: &String| {
        word.len().min(term.len()) >= 3 && (word.starts_with(term) || term.starts_with(word))
    };
    let mut total = 0.0;
    for (words, weight) in fields.iter().zip(WEIGHTS) {
        if words.iter().any(|word| word == term) {
            total += weight;
        } else if words.iter().any(akin) {
            total += 0.7 * weight;
        }
    }
    total
}

/// Lower-case words without a plural `s`, and with `camelCase` taken apart.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in text.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        previous = letter;
    }
    let singular = |word: &str| {
        word.strip_suffix('s')
            .filter(|stem| stem.len() > 2)
            .unwrap_or(word)
            .to_owned()
    };
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(singular)
        .collect()
}
