//! The changelog's schema.

use std::ops::Range;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::fault::{Defect, Kind};
use crate::layout::Layout;
use crate::master::{Located, ScenarioType};
use crate::pattern::Pattern;
use crate::source::{Place, Source};
use crate::yaml::{Document, Fields, Node, Reader};

pub(crate) const ENTRY_START: &str = "- config-keys:";
const EVAL_FIELDS: [&str; 3] = ["evals-only", "all-evals", "eval-min-prefill-ep"];

pub(crate) struct Changelog {
    pub source: Arc<Source>,
    /// One for each element of the list, however much of it could be read.
    pub entries: Vec<LogEntry>,
    pub defects: Vec<Defect>,
    /// The file is a YAML list, or is empty.
    pub is_readable: bool,
}

pub(crate) struct LogEntry {
    pub node: Node,
    pub place: Place,
    /// The line before the next entry.
    last_line: u32,
    pub keys: Vec<Located>,
    pub description: Vec<String>,
    /// Empty if it is missing.
    pub link: Located,
    pub scenario_types: Option<Vec<ScenarioType>>,
    pub evals_only: bool,
    pub all_evals: bool,
    pub no_evals: bool,
    pub append_only: bool,
    pub retired: bool,
    pub eval_min_prefill_ep: Option<u32>,
}

impl LogEntry {
    pub(crate) fn selects(&self, kind: ScenarioType) -> bool {
        self.scenario_types.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }

    pub(crate) fn names(&self, key: &str) -> bool {
        self.keys.iter().any(|pattern| Pattern::stars(&pattern.text).matches(key))
    }

    /// The entry as written, up to the next one.
    pub(crate) fn text(&self) -> &str {
        self.place.source.lines(self.place.line, self.last_line)
    }

    /// Where that text is in its file.
    pub(crate) fn span(&self) -> Range<usize> {
        let start = self.place.source.offset(self.place.line);
        start..start + self.text().len()
    }
}

impl Changelog {
    /// A catalog without the file has an empty changelog.
    pub(crate) fn of(catalog: &Catalog) -> Self {
        let path = catalog.changelog_path();
        match catalog.tree.document(&path) {
            Some(document) => Self::read(&document, catalog.layout),
            None => Self::parse(Source::new(&path, ""), catalog.layout),
        }
    }

    pub(crate) fn parse(source: Arc<Source>, layout: Layout) -> Self {
        Self::read(&Document::parse(source), layout)
    }

    fn read(document: &Document, layout: Layout) -> Self {
        let reader = Reader::new(&document.source, "");
        let nodes = document.root.as_ref().and_then(|root| match root.is_null() {
            true => Some(&[][..]),
            false => reader.list("the changelog", root),
        });
        let (is_readable, nodes) = (nodes.is_some(), nodes.unwrap_or_default());
        let last_lines = nodes.iter().skip(1).map(|next| next.line - 1).chain([document.source.line_count()]);
        let entries =
            nodes.iter().zip(last_lines).map(|(node, last_line)| entry(&reader, node, last_line, layout)).collect();
        let defects = [document.defects.clone(), reader.finish()].concat();
        Self { source: Arc::clone(&document.source), entries, defects, is_readable }
    }

    /// Whether an entry fits the schema.
    pub(crate) fn is_valid(&self, entry: &LogEntry) -> bool {
        let is_in_entry = |defect: &&Defect| (entry.place.line..=entry.last_line).contains(&defect.fault.place.line);
        self.defects.iter().filter(is_in_entry).all(|defect| defect.kind == Kind::RepeatedKey)
    }
}

fn entry<'a>(reader: &'a Reader<'a>, node: &'a Node, last_line: u32, layout: Layout) -> LogEntry {
    let mut known =
        [&["config-keys", "description", "pr-link", "scenario-type", "append-only", "retired"][..], &EVAL_FIELDS]
            .concat();
    known.extend((layout == Layout::Later).then_some("no-evals"));
    let fields = reader.fields("changelog entry", node, &known);
    let fields = fields.as_ref();
    fields.inspect(|fields| fields.require(&["config-keys", "description", "pr-link"]));
    let texts = |name: &str| -> Vec<Located> {
        let nodes = fields.and_then(|fields| fields.filled_list(name)).unwrap_or_default().iter();
        nodes
            .filter_map(|node| {
                Some(Located { text: reader.text(name, node)?.to_owned(), place: reader.place(node.line) })
            })
            .collect()
    };
    let flag = |name: &str| fields.and_then(|fields| fields.flag(name)).unwrap_or(false);
    let choices = ScenarioType::ALL.map(|kind| (kind.name(), kind));
    let scenario_types = fields.and_then(|fields| fields.filled_list("scenario-type"));
    let entry = LogEntry {
        node: node.clone(),
        place: reader.place(node.line),
        last_line,
        keys: texts("config-keys"),
        description: texts("description").into_iter().map(|line| line.text).collect(),
        link: Located {
            text: fields.and_then(|fields| fields.text("pr-link")).unwrap_or_default().to_owned(),
            place: reader.place(node.get("pr-link").unwrap_or(node).line),
        },
        scenario_types: scenario_types
            .map(|nodes| nodes.iter().filter_map(|node| reader.choice("scenario-type", node, &choices)).collect()),
        evals_only: flag("evals-only"),
        all_evals: flag("all-evals"),
        no_evals: flag("no-evals"),
        append_only: flag("append-only"),
        retired: flag("retired"),
        eval_min_prefill_ep: fields.and_then(|fields| fields.count("eval-min-prefill-ep", 1)),
    };
    fields.inspect(|fields| check_exclusions(fields));
    entry
}

fn check_exclusions(fields: &Fields) {
    let is_set = |name: &&str| fields.node.get(name).is_some_and(|node| node.flag() != Some(false));
    for name in ["append-only", "no-evals", "retired"].into_iter().filter(is_set) {
        for other in EVAL_FIELDS.into_iter().chain((name == "retired").then_some("append-only")).filter(is_set) {
            fields.reject(other, &format!("`{name}` cannot be combined with `{other}`"), "remove one of the two");
        }
    }
}
