use std::collections::HashMap;

/// Which connection a request may use, and what becomes of it afterwards.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// Any idle connection to the endpoint.
    Pooled,
    /// A new connection, closed afterwards.
    Never,
    /// The session's own connection, closed after its last request or a failure.
    Sticky { session: u64, is_last: bool },
}

/// The connections that wait for a request, by key.
pub(super) struct IdleConnections {
    /// Per endpoint. The newest is used first, since the server is least likely to have closed it.
    pooled: Vec<Vec<usize>>,
    /// By endpoint and session.
    sticky: HashMap<(usize, u64), usize>,
}

impl IdleConnections {
    pub(super) fn new(endpoints: usize) -> Self {
        Self { pooled: vec![Vec::new(); endpoints], sticky: HashMap::new() }
    }

    pub(super) fn take(&mut self, endpoint: usize, reuse: Reuse) -> Option<usize> {
        match reuse {
            Reuse::Pooled => self.pooled[endpoint].pop(),
            Reuse::Never => None,
            Reuse::Sticky { session, .. } => self.sticky.remove(&(endpoint, session)),
        }
    }

    /// Returns false if the connection is to be closed instead.
    pub(super) fn keep(&mut self, key: usize, endpoint: usize, reuse: Reuse, has_failed: bool) -> bool {
        match reuse {
            Reuse::Pooled => self.pooled[endpoint].push(key),
            Reuse::Sticky { session, is_last: false } if !has_failed => {
                // A session that had two requests open keeps one connection.
                return *self.sticky.entry((endpoint, session)).or_insert(key) == key;
            }
            Reuse::Sticky { .. } | Reuse::Never => return false,
        }
        true
    }

    pub(super) fn forget(&mut self, key: usize, endpoint: usize, reuse: Reuse) {
        match reuse {
            Reuse::Sticky { session, .. } => _ = self.sticky.remove(&(endpoint, session)),
            Reuse::Pooled | Reuse::Never => self.pooled[endpoint].retain(|&idle| idle != key),
        }
    }
}
