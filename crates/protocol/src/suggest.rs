/// Longer input is no typo of a name, and comparing it would be slow.
const LONGEST_NAME: usize = 200;
const LEAST_SIMILARITY: f64 = 0.6;

/// The known name that `given` is most likely a slip for.
pub fn closest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if given.is_empty() || given.len() > LONGEST_NAME {
        return None;
    }
    let given = given.to_lowercase();
    let similarity = |name: &str| {
        let name = name.to_lowercase();
        let spelling = strsim::normalized_damerau_levenshtein(&given, &name);
        let nested =
            given.len().min(name.len()) >= 4 && (name.contains(&given) || given.contains(&name));
        if nested {
            LEAST_SIMILARITY + spelling * (1.0 - LEAST_SIMILARITY)
        } else {
            spelling
        }
    };
    known
        .into_iter()
        .map(|name| (similarity(name), name))
        .filter(|(score, _)| *score >= LEAST_SIMILARITY)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}

/// `" Did you mean `x`?"`, to follow a sentence, or nothing when no name is close.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(given, known)
        .map(|name| format!(" Did you mean `{name}`?"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::closest;

    #[test]
    fn slips_find_their_name_and_strangers_find_none() {
        let known = ["file-picker", "file-lister", "code-reviewer", "editor"];
        let found = ["file-piker", "File_Lister", "reviewer", "banana", ""]
            .map(|given| closest(given, known));
        assert_eq!(
            found,
            [
                Some("file-picker"),
                Some("file-lister"),
                Some("code-reviewer"),
                None,
                None
            ]
        );
    }
}
