//! Replaces secrets with markers.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use serde_json::Value;

use crate::scan::{self, Triggers, VALUE};
use crate::{MarkerError, shapes};

/// How every marker starts.
pub const MARKER_START: &str = "[redacted ";
/// Shorter values are never looked for.
pub(crate) const SHORTEST_VALUE: usize = 4;
/// Shorter values count only as whole words, because they may be part of some identifier by chance.
const DISTINCTIVE_LENGTH: usize = 12;

/// Says whether the project's code holds a value too. It is asked only once the value has turned up in a text.
pub type PublicTest = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// What a [`Redactor`] is made from.
#[derive(Clone, Default)]
pub struct Settings {
    /// Values that are secret whatever their shape. Of two equal ones, the first counts.
    pub known: Vec<Known>,
    /// Texts that may be seen. What they hold stays, whatever its shape, unless it is among `known`.
    pub shown: Vec<String>,
    /// Texts of examples. What they hold stays, unless it is [certain](Evidence::Certain).
    pub examples: Vec<String>,
    /// Labels that earlier markers may have had, besides those of `known` and of the shapes.
    pub other_labels: HashSet<String>,
    /// Spares known values that look ordinary, and [weak](Evidence::Weak) findings.
    pub is_public: Option<PublicTest>,
}

/// A value that is known to be secret.
#[derive(Clone)]
pub struct Known {
    /// One line, or part of one.
    pub value: String,
    /// What its marker says, such as the name of its variable.
    pub label: String,
    /// Whether it could also be a word of the project's code.
    pub looks_ordinary: bool,
}

/// One secret in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding<'a> {
    /// Its bytes, which lie within one line.
    pub range: Range<usize>,
    /// What its marker says.
    pub label: &'a str,
    /// Why it counts.
    pub evidence: Evidence,
}

/// How sure a finding is, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// A known value, a service's form of token or a private key.
    Certain,
    /// A random-looking value under a secret's name, or a password in a real address.
    Likely,
    /// An ordinary-looking value where a password belongs.
    Weak,
}

impl<'a> Finding<'a> {
    pub(crate) fn new(range: Range<usize>, label: &'a str, evidence: Evidence) -> Self {
        Finding {
            range,
            label,
            evidence,
        }
    }

    pub(crate) fn marker(&self) -> String {
        format!("{MARKER_START}{}]", self.label)
    }
}

/// Replaces secrets with `[redacted LABEL]`. Cheap to clone. The default one hides nothing.
#[derive(Clone, Default)]
pub struct Redactor {
    inner: Arc<Inner>,
    spares_ordinary: bool,
}

#[derive(Default)]
struct Inner {
    /// Its known values are sorted.
    settings: Settings,
    knows_shapes: bool,
    /// `None` if there are no known values.
    own_triggers: Option<Box<Triggers>>,
}

impl Redactor {
    /// Compiles nothing.
    pub fn new(settings: Settings) -> Redactor {
        Redactor::with_shapes(settings, true)
    }

    /// One that knows these values and no shapes. It is for a place that lacks the policy, and whose text is redacted
    /// again afterwards.
    pub fn by_value(known: Vec<Known>) -> Redactor {
        let settings = Settings {
            known,
            ..Settings::default()
        };
        Redactor::with_shapes(settings, false)
    }

    fn with_shapes(mut settings: Settings, knows_shapes: bool) -> Redactor {
        let known = &mut settings.known;
        known.retain(|known| known.value.len() >= SHORTEST_VALUE);
        known.sort_by(|a, b| a.value.cmp(&b.value));
        known.dedup_by(|later, kept| {
            let is_same = later.value == kept.value;
            kept.looks_ordinary &= !is_same || later.looks_ordinary;
            is_same
        });
        let mut own_triggers = None;
        for known in &settings.known {
            let triggers = own_triggers.get_or_insert_with(scan::new_triggers);
            scan::add(triggers, known.value.as_bytes(), VALUE);
        }
        Redactor {
            inner: Arc::new(Inner {
                settings,
                knows_shapes,
                own_triggers,
            }),
            spares_ordinary: false,
        }
    }

    /// One that knows the shapes and no values.
    pub fn by_shape() -> Redactor {
        Redactor::new(Settings::default())
    }

    /// One for text that was written without sight of the secrets, where an ordinary-looking value is there by chance.
    #[must_use]
    pub fn sparing_ordinary(self) -> Redactor {
        Redactor {
            spares_ordinary: true,
            ..self
        }
    }

