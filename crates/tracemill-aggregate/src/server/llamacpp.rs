use super::figures::{Engine, Figures, PromptSources, Tokens};
use super::metrics::Metrics;

pub(super) const ENGINE: Engine = Engine { name: "llamacpp", prefixes: &["llamacpp:"], read, pool_in_log: None };

/// Its prompt counter leaves out cached tokens, so the client's count serves as the total.
fn read(metrics: &Metrics) -> Figures {
    let computed = metrics.total(&["llamacpp:prompt_tokens"]);
    let tokens = Tokens {
        prompt_by_source: PromptSources { computed, ..PromptSources::default() },
        ..Tokens::totals(None, metrics.total(&["llamacpp:tokens_predicted"]))
    };
    Figures { tokens, ..Figures::default() }
}
