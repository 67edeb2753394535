//! A three-way merge of lines that, unlike git's, accepts edits to neighbouring lines.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

pub(crate) const OPENING: &str = "<<<<<<< consort: your change";
pub(crate) const CLOSING: &str = ">>>>>>> consort: latest result";
/// Past this the diff is coarser, which can only add conflicts.
const DIFF_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Merged {
    pub text: Vec<u8>,
    /// Each marked region of the text.
    pub conflicts: Vec<Range<usize>>,
}

/// One side's replacement of some base lines.
#[derive(Clone)]
struct Hunk<'a> {
    is_worker: bool,
    old: Range<usize>,
    new: &'a [&'a [u8]],
}

pub(crate) fn merge(base: &[u8], worker: &[u8], latest: &[u8]) -> Merged {
    let [base, worker, latest] = [base, worker, latest].map(|text| {
        text.split_inclusive(|&byte| byte == b'\n')
            .collect::<Vec<_>>()
    });
    let hunks = [hunks(&base, &worker, true), hunks(&base, &latest, false)].concat();
    let merged = combine(&base, hunks.iter().flat_map(Hunk::line_by_line).collect());
    // Whole hunks make conflicts that are easier to read.
    if merged.conflicts.is_empty() {
        merged
    } else {
        combine(&base, hunks)
    }
}

fn hunks<'a>(base: &[&'a [u8]], side: &'a [&'a [u8]], is_worker: bool) -> Vec<Hunk<'a>> {
    let steps = similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        base,
        side,
        Some(Instant::now() + DIFF_TIME),
    );
    let (mut old_end, mut new_end) = (0, 0);
    let mut hunks = Vec::new();
    let common = steps
        .iter()
        .map(|step| step.as_tag_tuple())
        .filter(|(tag, ..)| *tag == DiffTag::Equal);
    for (old, new) in common
        .map(|(_, old, new)| (old, new))
        .chain([(base.len()..0, side.len()..0)])
    {
        if old.start > old_end || new.start > new_end {
            hunks.push(Hunk {
                is_worker,
                old: old_end..old.start,
                new: &side[new_end..new.start],
            });
        }
        (old_end, new_end) = (old.end, new.end);
    }
    hunks
}

impl Hunk<'_> {
    /// Several workers' edits to neighbouring lines look like one hunk.
    fn line_by_line(&self) -> Vec<Self> {
        if self.old.len() != self.new.len() {
            return vec![self.clone()];
        }
        self.old
            .clone()
            .zip(self.new.chunks(1))
            .map(|(line, new)| Self {
                old: line..line + 1,
                new,
                ..*self
            })
            .collect()
    }

    /// `later` does not start before this one.
    fn clashes_with(&self, later: &Self) -> bool {
        if self.is_worker == later.is_worker || later.old.start > self.old.end {
            return false;
        }
        // A hunk that grows may hold an insertion at its edge, and the order of two insertions is unknown.
        let inserts_beside =
            |one: &Self, other: &Self| one.old.is_empty() && other.new.len() > other.old.len();
        later.old.start < self.old.end
            || inserts_beside(self, later)
            || inserts_beside(later, self)
            || self.new.last().is_some_and(|line| !line.ends_with(b"\n"))
    }
}

fn combine(base: &[&[u8]], mut hunks: Vec<Hunk>) -> Merged {
    hunks.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));
    hunks.dedup_by(|one, other| one.old == other.old && one.new == other.new);
    let mut merged = Merged {
        text: Vec::new(),
        conflicts: Vec::new(),
    };
    let (mut done, mut rest) = (0, &hunks[..]);
    while let Some(first) = rest.first() {
        let (mut furthest, mut count) = (first, 1);
        while let Some(next) = rest.get(count).filter(|next| furthest.clashes_with(next)) {
            furthest = if next.old.end >= furthest.old.end {
                next
            } else {
                furthest
            };
            count += 1;
        }
        let (group, span) = (&rest[..count], first.old.start..furthest.old.end);
        merged.text.extend(base[done..span.start].concat());
        let [worker, latest] = [true, false].map(|side| version(base, span.clone(), group, side));
        if count == 1 || worker == latest {
            merged
                .text
                .extend(if first.is_worker { worker } else { latest });
        } else {
            merged.mark(&worker, &base[span.clone()].concat(), &latest);
        }
        (done, rest) = (span.end, &rest[count..]);
    }
    merged.text.extend(base[done..].concat());
    merged
}

/// What one side has made of the base lines in `span`.
fn version(base: &[&[u8]], mut span: Range<usize>, group: &[Hunk], is_worker: bool) -> Vec<u8> {
    let mut lines = Vec::new();
    for hunk in group.iter().filter(|hunk| hunk.is_worker == is_worker) {
        lines.extend([&base[span.start..hunk.old.start], hunk.new].concat());
        span.start = hunk.old.end;
    }
    lines.extend(&base[span]);
    lines.concat()
}

impl Merged {
    fn mark(&mut self, worker: &[u8], base: &[u8], latest: &[u8]) {
        let start = self.text.len();
        let newline = if worker.ends_with(b"\r\n") || latest.ends_with(b"\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        for (marker, text) in [
            (OPENING, worker),
            ("||||||| before", base),
            ("=======", latest),
            (CLOSING, &[]),
        ] {
            self.text
                .extend([marker.as_bytes(), newline.as_bytes(), text].concat());
            if !self.text.ends_with(b"\n") {
                self.text.extend(newline.bytes());
            }
        }
        self.conflicts.push(start..self.text.len());
    }
}
