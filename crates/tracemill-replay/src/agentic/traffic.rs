//! A replay's load with no text and no server: its schedule, its lengths, and what its prompts share.

use std::sync::Arc;

use rayon::prelude::*;
use tracemill_measure::Warning;
use tracemill_schedule::{Config, Dispatch, Phase};
use tracemill_workload::{Notify, Trace, Turn};
use xxhash_rust::xxh3::xxh3_64;

use super::choices::CacheBust;
use super::flags::Flags;
use super::marker::Place;
use super::prepare::load_traces;
use super::settings::Settings;
use super::tree::{Leg, Tree};
use crate::Error;
use crate::error::usage;
use crate::target::urls;
use crate::values::count;

/// The part of a prompt up to a position in tokens. Two prompts are the same for as long as their keys are, and a key
/// always starts at the same position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub key: u64,
    pub end: u32,
}

struct Outline {
    legs: Vec<Leg>,
    /// The leading tokens that are the same in every play.
    shared_tokens: u32,
}

pub struct Traffic {
    settings: Settings,
    traces: Arc<[Trace]>,
    /// By trace, stream and turn.
    outlines: Vec<Vec<Vec<Outline>>>,
}

impl Flags {
    /// How many servers `--url` names.
    pub fn server_count(&self) -> usize {
        self.server.url.iter().flat_map(|list| urls::split(list)).count()
    }

    /// `--concurrency` as a list in rising order, or `None` if it is `auto`.
    pub fn concurrencies(&self) -> Result<Option<Vec<u32>>, Error> {
        let text = self.load.concurrency.trim();
        if text == "auto" {
            return Ok(None);
        }
        // A `conc-list` can be pasted as it is.
        let items = text.trim_start_matches('[').trim_end_matches(']').split(',').map(count);
        let mut list = items.collect::<Result<Vec<_>, _>>().map_err(|expected| {
            usage(format!("--concurrency is {text:?}: {expected}, several of them separated by commas, or auto"))
        })?;
        list.sort_unstable();
        list.dedup();
        Ok(Some(list))
    }
}

impl Traffic {
    /// Checks the flags as a run of one process on `lanes` lanes would, and loads the traces.
    pub fn load(
        flags: &Flags,
        lanes: u32,
        variable: &dyn Fn(&str) -> Option<String>,
        notify: Notify,
    ) -> Result<Self, Error> {
        let mut flags = flags.clone();
        (flags.load.concurrency, flags.tasks.tasks, flags.tasks.task_index) = (lanes.to_string(), Some(1), None);
        let settings = Settings::resolve(&flags, &[], variable)?;
        let traces: Arc<[Trace]> = load_traces(&settings, notify)?.into();
        let (models, cache_bust) = (settings.models.len().max(1), settings.shape.cache_bust);
        let outlines = traces.par_iter().map(|trace| outline(trace, models, cache_bust)).collect();
        Ok(Self { settings, traces, outlines })
    }

    pub fn traces(&self) -> &Arc<[Trace]> {
        &self.traces
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.settings.warnings
    }

    pub fn schedule(&self, lanes: u32) -> Config {
        Config { lanes, ..self.settings.schedule.clone() }
    }

    /// The most lanes that the flags allow on these traces.
    pub fn max_lanes(&self) -> u32 {
        if self.settings.needs_a_trace_per_lane() { self.traces.len() as u32 } else { u32::MAX }
    }

    pub fn turn(&self, dispatch: &Dispatch) -> &Turn {
        &self.traces[dispatch.trace as usize].streams[dispatch.slot.stream as usize].turns[dispatch.turn as usize]
    }

    pub fn output_tokens(&self, turn: &Turn, phase: Phase) -> u32 {
        let asked = if phase == Phase::Warmup { 1 } else { turn.max_tokens };
        self.settings.shape.stated_limit(asked).unwrap_or(asked).max(1)
    }

    /// A request's prompt, without the few tokens of its marker.
    pub fn stretches(&self, dispatch: &Dispatch) -> impl Iterator<Item = Stretch> {
        let Dispatch { trace, slot, turn, phase, play, .. } = *dispatch;
        let Outline { legs, shared_tokens } = &self.outlines[trace as usize][slot.stream as usize][turn as usize];
        let has_warmup_line = self.settings.shape.cache_bust == CacheBust::None && phase == Phase::Warmup;
        let stretch = move |line: u32, end, owner: u64| {
            let key = xxh3_64([trace.into(), line.into(), owner].map(u64::to_le_bytes).as_flattened());
            Stretch { key, end }
        };
        let starts = [0].into_iter().chain(legs.iter().map(|leg| leg.end));
        starts.zip(legs).flat_map(move |(start, &Leg { line, end })| {
            let marker = (*shared_tokens).clamp(start, end);
            let shared = (start < marker).then(|| stretch(line, marker, has_warmup_line.into()));
            shared.into_iter().chain((marker < end).then(|| stretch(line, end, 2 + play)))
        })
    }
}

fn outline(trace: &Trace, models: usize, cache_bust: CacheBust) -> Vec<Vec<Outline>> {
    let legs = Tree::new(trace, |turn| turn.model as usize % models).legs(trace);
    let streams = trace.streams.iter().zip(legs).map(|(stream, turns)| {
        let turns = turns.into_iter().enumerate().map(|(turn, legs)| {
            let messages = stream.messages(turn);
            let place = Place::of(&messages, cache_bust, Phase::Profiling);
            Outline { legs, shared_tokens: place.shared_tokens(&messages, trace.block_size).unwrap_or(u32::MAX) }
        });
        turns.collect()
    });
    streams.collect()
}
