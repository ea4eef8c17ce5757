/// What a slow load has to tell while it works.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    Downloading { file: String, done_bytes: u64, total_bytes: Option<u64> },
    Reading { traces: usize, done_bytes: u64, total_bytes: u64 },
    Warning { code: &'static str, message: String },
}

/// Receives notices, possibly from several threads.
pub type Notify<'a> = &'a (dyn Fn(Notice) + Sync);
