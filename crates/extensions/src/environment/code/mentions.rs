//! The paths that a prompt names with `@`.

use consort_files::{Project, Window};
use std::path::PathBuf;

const MAX_MENTIONS: usize = 100;

/// A file or folder that exists.
pub(super) struct Mention {
    /// Its real path.
    pub path: PathBuf,
    pub window: Window,
}

/// Each of `@src/a.py`, `@"my notes.md"`, `@src/a.py:10-20` and `@src/a.py#L10-L20`, in order.
pub(super) fn mentions(project: &Project, text: &str) -> Vec<Mention> {
    let mut typed = consort_conventions::imports(text);
    typed.retain(|name| !name.starts_with('"'));
    for quoted in text.split("@\"").skip(1) {
        typed.extend(quoted.split_once('"').map(|(name, _)| name));
    }
    let mut mentions: Vec<Mention> = Vec::new();
    for name in typed.into_iter().take(MAX_MENTIONS) {
        let bare = name.trim_end_matches(['!', '?']).trim_end_matches("'s");
        let readings = [
            Some((name, Window::default())),
            Some((bare, Window::default())),
            with_lines(bare),
        ];
        for (name, window) in readings.into_iter().flatten() {
            if !name.is_empty()
                && let Ok(path) = project.resolve(name)
                && path.exists()
            {
                if !mentions
                    .iter()
                    .any(|known| known.path == path && known.window == window)
                {
                    mentions.push(Mention { path, window });
                }
                break;
            }
        }
    }
    mentions
}

/// A single line stands for the file, which is the context that it needs.
fn with_lines(name: &str) -> Option<(&str, Window)> {
    let (path, lines) = name.rsplit_once([':', '#'])?;
    let number = |text: &str| text.trim_start_matches('L').parse::<usize>().ok();
    let Some((first, last)) = lines.split_once('-') else {
        return number(lines).map(|_| (path, Window::default()));
    };
    let offset = number(first)?.max(1);
    let window = Window {
        offset,
        limit: number(last)?.checked_sub(offset)?.saturating_add(1),
        ..Window::default()
    };
    Some((path, window))
}
