//! The last line of the screen.

use consort::Mode;
use ratatui::{style::Style, text::Line};

use super::App;
use crate::{
    render::{
        text::{clip, dotted, span, spread, width_of},
        units,
    },
    theme::{ACCENT, BAD, BOLD, CODE, DIM, GOOD, KEYWORD, NUMBER, WARN},
};

impl App {
    pub(super) fn mode_style(&self) -> Style {
        match self.mode_name() {
            "default" => ACCENT,
            "plan" => GOOD,
            "fast" => CODE,
            "max" => NUMBER,
            _ => KEYWORD,
        }
    }

    pub(super) fn status_line(&self, width: usize) -> Line<'static> {
        if let Some(flash) = &self.flash {
            return clip(vec![span(format!(" {flash}"), WARN)], width).into();
        }
        let mut facts = vec![span(
            format!(" {}", self.mode_name()),
            self.mode_style().patch(BOLD),
        )];
        let permissions = self.profile.permissions;
        if self.profile.is_known {
            facts.push(span(
                permissions.name(),
                if permissions == Mode::Full { BAD } else { DIM },
            ));
        }
        let tokens = self.tree.context_tokens;
        let context = match self
            .survey
            .window
            .and_then(|window| (tokens * 100).checked_div(window))
        {
            Some(percent) => span(
                format!("{percent}% context"),
                if percent >= 80 { WARN } else { DIM },
            ),
            None => span(format!("{} context", units::tokens(tokens)), DIM),
        };
        let spend = self.tree.spend();
        let figures = [
            (tokens > 0).then_some(context),
            (spend.requests > 0).then(|| span(units::cost(&spend), DIM)),
        ];
        let figures: Vec<_> = figures.into_iter().flatten().collect();

        let mut git = clip(
            self.survey
                .branch
                .iter()
                .map(|branch| span(format!("on {branch}"), DIM))
                .collect(),
            width / 4,
        );
        git.extend(
            (self.survey.changed_files > 0)
                .then(|| span(format!(" ±{}", self.survey.changed_files), WARN)),
        );
        git.push(span(" ", DIM));

        let model = match self.tree.model.as_ref().or(self.profile.model.as_ref()) {
            _ if self.profile.is_replay => Some(span("replaying a recording", WARN)),
            Some(name) => Some(span(name.rsplit('/').next().unwrap_or(name), DIM)),
            None => self
                .profile
                .is_known
                .then(|| span("no model: /login", WARN)),
        };
        // The model's name gives way first.
        let room = width.saturating_sub(
            width_of(&dotted([facts.clone(), figures.clone()].concat())) + width_of(&git) + 4,
        );
        facts.extend(
            model
                .filter(|_| room > 4)
                .into_iter()
                .flat_map(|model| clip(vec![model], room)),
        );
        spread(dotted([facts, figures].concat()), git, width)
    }
}
