//! Colours. Layout marks cells with roles, and a [`Theme`] turns the roles into colours as the last step of a frame,
//! so that a change of theme invalidates no layout.

use ratatui::{
    buffer::Buffer,
    style::{Color, Modifier, Style},
};

const fn ink(role: u8) -> Style {
    Style::new().fg(Color::Indexed(role))
}

const fn ground(role: u8) -> Style {
    Style::new().bg(Color::Indexed(role))
}

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const DIM: Style = ink(0);
pub const FAINT: Style = ink(1);
pub const ACCENT: Style = ink(2);
pub const GOOD: Style = ink(3);
pub const BAD: Style = ink(4);
pub const WARN: Style = ink(5);
pub const CODE: Style = ink(6);
pub const KEYWORD: Style = ink(7);
pub const NUMBER: Style = ink(8);
pub const FUNCTION: Style = ink(9);
const PINK: Style = ink(10);
pub const BAND: Style = ground(11);
pub const ADDED: Style = ground(12).fg(Color::Indexed(18));
pub const ADDED_WORD: Style = ground(13);
pub const REMOVED: Style = ground(14).fg(Color::Indexed(19));
pub const REMOVED_WORD: Style = ground(15);
pub const SELECTED: Style = ground(16);
pub const FOUND: Style = ground(17);

/// The colour of a child agent, by its number.
pub fn agent_ink(number: usize) -> Style {
    [GOOD, CODE, KEYWORD, NUMBER, PINK][number % 5]
}

/// For each role: its place among the 256 colours on a dark and on a light ground, and its stand-ins when the ground is
/// unknown.
const ROLES: [(u8, u8, Color, Modifier); 20] = [
    (246, 242, Color::Reset, Modifier::DIM),
    (240, 249, Color::Reset, Modifier::DIM),
    (111, 26, Color::Blue, Modifier::empty()),
    (114, 28, Color::Green, Modifier::empty()),
    (210, 160, Color::Red, Modifier::empty()),
    (221, 130, Color::Yellow, Modifier::empty()),
    (116, 30, Color::Cyan, Modifier::empty()),
    (183, 91, Color::Magenta, Modifier::empty()),
    (216, 166, Color::Yellow, Modifier::empty()),
    (117, 25, Color::Blue, Modifier::empty()),
    (218, 162, Color::Magenta, Modifier::empty()),
    (235, 255, Color::Reset, Modifier::empty()),
    (235, 194, Color::Green, Modifier::empty()),
    (22, 157, Color::Green, Modifier::REVERSED),
    (235, 224, Color::Red, Modifier::empty()),
    (52, 217, Color::Red, Modifier::REVERSED),
    (237, 189, Color::Reset, Modifier::BOLD),
    (94, 222, Color::Yellow, Modifier::REVERSED),
    (114, 22, Color::Green, Modifier::empty()),
    (210, 88, Color::Red, Modifier::empty()),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theme {
    Dark,
    Light,
    /// The terminal's own 16 colours, which suit any ground.
    Ansi,
    Mono,
}

impl Theme {
    pub const NAMED: [(&str, Self); 4] = [
        ("dark", Self::Dark),
        ("light", Self::Light),
        ("ansi", Self::Ansi),
        ("mono", Self::Mono),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, theme)| *theme)
    }

    pub fn paint(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            (cell.fg, cell.bg, cell.modifier) = self.resolve(cell.fg, cell.bg, cell.modifier);
        }
    }

    /// The band behind prompts and code is dropped, since there it would end with the text.
    pub fn for_scrollback(self, style: Style) -> Style {
        let ground = style.bg.filter(|_| style.bg != BAND.bg).unwrap_or_default();
        let (fg, bg, add_modifier) =
            self.resolve(style.fg.unwrap_or_default(), ground, style.add_modifier);
        let [fg, bg] = [fg, bg].map(|colour| Some(colour).filter(|colour| *colour != Color::Reset));
        Style {
            fg,
            bg,
            add_modifier,
            ..PLAIN
        }
    }

    fn resolve(self, fg: Color, bg: Color, modifier: Modifier) -> (Color, Color, Modifier) {
        let role = |colour| {
            if let Color::Indexed(role) = colour {
                ROLES.get(usize::from(role))
            } else {
                None
            }
        };
        let (fg, bg) = (role(fg), role(bg));
        let pick = |role: &(u8, u8, _, _)| {
            Color::Indexed(if self == Self::Dark { role.0 } else { role.1 })
        };
        let marked = [fg, bg]
            .into_iter()
            .flatten()
            .fold(modifier, |all, role| all | role.3);
        match self {
            Self::Dark | Self::Light => (
                fg.map_or(Color::Reset, pick),
                bg.map_or(Color::Reset, pick),
                modifier,
            ),
            Self::Ansi => (
                fg.or(bg).map_or(Color::Reset, |role| role.2),
                Color::Reset,
                marked,
            ),
            Self::Mono => (Color::Reset, Color::Reset, marked),
        }
    }
}
