//! Gives each agent a lane, and each span a track in it on which it overlaps no other.

use std::collections::HashMap;

use consort_protocol::{Usage, timeline::Timeline};
use serde::Serialize;

pub(crate) struct Layout {
    /// Each agent before its children, and those in the order in which they started.
    pub lanes: Vec<Lane>,
    pub lane_of_run: Vec<usize>,
    /// A wait shares the track of the call that it is part of.
    pub track_of_span: Vec<usize>,
}

#[derive(Serialize)]
pub(crate) struct Lane {
    pub agent: String,
    pub depth: usize,
    pub runs: Vec<usize>,
    pub tracks: usize,
    pub usage: Usage,
}

impl Layout {
    pub fn new(timeline: &Timeline) -> Self {
        let mut lanes = as_tree(timeline);
        let mut lane_of_run = vec![0; timeline.runs.len()];
        for (index, lane) in lanes.iter().enumerate() {
            lane.runs.iter().for_each(|run| lane_of_run[*run] = index);
        }
        // The agent's own steps come first, so that they keep to the top track.
        let mut spans: Vec<_> = timeline.spans.iter().enumerate().collect();
        spans.sort_by_key(|(_, span)| {
            (
                span.within.is_some(),
                span.background,
                span.time.start,
                span.time.end,
            )
        });
        let (mut free_from, mut track_of_span) =
            (vec![Vec::new(); lanes.len()], vec![0; spans.len()]);
        for (index, span) in spans {
            let lane = lane_of_run[span.run];
            let tracks: &mut Vec<(bool, u64)> = &mut free_from[lane];
            let is_free = |(background, from): &(bool, u64)| {
                *background == span.background && *from <= span.time.start
            };
            track_of_span[index] = span
                .within
                .map(|within| track_of_span[within])
                .unwrap_or_else(|| {
                    let track = tracks.iter().position(is_free).unwrap_or(tracks.len());
                    tracks.resize(tracks.len().max(track + 1), (false, 0));
                    tracks[track] = (span.background, span.time.end);
                    track
                });
            lanes[lane].tracks = tracks.len().max(1);
            lanes[lane].usage += span.usage;
        }
        Self {
            lanes,
            lane_of_run,
            track_of_span,
        }
    }
}

fn as_tree(timeline: &Timeline) -> Vec<Lane> {
    let (mut runs, mut children, mut tops) = (
        HashMap::<&str, Vec<usize>>::new(),
        HashMap::<_, Vec<_>>::new(),
        Vec::new(),
    );
    for (index, run) in timeline.runs.iter().enumerate() {
        let agent = run.agent.as_str();
        if !runs.contains_key(agent) {
            let parent = run
                .parent
                .as_deref()
                .filter(|parent| runs.contains_key(parent));
            parent
                .map_or(&mut tops, |parent| children.entry(parent).or_default())
                .push(agent);
        }
        runs.entry(agent).or_default().push(index);
    }
    let (mut lanes, mut waiting) = (
        Vec::new(),
        tops.into_iter()
            .rev()
            .map(|agent| (agent, 0))
            .collect::<Vec<_>>(),
    );
    while let Some((agent, depth)) = waiting.pop() {
        let runs = runs.remove(agent).unwrap_or_default();
        lanes.push(Lane {
            agent: agent.to_owned(),
            depth,
            runs,
            tracks: 1,
            usage: Usage::default(),
        });
        waiting.extend(
            children
                .remove(agent)
                .into_iter()
                .flatten()
                .rev()
                .map(|child| (child, depth + 1)),
        );
    }
    lanes
}
