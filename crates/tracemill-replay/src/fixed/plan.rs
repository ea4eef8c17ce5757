//! Everything that the seed decides, drawn in upstream's order.

use super::numpy::RandomState;

/// The load that the flags ask for.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub(super) struct Shape {
    pub(super) seed: u32,
    pub(super) requests: u32,
    pub(super) prefix_tokens: u32,
    pub(super) input_tokens: u32,
    pub(super) output_tokens: u32,
    /// The shortest length as a share of the longest.
    pub(super) range_ratio: f64,
    /// Requests per second, which may be infinite.
    pub(super) rate: f64,
    pub(super) burstiness: f64,
}

pub(super) struct Plan {
    /// Places in the vocabulary.
    pub(super) prefix: Vec<u32>,
    pub(super) requests: Vec<Planned>,
    /// Upstream also waits out a gap after the last request, so a run lasts at least this long.
    pub(super) span_ns: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Planned {
    /// The whole prompt, with the prefix and the template.
    pub(super) input_tokens: u32,
    pub(super) output_tokens: u32,
    /// Where in the vocabulary the prompt's text starts.
    pub(super) offset: u32,
    /// From the start of the run.
    pub(super) due_ns: u64,
}

impl Plan {
    /// `template_tokens` are part of `shape.input_tokens`.
    pub(super) fn draw(shape: Shape, vocab_size: u32, template_tokens: u32) -> Self {
        let mut state = RandomState::new(shape.seed);
        let prefix = state.integers(0, vocab_size - 1, shape.prefix_tokens);
        let [inputs, outputs] = [shape.input_tokens - template_tokens, shape.output_tokens]
            .map(|longest| state.integers((f64::from(longest) * shape.range_ratio) as u32, longest, shape.requests));
        let offsets = state.integers(0, vocab_size - 1, shape.requests);

        let mut due_seconds = 0.0;
        let requests = (0..shape.requests as usize).map(|index| {
            let due_ns = (due_seconds * 1e9) as u64;
            if shape.rate.is_finite() {
                due_seconds += state.gamma(shape.burstiness) / (shape.rate * shape.burstiness);
            }
            // A ratio of 0 can draw a length of 0, which no server takes.
            Planned {
                input_tokens: (shape.prefix_tokens + inputs[index]).max(1) + template_tokens,
                output_tokens: outputs[index].max(1),
                offset: offsets[index],
                due_ns,
            }
        });
        Self { prefix, requests: requests.collect(), span_ns: (due_seconds * 1e9) as u64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: Shape = Shape {
        seed: 0,
        requests: 40,
        prefix_tokens: 0,
        input_tokens: 1024,
        output_tokens: 128,
        range_ratio: 0.8,
        rate: f64::INFINITY,
        burstiness: 1.0,
    };

    #[test]
    fn lengths_are_upstreams_for_the_same_seed() {
        let plan = Plan::draw(SHAPE, 50_257, 0);
        let lengths: Vec<_> = plan.requests.iter().map(|each| (each.input_tokens, each.output_tokens)).collect();
        assert_eq!((&lengths[..3], lengths[39]), (&[(991, 102), (866, 103), (936, 111)][..], (986, 102)));
        assert!(plan.span_ns == 0 && plan.requests.iter().all(|each| each.due_ns == 0));
    }

    #[test]
    fn a_template_comes_out_of_the_input_length_and_a_prefix_goes_on_top() {
        let plan = Plan::draw(Shape { prefix_tokens: 100, range_ratio: 1.0, ..SHAPE }, 50_257, 30);
        assert!(plan.prefix.len() == 100 && plan.requests.iter().all(|each| each.input_tokens == 1124));
    }

    #[test]
    fn no_length_is_zero() {
        let plan = Plan::draw(Shape { input_tokens: 1, output_tokens: 1, range_ratio: 0.0, ..SHAPE }, 50_257, 0);
        assert!(plan.requests.iter().all(|each| (each.input_tokens, each.output_tokens) == (1, 1)));
    }

    #[test]
    fn burstiness_changes_the_spread_of_the_gaps_and_not_the_rate() {
        for burstiness in [0.25, 1.0, 16.0] {
            let plan = Plan::draw(Shape { requests: 20_000, rate: 50.0, burstiness, ..SHAPE }, 50_257, 0);
            let gaps: Vec<_> = plan.requests.windows(2).map(|pair| (pair[1].due_ns - pair[0].due_ns) as f64).collect();
            let (mean, std) = (tracemill_measure::stats::mean(&gaps), tracemill_measure::stats::population_std(&gaps));
            assert!((mean / 20e6 - 1.0).abs() < 0.05 && (std / mean * burstiness.sqrt() - 1.0).abs() < 0.05);
            assert!(plan.requests[0].due_ns == 0 && plan.span_ns >= plan.requests[19_999].due_ns);
        }
    }
}
