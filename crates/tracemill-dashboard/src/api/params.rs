//! A query string, read strictly: a parameter that a route does not take is an error, never ignored.

use std::fmt::Display;
use std::str::FromStr;

use jiff::civil::Date;
use tracemill_store::{Axes, Filter, Query, Scope, Workload};

use super::fault::Fault;

const MAX_QUERY_BYTES: usize = 16_384;
const MAX_PARAMS: usize = 256;
const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 5000;

pub(super) struct Params {
    unread: Vec<(String, String)>,
    known: Vec<&'static str>,
}

#[derive(Clone, Copy)]
pub(super) struct Paging {
    pub(super) offset: u32,
    pub(super) limit: u32,
}

impl Params {
    pub(super) fn parse(query: &str) -> Result<Self, Fault> {
        let unread: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        if query.len() > MAX_QUERY_BYTES || unread.len() > MAX_PARAMS {
            let limits = format!("a query may have {MAX_QUERY_BYTES} bytes and {MAX_PARAMS} parameters; shorten it");
            return Err(Fault::bad_request(limits));
        }
        Ok(Self { unread, known: Vec::new() })
    }

    pub(super) fn many<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Vec<T>, Fault> {
        self.known.push(name);
        let parse = |(_, text): (String, String)| {
            text.parse().map_err(|error| Fault::bad_request(format!("`{name}` cannot be {text:?}: {error}")))
        };
        self.unread.extract_if(.., |(key, _)| key == name).map(parse).collect()
    }

    pub(super) fn optional<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Option<T>, Fault> {
        let mut values = self.many(name)?;
        if values.len() > 1 {
            return Err(Fault::bad_request(format!("`{name}` is given {} times; give it once", values.len())));
        }
        Ok(values.pop())
    }

    pub(super) fn required<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<T, Fault> {
        self.optional(name)?.ok_or_else(|| Fault::bad_request(format!("`{name}` is missing; this route needs it")))
    }

    pub(super) fn flag(&mut self, name: &'static str) -> Result<bool, Fault> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    pub(super) fn positive(&mut self, name: &'static str) -> Result<Option<f64>, Fault> {
        match self.optional::<f64>(name)? {
            Some(number) if !(number.is_finite() && number > 0.0) => {
                Err(Fault::bad_request(format!("`{name}` cannot be {number}: give a number above 0")))
            }
            number => Ok(number),
        }
    }

    pub(super) fn paging(&mut self) -> Result<Paging, Fault> {
        let (offset, limit) = (self.optional("offset")?.unwrap_or(0), self.optional("limit")?.unwrap_or(DEFAULT_LIMIT));
        if limit > MAX_LIMIT {
            return Err(Fault::bad_request(format!("`limit` may be {MAX_LIMIT} at most; get the rest with `offset`")));
        }
        Ok(Paging { offset, limit })
    }

    /// What narrows points and evals alike.
    pub(super) fn deployment_filter(&mut self) -> Result<Filter, Fault> {
        Ok(Filter {
            models: self.many("model")?,
            hardware: self.many("hardware")?,
            frameworks: self.many("framework")?,
            precisions: self.many("precision")?,
            spec_methods: self.many("spec_method")?,
            disagg: self.optional("disagg")?,
            simulated: self.optional("simulated")?,
            ..Filter::default()
        })
    }

    pub(super) fn point_filter(&mut self) -> Result<Filter, Fault> {
        let filter = self.deployment_filter()?;
        Ok(Filter { workloads: self.many("workload")?, only_sound: self.flag("only_sound")?, ..filter })
    }

    /// A chart has one model and one workload.
    pub(super) fn chart_filter(&mut self) -> Result<(Filter, Workload), Fault> {
        let filter = self.point_filter()?;
        match (filter.models.len(), filter.workloads.as_slice()) {
            (1, &[workload]) => Ok((filter, workload)),
            _ => Err(Fault::bad_request("give one `model` and one `workload`; the route overview lists them")),
        }
    }

    pub(super) fn query(&mut self, filter: Filter) -> Result<Query, Fault> {
        let scope = match (self.optional::<Date>("as_of")?, self.many("run")?) {
            (None, runs) if runs.is_empty() => Scope::Latest,
            (None, runs) => Scope::Runs(runs),
            (Some(date), runs) if runs.is_empty() => Scope::AsOf(date),
            _ => return Err(Fault::bad_request("give `as_of` or `run`, not both")),
        };
        Ok(Query { scope, overlay: self.many("overlay")?, filter })
    }

    pub(super) fn axes(&mut self, workload: Workload) -> Result<Axes, Fault> {
        let usual = Axes::usual(workload);
        Ok(Axes {
            x: self.optional("x")?.unwrap_or(usual.x),
            stat: self.optional("stat")?.unwrap_or(usual.stat),
            y: self.optional("y")?.unwrap_or(usual.y),
            tokens: self.optional("tokens")?.unwrap_or(usual.tokens),
        })
    }

    pub(super) fn finish(self) -> Result<(), Fault> {
        let Some((name, _)) = self.unread.first() else { return Ok(()) };
        let known = if self.known.is_empty() { "none".to_owned() } else { self.known.join(", ") };
        Err(Fault::bad_request(format!("there is no parameter {name:?}; this route takes {known}")))
    }
}
