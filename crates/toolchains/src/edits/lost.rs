//! Which tests a change removed or switched off, by two reports.

use std::{borrow::Cow, collections::HashMap};

use crate::{Report, TestId, TestResult};

/// A test that no longer runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LostTest {
    /// Its name before the change.
    pub id: TestId,
    /// Whether it is still there, but skipped.
    pub is_skipped: bool,
}

/// Tests of `before` that are absent from `after`, or that ran before and are skipped now, not counting those that
/// only moved to another file, class or module.
pub fn lost_tests(before: &Report, after: &Report) -> Vec<LostTest> {
    let mut lost = Vec::new();
    let mut old_run = Vec::new();
    let mut old_skipped = Vec::new();
    for (id, result) in &before.tests {
        let was_skipped = *result == TestResult::Skipped;
        match after.tests.get(id) {
            None if id.name.contains(crate::report::SUBTEST) => {}
            None if was_skipped => old_skipped.push(id),
            None => old_run.push(id),
            Some(TestResult::Skipped) if !was_skipped => lost.push(LostTest {
                id: id.clone(),
                is_skipped: true,
            }),
            Some(_) => {}
        }
    }

    let mut new_run = Vec::new();
    let mut new_skipped = Vec::new();
    for (id, result) in &after.tests {
        if before.tests.contains_key(id) {
            continue;
        }
        if *result == TestResult::Skipped {
            new_skipped.push(id);
        } else {
            new_run.push(id);
        }
    }

    take_moved(&mut old_run, &mut new_run);
    take_moved(&mut old_skipped, &mut new_skipped);
    take_moved(&mut old_skipped, &mut new_run);
    let moved_and_skipped = take_moved(&mut old_run, &mut new_skipped);

    for id in moved_and_skipped {
        lost.push(LostTest {
            id: id.clone(),
            is_skipped: true,
        });
    }
    for id in old_run.into_iter().chain(old_skipped) {
        lost.push(LostTest {
            id: id.clone(),
            is_skipped: false,
        });
    }
    lost.sort_by(|a, b| a.id.cmp(&b.id));
    lost
}

/// What two tests must share to be taken for one.
type Likeness = fn(&TestId) -> (&str, Cow<'_, str>);

/// Pairs old tests with new namesakes, one to one, and takes the pairs out of both lists. Returns their old halves.
fn take_moved<'a>(old: &mut Vec<&'a TestId>, new: &mut Vec<&'a TestId>) -> Vec<&'a TestId> {
    // The closest likeness goes first, so that of two namesakes the right one is reported.
    let likenesses: [Likeness; 4] = [
        |id| ("", id.name.as_str().into()),
        |id| (&id.place, own_name(&id.name).into()),
        |id| ("", own_name(&id.name).into()),
        |id| (&id.place, without_positions(&id.name).into()),
    ];
    let mut moved = Vec::new();
    for likeness in likenesses {
        if old.is_empty() || new.is_empty() {
            break;
        }
        let mut free: HashMap<(&str, Cow<'_, str>), Vec<&TestId>> = HashMap::new();
        for id in new.drain(..) {
            free.entry(likeness(id)).or_default().push(id);
        }
        for id in std::mem::take(old) {
            match free.get_mut(&likeness(id)).and_then(Vec::pop) {
                Some(_) => moved.push(id),
                None => old.push(id),
            }
        }
        new.extend(free.into_values().flatten());
        new.sort();
    }
    moved
}

/// The name without the numbers that may be a row's position in a table of cases, which change when a row is inserted
/// above: pytest's `f[items3-one]`, and titles such as `case 3: one` or `#3 one`. A number that is a parameter stays.
/// Should a row have been replaced after all, the run of the old tests still has it.
fn without_positions(name: &str) -> String {
    let is_title = name
        .split('[')
        .next()
        .is_some_and(|head| head.contains(' '));
    let start = if is_title {
        0
    } else {
        name.find('[').unwrap_or(name.len())
    };
    let mut kept = name[..start].to_owned();
    for character in name[start..].chars() {
        let follows_word = kept.ends_with(|last: char| last.is_alphabetic() || last == '_');
        if !character.is_ascii_digit() || !(is_title || follows_word) {
            kept.push(character);
        }
    }
    kept
}

/// A test's name without the classes or groups around it, but with its parameters.
fn own_name(name: &str) -> &str {
    let has_titles = name.split(['[', '(']).next().is_some_and(|head| {
        // A title is a sentence, in which a dot or `::` separates nothing.
        head.trim_end().contains(' ')
    });
    if has_titles || (name.contains(" > ") && !name.ends_with([']', ')'])) {
        return name.rsplit(" > ").next().unwrap_or(name);
    }
    // Parameters and Go's subtests may hold any text.
    let head = &name[..name.find(['[', '(', '/']).unwrap_or(name.len())];
    match head.rfind([':', '.']) {
        Some(separator) => &name[separator + 1..],
        None => name,
    }
}
