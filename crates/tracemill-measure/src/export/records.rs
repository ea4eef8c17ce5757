//! One line of `profile_export.jsonl`.
//!
//! This runs for every request while the load is on, and a line has some sixty fixed keys. They are copied as bytes,
//! which spares a serialiser's check of each for characters to escape.

use serde::Serialize;
use uuid::Uuid;

use crate::metrics::{CHUNK_GAPS, ERROR_ISL, Name, REQUEST_METRICS};
use crate::record::{Ending, Exchange, Phase, Request};
use crate::sample::{Sample, milliseconds};
use crate::tally::gaps_ns;

pub(crate) fn write_line(out: &mut Vec<u8>, request: &Request, exchange: &Exchange, sample: &Sample) {
    let mut line = Line(out);
    line.metadata(request, exchange, sample);
    line.text(r#","metrics":{"#);
    if let Ending::Failed(error) = &exchange.ending {
        if let Some(tokens) = sample.input_tokens.get() {
            line.metric(ERROR_ISL, |line| line.integer(tokens));
        }
        line.close("}").text(r#","error":"#).json(error);
    } else {
        line.success_metrics(exchange, sample);
        line.close("}");
    }
    line.text("}\n");
}

struct Line<'a>(&'a mut Vec<u8>);

impl Line<'_> {
    fn metadata(&mut self, request: &Request, exchange: &Exchange, sample: &Sample) {
        self.text(r#"{"metadata":{"session_num":"#).integer(request.number);
        self.text(r#","x_request_id":"#).uuid(request.request_id);
        self.text(r#","x_correlation_id":"#).uuid(request.correlation_id);
        self.text(r#","conversation_id":"#).json(&request.conversation_id);
        self.text(r#","turn_index":"#).integer(request.turn);
        self.text(r#","source_trace_id":"#).json(&request.trace_id);
        self.text(r#","source_outer_idx":"#).integer(request.source_outer);
        if let Some(inner) = request.source_inner {
            self.text(r#","source_inner_idx":"#).integer(inner);
        }
        self.text(r#","source_kind":"#).json(&request.source_kind);
        self.text(r#","credit_issued_ns":"#).integer(request.issued_ns);
        self.text(r#","request_start_ns":"#).integer(sample.start_ns);
        if let Some(ack_ns) = exchange.ack_ns {
            self.text(r#","request_ack_ns":"#).integer(ack_ns);
        }
        self.text(r#","request_end_ns":"#).integer(sample.end_ns());
        self.text(r#","worker_id":"worker_"#).integer(request.worker);
        self.text(r#"","record_processor_id":"tracemill","benchmark_phase":"#).text(match request.phase {
            Phase::Warmup => r#""warmup","phase_kind":"warmup""#,
            Phase::Profiling => {
                r#""profiling","phase_index":0,"profiling_index":0,"phase_name":"profiling","phase_kind":"profiling""#
            }
        });
        self.text(r#","was_cancelled":false,"context_overflow_skip":false,"agent_depth":"#);
        match request.correlation_id == request.root_correlation_id {
            true => self.text("0"),
            false => self.text(r#"1,"parent_correlation_id":"#).uuid(request.root_correlation_id),
        };
        self.text(r#","root_correlation_id":"#).uuid(request.root_correlation_id).text("}");
    }

    fn success_metrics(&mut self, exchange: &Exchange, sample: &Sample) {
        for metric in &REQUEST_METRICS {
            let Some(value) = (metric.value)(sample) else { continue };
            self.metric(metric.name, |line| match metric.name.unit {
                "tokens" | "count" | "ratio" => line.integer(value as u64),
                _ => line.json(&value),
            });
        }
        if sample.first_gap_ns.get().is_some() {
            self.metric(CHUNK_GAPS, |line| {
                line.text("[");
                for gap_ns in gaps_ns(&exchange.chunks_ns) {
                    line.json(&milliseconds(gap_ns)).text(",");
                }
                line.close("]")
            });
        }
    }

    fn metric(&mut self, name: Name, value: impl FnOnce(&mut Self) -> &mut Self) {
        self.text("\"").text(name.tag).text(r#"":{"value":"#);
        value(self).text(r#","unit":""#).text(name.unit).text("\"},");
    }

    /// Ends a list or an object whose every member was followed by a comma.
    fn close(&mut self, bracket: &str) -> &mut Self {
        self.0.pop_if(|last| *last == b',');
        self.text(bracket)
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(value))
    }

    fn uuid(&mut self, id: Uuid) -> &mut Self {
        self.text("\"").text(id.hyphenated().encode_lower(&mut Uuid::encode_buffer())).text("\"")
    }

    fn json(&mut self, value: &impl Serialize) -> &mut Self {
        serde_json::to_writer(&mut *self.0, value).expect("plain data goes into memory");
        self
    }
}
