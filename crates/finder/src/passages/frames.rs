//! The places that a request points to by file and line, as stack traces and compilers do.

const MAX_FRAMES: usize = 60;
/// What stands between a path and its line: `a.rs:12`, `"a.py", line 12`, `a.go#L12`, `a.ts(12,3)`, `a.php line 12`.
const BEFORE_LINE: [&str; 6] = ["\", line ", ":", "#L", "(", " line ", ", line "];

#[derive(Debug, PartialEq)]
pub(super) struct Frame {
    /// The path's folders and name. It may be of another machine.
    pub segments: Vec<String>,
    pub line: usize,
    /// Python names it, which helps if the trace is of another version.
    pub function: Option<String>,
}

/// The innermost first.
pub(super) fn frames(text: &str) -> Vec<Frame> {
    let is_in_path =
        |c: char| c.is_alphanumeric() || matches!(c, '/' | '\\' | '.' | '_' | '-' | '+');
    let mut frames = Vec::new();
    for line in text.lines() {
        let mut rest = line;
        while let Some(start) = rest.find(is_in_path) {
            let length = rest[start..]
                .find(|c| !is_in_path(c))
                .unwrap_or(rest.len() - start);
            let path = &rest[start..start + length];
            rest = &rest[start + length..];
            frames.extend(Frame::parse(path, rest));
        }
    }
    // Python alone prints the innermost frame last.
    if frames.iter().any(|frame| frame.function.is_some()) {
        frames.reverse();
    }
    frames.truncate(MAX_FRAMES);
    frames
}

impl Frame {
    /// `after` is the rest of the path's line.
    fn parse(path: &str, after: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        if !extension.starts_with(char::is_alphabetic) {
            return None;
        }
        let after = BEFORE_LINE
            .iter()
            .find_map(|mark| after.strip_prefix(mark))?;
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let line = after[..digits].parse().ok().filter(|line| *line > 0)?;
        let function = after[digits..].strip_prefix(", in ");
        let segments = path
            .split(['/', '\\'])
            .filter(|segment| !matches!(*segment, "" | "." | ".."));
        Some(Self {
            segments: segments.map(str::to_owned).collect(),
            line,
            function: function.map(|name| name.trim().to_owned()),
        })
    }

    /// The paths from a project's root that it may mean, longest first.
    pub fn endings(&self) -> impl Iterator<Item = String> {
        (0..self.segments.len()).map(|start| self.segments[start..].join("/"))
    }

    /// Whether it may mean this file, whose path has other folders at its start. A name alone is too little, unless the
    /// frame has no more, as in Java.
    pub fn may_mean(&self, path: &str) -> bool {
        let pairs = self.segments.iter().rev().zip(path.rsplit('/'));
        let shared = pairs.take_while(|(ours, theirs)| ours == theirs).count();
        shared >= self.segments.len().clamp(1, 2)
    }
}
