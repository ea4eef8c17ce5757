/// How recordings become streams.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub detection: Detection,
    /// Top-level requests with a longer prompt are removed.
    pub max_input_tokens: Option<u32>,
    /// Caps the output of top-level requests.
    pub max_output_tokens: Option<u32>,
    /// Drops all times, and with them delays, offsets and barriers.
    pub ignore_delays: bool,
    /// Takes a delay from `think_time` where one was recorded.
    pub use_think_time: bool,
    pub delay_cap_seconds: Option<f64>,
    /// Sends tool results as `tool` messages that answer a tool call.
    pub tool_shaped: bool,
}

/// The thresholds of chain detection. Each is named after its `AIPERF_DATASET_WEKA_*` variable.
#[derive(Debug, Clone)]
pub struct Detection {
    pub split_flattened_agents: bool,
    pub seam_max_gap_seconds: f64,
    pub seam_min_overlap_ratio: f64,
    pub aux_max_requests: u32,
    pub aux_isl_floor: u32,
    pub aux_isl_ratio: f64,
    pub aux_cross_model: bool,
    pub aux_reduction_osl_max: u32,
    pub aux_reduction_ratio: f64,
    pub worker_group_min: u32,
}

impl Default for Detection {
    fn default() -> Self {
        Self {
            split_flattened_agents: true,
            seam_max_gap_seconds: 3600.0,
            seam_min_overlap_ratio: 0.5,
            aux_max_requests: 1,
            aux_isl_floor: 16384,
            aux_isl_ratio: 0.1,
            aux_cross_model: true,
            aux_reduction_osl_max: 4000,
            aux_reduction_ratio: 20.0,
            worker_group_min: 3,
        }
    }
}