    /// The secrets in `text`, in order. None overlaps another.
    pub fn find(&self, text: &[u8]) -> Vec<Finding<'_>> {
        let triggers: &Triggers = match &self.inner.own_triggers {
            Some(own) => own,
            None if self.inner.knows_shapes => &scan::SHAPES,
            None => return Vec::new(),
        };
        let mut found = Vec::new();
        let mut shaped = Vec::new();
        let mut from = 0;
        while let Some((at, kinds)) = scan::next(triggers, text, from) {
            if kinds & VALUE != 0 {
                self.find_known(text, at, &mut found);
            }
            if self.inner.knows_shapes {
                shapes::find(text, at, kinds, &mut shaped);
            }
            from = at + 1;
        }
        shaped.retain(|finding| !self.spares(&text[finding.range.clone()], finding.evidence));
        // The sort is stable, so a known value's name wins over a shape's.
        found.append(&mut shaped);
        found.sort_by_key(|it| (it.range.start, Reverse(it.range.end), it.evidence));
        found.dedup_by(|later, kept| {
            let overlaps = later.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(later.range.end);
                kept.evidence = kept.evidence.min(later.evidence);
            }
            overlaps
        });
        found
    }

    fn spares(&self, value: &[u8], evidence: Evidence) -> bool {
        let settings = &self.inner.settings;
        let value = value.to_str_lossy();
        let is_in = |texts: &[String]| texts.iter().any(|text| text.contains(&*value));
        is_in(&settings.shown)
            || evidence != Evidence::Certain && is_in(&settings.examples)
            || evidence == Evidence::Weak && self.is_public(&value)
    }

    fn is_public(&self, value: &str) -> bool {
        let test = self.inner.settings.is_public.as_ref();
        self.spares_ordinary || test.is_some_and(|is_public| is_public(value))
    }

    fn find_known<'a>(&'a self, text: &[u8], at: usize, found: &mut Vec<Finding<'a>>) {
        let known = self.known();
        let start = &text[at..at + SHORTEST_VALUE];
        let first = known.partition_point(|known| known.value.as_bytes() < start);
        let candidates = known[first..].iter();
        for known in candidates.take_while(|known| known.value.as_bytes().starts_with(start)) {
            let range = at..at + known.value.len();
            if !text[at..].starts_with(known.value.as_bytes()) {
                continue;
            }
            if range.len() < DISTINCTIVE_LENGTH && !stands_alone(text, &range) {
                continue;
            }
            if known.looks_ordinary && self.is_public(&known.value) {
                continue;
            }
            found.push(Finding::new(range, &known.label, Evidence::Certain));
        }
    }

    /// `text` without secrets; borrowed if it had none.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.find(text.as_bytes());
        if found.is_empty() {
            return text.into();
        }
        replace(text, 0..text.len(), &found).into()
    }

    /// Redacts `text` where it is.
    pub fn redact_in_place(&self, text: &mut String) {
        if let Cow::Owned(redacted) = self.redact(text) {
            *text = redacted;
        }
    }

    /// Redacts every string in `value`, object keys included. A field's name counts as its value's name.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact_in_place(text),
            Value::Array(items) => {
                for item in items {
                    self.redact_json(item);
                }
            }
            Value::Object(fields) => {
                if fields
                    .keys()
                    .any(|key| !self.find(key.as_bytes()).is_empty())
                {
                    for (key, value) in std::mem::take(fields) {
                        fields.insert(self.redact(&key).into_owned(), value);
                    }
                }
                for (name, value) in fields {
                    match value {
                        Value::String(text) => self.redact_field(name, text),
                        other => self.redact_json(other),
                    }
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Redacts the text of a field that has this name.
    fn redact_field(&self, name: &str, text: &mut String) {
        if !crate::is_secret_sounding(name) {
            return self.redact_in_place(text);
        }
        let entry = format!("{name}: \"{text}\"");
        let inside = name.len() + 3..entry.len() - 1;
        *text = replace(&entry, inside, &self.find(entry.as_bytes()));
    }

    /// The markers in `text` that stand for secrets. Other text in brackets, such as `[redacted name]`, is none.
    pub fn markers_in<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.markers(text.as_bytes()).map(|range| &text[range])
    }

    /// Fails if `text`, which is about to be written somewhere, holds a marker.
    pub fn refuse_markers(&self, text: &str) -> Result<(), MarkerError> {
        match self.markers_in(text).next() {
            Some(marker) => Err(MarkerError::Foreign(marker.to_owned())),
            None => Ok(()),
        }
    }

    pub(crate) fn markers(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let settings = &self.inner.settings;
        text.find_iter(MARKER_START).filter_map(move |start| {
            let label_start = start + MARKER_START.len();
            let end = scan::run_end(text, label_start, 256, |byte| byte != b']');
            let label = text[label_start..end].to_str().ok()?;
            let is_ours = shapes::is_label(label)
                || settings.other_labels.contains(label)
                || settings.known.iter().any(|known| known.label == label);
            (is_ours && text.get(end) == Some(&b']')).then_some(start..end + 1)
        })
    }

    pub(crate) fn known(&self) -> &[Known] {
        &self.inner.settings.known
    }
}

fn stands_alone(text: &[u8], range: &Range<usize>) -> bool {
    let before = text[..range.start].chars().next_back();
    let after = text[range.end..].chars().next();
    let follows_escape = text[..range.start].ends_with(b"\\n");
    (follows_escape || !before.is_some_and(char::is_alphanumeric))
        && !after.is_some_and(char::is_alphanumeric)
}

/// The `part` of `text`, with a marker for each secret that reaches into it.
pub(crate) fn replace(text: &str, part: Range<usize>, found: &[Finding]) -> String {
    let mut redacted = String::with_capacity(part.len());
    let mut done = part.start;
    for finding in found {
        if finding.range.end > part.start && finding.range.start < part.end {
            redacted.push_str(&text[done..finding.range.start.max(done)]);
            redacted.push_str(&finding.marker());
            done = finding.range.end.min(part.end);
        }
    }
    redacted + &text[done..part.end]
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
