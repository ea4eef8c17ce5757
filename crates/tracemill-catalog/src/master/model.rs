use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::fault::Fault;
use crate::source::Place;
use crate::topology::Topology;
use crate::yaml::Node;

/// What runs where: the fields that an entry hands on to each of its points.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub image: Arc<str>,
    pub model: Arc<str>,
    pub model_prefix: Arc<str>,
    pub precision: Arc<str>,
    pub framework: Arc<str>,
    /// A label or, in a point, one of its nodes.
    pub runner: Arc<str>,
}

/// What could be read of an entry. Where that is not all, texts are empty and items are left out.
pub(crate) struct Entry {
    pub key: Arc<str>,
    pub place: Place,
    pub node: Node,
    pub identity: Identity,
    pub multinode: bool,
    pub disagg: bool,
    /// Fixed-length ones first.
    pub scenarios: Vec<Scenario>,
    /// It has no defect that stops planning.
    pub is_whole: bool,
    /// Its other defects.
    pub caveats: Vec<Fault>,
}

impl Entry {
    pub(crate) fn place_of(&self, field: &str) -> Place {
        self.node.field(field).map_or_else(|| self.place.clone(), |field| self.place.source.at(field.line))
    }

    /// The scenario list as written, unless it is empty.
    pub(crate) fn scenario_node(&self, kind: ScenarioType) -> Option<&Node> {
        self.node.at(&["scenarios", kind.name()]).filter(|node| !node.items().is_empty())
    }

    pub(crate) fn scenario_types(&self) -> Vec<ScenarioType> {
        ScenarioType::ALL.into_iter().filter(|&kind| self.scenario_node(kind).is_some()).collect()
    }

    /// The fields that all of its scenarios share.
    pub(crate) fn own_fields(&self) -> Node {
        self.node.without(&["scenarios"])
    }

    pub(crate) fn items_of(&self, kind: ScenarioType) -> impl Iterator<Item = &Arc<Item>> {
        self.items().filter(move |(scenario, _)| scenario.kind() == kind).map(|(_, item)| item)
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = (&Scenario, &Arc<Item>)> {
        self.scenarios.iter().flat_map(|scenario| scenario.items.iter().map(move |item| (scenario, item)))
    }
}

pub(crate) struct Scenario {
    pub load: Load,
    pub place: Place,
    pub items: Vec<Arc<Item>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Load {
    Fixed { lengths: Lengths, require_power: bool },
    Agentic { dram_utilization: Option<f64> },
}

impl Scenario {
    pub(crate) fn kind(&self) -> ScenarioType {
        if self.lengths().is_some() { ScenarioType::Fixed } else { ScenarioType::Agentic }
    }

    pub(crate) fn lengths(&self) -> Option<Lengths> {
        if let Load::Fixed { lengths, .. } = self.load { Some(lengths) } else { None }
    }
}

/// One element of a search space: a deployment and the concurrencies to run on it.
#[derive(Debug)]
pub(crate) struct Item {
    pub place: Place,
    pub concurrency: Concurrency,
    pub topology: Topology,
    pub spec_decoding: SpecDecoding,
    /// The item's own, or else the entry's.
    pub router: Option<Component>,
    pub kv_transfer: Option<String>,
    /// The backend that offloads the KV cache to DRAM.
    pub offload: Option<Component>,
    /// `NAME=value` texts, prefill's first.
    pub settings: Vec<Located>,
    /// The later layout's `srt-recipe` and `eval-srt-recipe`, as whole paths.
    pub srt_recipe: Option<Located>,
    pub eval_srt_recipe: Option<Located>,
    pub nodes: Option<u32>,
    pub power: bool,
}

impl Item {
    /// The value that a job sees, which is the last one given.
    pub(crate) fn setting(&self, name: &str) -> Option<Located> {
        self.settings.iter().rev().find_map(|setting| {
            let value = setting.text.strip_prefix(name)?.strip_prefix('=')?;
            Some(Located { text: value.to_owned(), place: setting.place.clone() })
        })
    }

    pub(crate) fn concurrencies(&self) -> BTreeSet<u32> {
        self.concurrency.values(Concurrency::STEP).into_iter().collect()
    }

    pub(crate) fn recipe(&self) -> Option<Located> {
        self.srt_recipe.clone().or_else(|| self.setting("CONFIG_FILE"))
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = Located> + use<> {
        self.recipe().into_iter().chain(self.eval_recipe())
    }

    /// The recipe that replaces the other in eval jobs.
    pub(crate) fn eval_recipe(&self) -> Option<Located> {
        self.eval_srt_recipe.clone().or_else(|| self.setting("EVAL_CONFIG_FILE"))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub text: String,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(crate) enum Concurrency {
    List(Vec<u32>),
    Range { start: u32, end: u32 },
}

impl Concurrency {
    pub(crate) const STEP: u32 = 2;

    /// A range multiplies by `step`, which is above 1, and always has its end.
    pub(crate) fn values(&self, step: u32) -> Vec<u32> {
        match *self {
            Self::List(ref values) => values.clone(),
            Self::Range { start, end } => {
                let next = |&value: &u32| (value < end).then(|| value.saturating_mul(step).min(end));
                std::iter::successors(Some(start), next).collect()
            }
        }
    }
}

/// A router or an offload backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Component {
    pub name: String,
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SpecDecoding {
    None,
    Mtp,
    DraftModel,
}

impl SpecDecoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Mtp => "mtp",
            Self::DraftModel => "draft_model",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ScenarioType {
    Fixed,
    Agentic,
}

impl ScenarioType {
    pub const ALL: [Self; 2] = [Self::Fixed, Self::Agentic];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed-seq-len",
            Self::Agentic => "agentic-coding",
        }
    }
}

impl fmt::Display for ScenarioType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for ScenarioType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|kind| kind.name() == text);
        found.ok_or_else(|| format!("the scenario types are {}", crate::words::quoted(Self::ALL)))
    }
}

/// The prompt and output lengths of a fixed-length scenario, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lengths {
    pub input: u32,
    pub output: u32,
}

impl Lengths {
    pub(crate) const SHORT: Self = Self { input: 1024, output: 1024 };
    /// The only lengths that get evals.
    pub(crate) const LONG: Self = Self { input: 8192, output: 1024 };

    /// Leaves room for a chat template.
    pub fn max_model_len(self) -> u32 {
        self.input + self.output + 256
    }
}

impl fmt::Display for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SHORT => f.write_str("1k1k"),
            Self::LONG => f.write_str("8k1k"),
            Self { input, output } => write!(f, "{input}_{output}"),
        }
    }
}

impl FromStr for Lengths {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pair = || {
            let (input, output) = text.split_once('_')?;
            Some(Self { input: input.parse().ok()?, output: output.parse().ok()? })
        };
        let named = [Self::SHORT, Self::LONG].into_iter().find(|lengths| lengths.to_string() == text);
        named.or_else(pair).ok_or("write `1k1k`, `8k1k`, or other lengths as in `2048_256`")
    }
}
