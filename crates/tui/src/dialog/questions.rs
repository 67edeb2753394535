//! An agent's questions, one at a time.

use consort::protocol::{Answer, Command, Question, Validation};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Action, Inside};
use crate::{
    composer::Editor,
    messages::Request,
    render::text::{Break, hang, paragraph, span},
    theme::{ACCENT, BAD, BOLD, DIM, PLAIN, SELECTED},
};

/// Where the user stands in one question.
#[derive(Default)]
struct Sheet {
    /// An option or, one past the last, the field for another answer.
    at: usize,
    ticked: Vec<usize>,
    other: Editor,
}

pub struct Questions {
    request_id: u64,
    questions: Vec<Question>,
    sheets: Vec<Sheet>,
    current: usize,
    problem: Option<String>,
}

impl Questions {
    /// There must be at least one.
    pub fn new(request_id: u64, questions: Vec<Question>) -> Self {
        let sheets = questions.iter().map(|_| Sheet::default()).collect();
        Self {
            request_id,
            questions,
            sheets,
            current: 0,
            problem: None,
        }
    }

    pub fn paste(&mut self, text: &str) {
        let sheet = &mut self.sheets[self.current];
        sheet.at = self.questions[self.current].options.len();
        sheet.other.insert(text);
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Action> {
        let (question, sheet) = (
            &self.questions[self.current],
            &mut self.sheets[self.current],
        );
        let field = question.options.len();
        let numbered = |c: char| {
            (c.to_digit(10)? as usize)
                .checked_sub(1)
                .filter(|option| *option < field)
        };
        self.problem = None;
        match key.code {
            KeyCode::Up => sheet.at = (sheet.at + field) % (field + 1),
            KeyCode::Down | KeyCode::Tab => sheet.at = (sheet.at + 1) % (field + 1),
            KeyCode::BackTab => self.current = self.current.saturating_sub(1),
            KeyCode::Enter => return self.confirm(),
            KeyCode::Char('j') if key.modifiers == KeyModifiers::CONTROL => self.paste("\n"),
            KeyCode::Char(c) if sheet.at < field && (c == ' ' || numbered(c).is_some()) => {
                sheet.at = numbered(c).unwrap_or(sheet.at);
                match sheet.ticked.iter().position(|option| *option == sheet.at) {
                    _ if !question.multi_select => return self.confirm(),
                    Some(place) => _ = sheet.ticked.remove(place),
                    None => sheet.ticked.push(sheet.at),
                }
            }
            _ if sheet.other.key(key) => sheet.at = field,
            _ => {}
        }
        None
    }

    fn answer(&self, index: usize) -> Answer {
        let (question, sheet) = (&self.questions[index], &self.sheets[index]);
        let pointed = question
            .options
            .get(sheet.at)
            .map(|option| option.label.clone());
        let typed = Some(sheet.other.text().trim().to_owned()).filter(|text| !text.is_empty());
        let mut answer = Answer {
            question_index: index,
            ..Answer::default()
        };
        if !question.multi_select {
            (answer.other_text, answer.selected_option) =
                (typed.filter(|_| pointed.is_none()), pointed);
        } else if sheet.ticked.is_empty() && typed.is_none() {
            answer.selected_options.extend(pointed);
        } else {
            let ticked = question
                .options
                .iter()
                .enumerate()
                .filter(|(place, _)| sheet.ticked.contains(place));
            (answer.selected_options, answer.other_text) = (
                ticked.map(|(_, option)| option.label.clone()).collect(),
                typed,
            );
        }
        answer
    }

    fn confirm(&mut self) -> Option<Action> {
        let (answer, rules) = (
            self.answer(self.current),
            self.questions[self.current].validation.as_ref(),
        );
        self.problem = match &answer.other_text {
            Some(text) => rules.and_then(|rules| objection(rules, text)),
            None if answer.selected_option.is_some() || !answer.selected_options.is_empty() => None,
            None => Some("Give an answer, or press esc to skip.".to_owned()),
        };
        if self.problem.is_none() && self.current + 1 == self.questions.len() {
            let answers = (0..self.questions.len())
                .map(|index| self.answer(index))
                .collect();
            return Some(Action::Request(Request::Send(Command::Answer {
                request_id: self.request_id,
                answers,
            })));
        }
        self.current += usize::from(self.problem.is_none());
        None
    }

    pub fn inside(&mut self, width: usize, height: usize) -> Inside {
        let (question, sheet) = (
            &self.questions[self.current],
            &mut self.sheets[self.current],
        );
        let mut inside = Inside::default();
        let progress = (self.questions.len() > 1)
            .then(|| format!("{} of {}", self.current + 1, self.questions.len()));
        let caption = progress
            .into_iter()
            .chain(question.header.clone())
            .collect::<Vec<_>>()
            .join(" · ");
        inside
            .lines
            .extend((!caption.is_empty()).then(|| span(caption, DIM).into()));
        inside
            .lines
            .extend(paragraph(&question.question, BOLD, width));
        inside.lines.push(Default::default());
        let mut selected_end = None;
        for (place, option) in question.options.iter().enumerate() {
            let is_selected = place == sheet.at;
            let mut lead = vec![
                span(if is_selected { "❯ " } else { "  " }, ACCENT),
                span(format!("{} ", place + 1), DIM),
            ];
            lead.extend(question.multi_select.then(|| {
                span(
                    if sheet.ticked.contains(&place) {
                        "[x] "
                    } else {
                        "[ ] "
                    },
                    ACCENT,
                )
            }));
            let detail = option
                .description
                .as_ref()
                .map(|text| span(format!("  {text}"), DIM));
            let body: Vec<_> = [span(&option.label, PLAIN)]
                .into_iter()
                .chain(detail)
                .collect();
            let ground = if is_selected { SELECTED } else { PLAIN };
            inside.lines.extend(
                hang(lead, &body, width, Break::Words)
                    .into_iter()
                    .map(|line| line.style(ground)),
            );
            selected_end = selected_end.or(is_selected.then_some(inside.lines.len()));
        }
        let lead = span(
            if selected_end.is_none() {
                "❯ ✎ "
            } else {
                "  ✎ "
            },
            ACCENT,
        );
        inside.push_editor(lead, &mut sheet.other, "Type your own answer", (width, 4));
        inside.lines.extend(
            self.problem
                .iter()
                .flat_map(|problem| paragraph(problem, BAD, width)),
        );

        let hidden = selected_end
            .unwrap_or(inside.lines.len())
            .saturating_sub(height);
        inside.lines = inside.lines.into_iter().skip(hidden).take(height).collect();
        let cursor = inside.cursor.filter(|_| selected_end.is_none());
        inside.cursor = cursor.map(|(column, row)| (column, row.saturating_sub(hidden)));
        inside.hint = format!(
            "{}enter answer · esc skip",
            if question.multi_select {
                "space tick · "
            } else {
                ""
            }
        );
        inside
    }
}

fn objection(rules: &Validation, text: &str) -> Option<String> {
    let length = text.chars().count();
    // A pattern that cannot be read must not keep the user from answering.
    let pattern = rules
        .pattern
        .as_deref()
        .and_then(|pattern| regex::Regex::new(pattern).ok());
    match (rules.min_length, rules.max_length, pattern) {
        (Some(least), ..) if length < least => Some(format!("Write at least {least} characters.")),
        (_, Some(most), _) if length > most => Some(format!("Write at most {most} characters.")),
        (.., Some(pattern)) if !pattern.is_match(text) => Some(
            rules
                .pattern_error
                .clone()
                .unwrap_or_else(|| format!("The answer must match {pattern}.")),
        ),
        _ => None,
    }
}
