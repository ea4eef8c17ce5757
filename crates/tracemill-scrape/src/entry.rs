//! What the journal of scrapes holds. These types are its stored format, and a fixture pins them.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// Endpoints are numbered in the order of these entries.
    Endpoint {
        url: String,
        named_by_user: bool,
    },
    /// The endpoint's metrics were found at another URL.
    Moved {
        endpoint: usize,
        url: String,
    },
    Scrape(Scrape),
    Failure {
        endpoint: usize,
        fault: Fault,
    },
    /// The run has reported its endpoints' faults.
    Finished,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scrape {
    pub endpoint: usize,
    pub sent_ns: u64,
    pub waited_ns: u64,
    /// An endpoint's families and columns are numbered in the order in which its scrapes bring them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub families: Vec<Family>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    #[serde(default, skip_serializing_if = "Skipped::is_nothing")]
    pub skipped: Skipped,
    /// The name of a counter that is lower than it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallen: Option<String>,
    /// The columns that differ from the endpoint's previous scrape.
    #[serde(skip)]
    pub changes: Vec<u8>,
}

/// In the order in which types get to keep a name that they share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Counter,
    Histogram,
    Gauge,
    Unknown,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Histogram => "histogram",
            Self::Gauge => "gauge",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Family {
    pub name: String,
    pub kind: Kind,
    pub help: String,
}

/// Sorted by name.
pub(crate) type Labels = Vec<(String, String)>;

/// One line of a page, followed through time.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Column {
    pub family: usize,
    pub labels: Labels,
    pub part: Part,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Value,
    Sum,
    Count,
    /// With its upper bound as the page wrote it.
    Bucket(String),
}

/// Counts of lines that were left out, by reason.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Skipped {
    pub not_finite: u64,
    pub malformed: u64,
    pub past_limits: u64,
}

impl Skipped {
    pub(crate) fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

/// Why a scrape failed. It quotes nothing from the response, which could repeat a credential.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fault {
    Status(u16),
    Redirect,
    NotMetrics,
    TooLarge,
    Unanswered(String),
}
