//! A live row for each agent.

use std::time::Instant;

use ratatui::text::{Line, Span};

use super::{Agent, ROOT, State, Tree};
use crate::{
    render::{
        Lines, Spans,
        text::{dotted, fit, headline, one_line, rule, span, spread, width_of},
        units,
    },
    theme::{ACCENT, DIM, FAINT, PLAIN, SELECTED, WARN},
    transcript::Content,
};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const GIST_BYTES: usize = 200;

impl Tree {
    /// This turn's agents in at most `most` rows. When they do not fit, those that matter most stay.
    pub fn overview(
        &self,
        most: usize,
        hint: &str,
        ruled: bool,
        width: usize,
        now: Instant,
    ) -> Lines {
        let all: Vec<usize> = self
            .order()
            .into_iter()
            .filter(|place| self.agents[*place].turn == self.turn)
            .collect();
        let mut shown: Vec<(usize, usize)> = all.iter().copied().enumerate().collect();
        if shown.len() > most {
            shown.sort_by_key(|(_, place)| match self.agents[*place].state {
                _ if *place == ROOT => 0,
                State::Asking => 1,
                State::Running => 2,
                State::Failed => 3,
                State::Done | State::Stopped | State::Paused => 4,
            });
            shown.truncate(most.saturating_sub(1).max(1));
            shown.sort_unstable();
        }
        let shown: Vec<usize> = shown.into_iter().map(|(_, place)| place).collect();
        let mut lines = Lines::from_iter(
            (ruled || all.len() > 1).then(|| rule(self.census(&all), hint, width)),
        );
        lines.extend(self.rows(&shown, &all, None, width, now));
        let left_out = all.len() - shown.len();
        lines.extend((left_out > 0).then(|| span(format!("  … {left_out} more"), DIM).into()));
        lines
    }

    /// Every agent of the conversation, in a window of `most` rows around the selected one.
    pub fn browser(
        &self,
        selected: usize,
        most: usize,
        hint: &str,
        width: usize,
        now: Instant,
    ) -> Lines {
        let all = self.order();
        let at = all.iter().position(|place| *place == selected).unwrap_or(0);
        let first = at
            .saturating_sub(most / 2)
            .min(all.len().saturating_sub(most));
        let shown = &all[first..all.len().min(first + most)];
        let mut title = self.census(&all);
        if shown.len() < all.len() {
            title.insert(0, span(format!("{}/{}  ", at + 1, all.len()), DIM));
        }
        [
            vec![rule(title, hint, width)],
            self.rows(shown, &all, Some(selected), width, now),
        ]
        .concat()
    }

    fn census(&self, places: &[usize]) -> Spans {
        let states = [
            State::Asking,
            State::Running,
            State::Done,
            State::Failed,
            State::Stopped,
            State::Paused,
        ];
        dotted(states.into_iter().filter_map(|state| {
            let count = places
                .iter()
                .filter(|place| self.agents[**place].state == state)
                .count();
            (count > 0).then(|| span(format!("{count} {}", state.name()), state.style()))
        }))
    }

    fn rows(
        &self,
        shown: &[usize],
        all: &[usize],
        selected: Option<usize>,
        width: usize,
        now: Instant,
    ) -> Lines {
        let label = |place: &usize| {
            let agent = &self.agents[*place];
            vec![
                span(self.branches(*place, all), FAINT),
                mark(agent, now),
                Span::raw(" "),
                agent.name(),
            ]
        };
        let labels: Vec<Spans> = shown.iter().map(label).collect();
        let label_width = labels
            .iter()
            .map(|label| width_of(label))
            .max()
            .unwrap_or(0)
            .min(width / 2);
        let row = |(place, label): (&usize, Spans)| {
            let (agent, is_selected) = (&self.agents[*place], selected == Some(*place));
            let pointer = selected.map(|_| span(if is_selected { "❯ " } else { "  " }, ACCENT));
            let left = pointer
                .into_iter()
                .chain(fit(label, label_width))
                .chain([Span::raw("  ")]);
            let line = spread(
                left.chain(self.activity(agent)).collect(),
                figures(agent, width, now),
                width,
            );
            if is_selected {
                line.style(SELECTED)
            } else {
                line
            }
        };
        shown.iter().zip(labels).map(row).collect::<Vec<Line>>()
    }

    /// The lines that join an agent to its ancestors, among the agents in `all`.
    fn branches(&self, place: usize, all: &[usize]) -> String {
        let (mut text, mut at) = (String::new(), place);
        while let Some(parent) = self.agents[at].parent {
            let is_last = all
                .iter()
                .rfind(|other| self.agents[**other].parent == Some(parent))
                == Some(&at);
            let piece = match (at == place, is_last) {
                (true, true) => "└ ",
                (true, false) => "├ ",
                (false, true) => "  ",
                (false, false) => "│ ",
            };
            text.insert_str(0, piece);
            at = parent;
        }
        text
    }

    fn activity(&self, agent: &Agent) -> Spans {
        match agent.state {
            State::Running => {}
            State::Done => return vec![span(headline(&agent.task), DIM)],
            state => return vec![span(state.name(), state.style())],
        }
        let call = agent
            .transcript
            .pending_calls()
            .find(|tool| tool.is_shown());
        let children = agent
            .children
            .iter()
            .filter(|child| self.agents[**child].state.is_live())
            .count();
        match (&agent.remark, call, agent.transcript.streaming()) {
            (Some(remark), ..) => vec![span(one_line(remark), WARN)],
            (_, Some(tool), _) => vec![
                span(tool.verb(), PLAIN),
                span(format!(" {}", one_line(&tool.summary)), DIM),
            ],
            (.., Some(Content::Reply(text))) if !agent.id.is_root() => {
                let end = text[text.ceil_char_boundary(text.len().saturating_sub(GIST_BYTES))..]
                    .trim_end();
                vec![span(
                    one_line(end.lines().next_back().unwrap_or_default()),
                    DIM,
                )]
            }
            (.., Some(Content::Reply(_))) => vec![span("Writing", DIM)],
            (.., None) if children > 0 => vec![span(
                format!("Waiting for {}", units::count(children, "agent")),
                DIM,
            )],
            _ => vec![span("Thinking", DIM)],
        }
    }
}

fn mark(agent: &Agent, now: Instant) -> Span<'static> {
    let glyph = match agent.state {
        State::Running => {
            let step = now.saturating_duration_since(agent.began).as_millis() / 100;
            return span(SPINNER[step as usize % SPINNER.len()], agent.ink);
        }
        State::Asking => "?",
        State::Done => "✓",
        State::Failed => "✗",
        State::Stopped => "■",
        State::Paused => "‖",
    };
    span(glyph, agent.state.style())
}

fn figures(agent: &Agent, width: usize, now: Instant) -> Spans {
    if agent.turn == 0 {
        return Vec::new();
    }
    let time = units::time(if agent.state.is_live() {
        now.saturating_duration_since(agent.began)
    } else {
        agent.took
    });
    let (tokens, cost) = match agent.usage.requests {
        0 => Default::default(),
        // The status line says so once.
        _ if agent.usage.cost().is_none() && agent.usage.known_cost == 0.0 => {
            (units::all_tokens(&agent.usage), String::new())
        }
        _ => (units::all_tokens(&agent.usage), units::cost(&agent.usage)),
    };
    vec![span(
        if width < 60 {
            time
        } else {
            format!("{time} {tokens:>6} {cost:>7}")
        },
        DIM,
    )]
}
