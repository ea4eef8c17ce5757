//! How a deployment spreads over GPUs.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parallelism {
    pub tp: u32,
    pub pp: u32,
    pub dcp: u32,
    pub pcp: u32,
    pub ep: u32,
    pub dp_attention: bool,
    pub dwdp: Option<u32>,
    /// The GPU count where the config states it.
    pub stated_gpus: Option<u32>,
}

impl Parallelism {
    /// The GPUs of one server or worker. Expert and decode-context parallelism add none.
    pub fn gpus(&self) -> u64 {
        let degrees = [self.tp, self.pp, self.pcp, self.dwdp.unwrap_or(1)];
        self.stated_gpus.map_or_else(|| degrees.into_iter().map(u64::from).fold(1, u64::saturating_mul), u64::from)
    }
}

/// `TP8`, `TEP8` with expert parallelism, `DEP8` with data-parallel attention as well.
impl fmt::Display for Parallelism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tp, ep, .. } = *self;
        match (ep > 1, self.dp_attention) {
            (false, false) => write!(f, "TP{tp}"),
            (false, true) => write!(f, "TP{tp}+DPA"),
            (true, false) if ep == tp => write!(f, "TEP{ep}"),
            (true, false) => write!(f, "TP{tp}+EP{ep}"),
            (true, true) if ep == tp || tp == 1 => write!(f, "DEP{ep}"),
            (true, true) => write!(f, "TP{tp}+DEP{ep}"),
        }?;
        let others = [("PP", self.pp), ("DCP", self.dcp), ("PCP", self.pcp), ("DWDP", self.dwdp.unwrap_or(1))];
        others.iter().filter(|(_, degree)| *degree > 1).try_for_each(|(name, degree)| write!(f, "+{name}{degree}"))
    }
}

/// The workers of one role.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    pub workers: u32,
    pub parallelism: Parallelism,
    pub hardware: Option<String>,
    /// `NAME=value` texts. An empty list and none at all give different fingerprints.
    pub settings: Option<Vec<String>>,
}

impl Pool {
    pub fn gpus(&self) -> u64 {
        self.parallelism.gpus().saturating_mul(self.workers.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topology {
    SingleNode(Parallelism),
    /// An aggregated deployment is its `prefill` pool, with no `decode` workers.
    MultiNode {
        prefill: Pool,
        decode: Pool,
    },
}

impl Topology {
    pub fn gpus(&self) -> u64 {
        match self {
            Self::SingleNode(server) => server.gpus(),
            Self::MultiNode { prefill, decode } => prefill.gpus().saturating_add(decode.gpus()),
        }
    }

    pub fn is_multinode(&self) -> bool {
        matches!(self, Self::MultiNode { .. })
    }
}

/// `TP8` on one node, `2xTP16` aggregated, `3P2D TEP8/TP8` disaggregated.
impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SingleNode(server) => server.fmt(f),
            Self::MultiNode { prefill, decode } if decode.workers == 0 => {
                write!(f, "{}x{}", prefill.workers, prefill.parallelism)
            }
            Self::MultiNode { prefill, decode } => {
                write!(f, "{}P{}D {}/{}", prefill.workers, decode.workers, prefill.parallelism, decode.parallelism)
            }
        }
    }
}
