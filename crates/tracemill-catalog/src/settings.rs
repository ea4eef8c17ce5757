//! `tracemill.toml`, and the house rules that apply without one.

use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::fault::{Error, Fault, Kind};
use crate::layout::{Layout, SETTINGS_FILE};
use crate::source::{Place, Source};
use crate::tree::Tree;
use crate::yaml::{Field, Fields, Node, Reader, Value};

/// Every table that the file may have. One that another crate reads is added here, so that a misspelt one is caught.
const SECTIONS: &[&str] = &["catalog", "rules", "sweep"];
const INFERENCEX: &str = "https://github.com/SemiAnalysisAI/InferenceX";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Settings {
    /// InferenceX's house rules apply.
    pub inferencex: bool,
    /// The URL under which pull requests live, without a final `/`.
    pub repository: Option<String>,
    pub bilingual: bool,
    /// What stands between `X` and `.md` in the name of a document's twin.
    pub twin_suffixes: Vec<String>,
    /// srt-slurm checkouts, from the catalog's root or absolute.
    pub recipe_roots: Vec<String>,
    pub levels: Vec<Level>,
}

#[derive(Clone)]
pub(crate) struct Level {
    pub rule: String,
    /// `None` turns the rule off.
    pub severity: Option<Severity>,
    pub place: Place,
}

impl Settings {
    pub(crate) fn load(tree: &Tree, layout: Layout) -> Result<Self, Error> {
        let Some(source) = source(tree, layout) else {
            return Ok(Self::preset(is_inferencex(tree, layout)));
        };
        let root = parse(&source)?;
        let reader = Reader::new(&source, "");
        let known = ["house-rules", "repository", "bilingual", "paired-documents", "recipe-roots"];
        for field in known.iter().filter_map(|name| root.field(name)) {
            let message = format!("`{}` is outside its table", field.name);
            reader.report(Kind::UnknownField, field.line, &message, "put it under `[catalog]`");
        }
        let root = root.without(&known);
        let file = reader.fields(SETTINGS_FILE, &root, SECTIONS);
        let catalog = file.as_ref().and_then(|file| file.fields("catalog", &known));
        let house = catalog.as_ref().and_then(|c| c.choice("house-rules", &[("inferencex", true), ("none", false)]));
        let repository = root.at(&["catalog", "repository"]).and_then(Node::text).map(bare_address);
        let by_repository = repository.map(|repository| repository == INFERENCEX);
        let mut settings = Self::preset(house.or(by_repository).unwrap_or_else(|| is_inferencex(tree, layout)));
        if let Some(catalog) = catalog {
            settings.apply(&catalog, tree.root());
        }
        if let Some(rules) = file.and_then(|file| file.mapping("rules")) {
            let choices = [("error", Some(Severity::Error)), ("warning", Some(Severity::Warning)), ("off", None)];
            let level = |rule: &str| {
                Some(Level { rule: rule.to_owned(), severity: rules.choice(rule, &choices)?, place: rules.place(rule) })
            };
            settings.levels = rules.names().filter_map(level).collect();
        }
        Error::unless_empty(reader.finish().into_iter().map(|defect| defect.fault))?;
        Ok(settings)
    }

    fn preset(inferencex: bool) -> Self {
        Self {
            inferencex,
            repository: inferencex.then(|| INFERENCEX.to_owned()),
            bilingual: inferencex,
            twin_suffixes: Vec::from_iter(inferencex.then(|| "_zh".to_owned())),
            recipe_roots: Vec::new(),
            levels: Vec::new(),
        }
    }

    fn apply(&mut self, catalog: &Fields, root: &Path) {
        let texts = |name: &str| {
            let items = catalog.list(name)?.iter().filter_map(|item| catalog.reader.filled_text(name, item));
            Some(items.map(str::to_owned).collect::<Vec<_>>())
        };
        if let Some(url) = catalog.text("repository") {
            if !is_web_address(url) {
                catalog.reject("repository", "`repository` must be a web address", "write `https://HOST/OWNER/NAME`");
            }
            self.repository = Some(bare_address(url).to_owned());
        }
        self.bilingual = catalog.flag("bilingual").unwrap_or(self.bilingual);
        if let Some(suffixes) = texts("paired-documents") {
            self.twin_suffixes = suffixes;
        }
        self.recipe_roots = texts("recipe-roots").unwrap_or_default();
        for folder in self.recipe_roots.iter().filter(|folder| !root.join(folder).join("recipes").is_dir()) {
            let fix = "name an srt-slurm checkout by its path from the catalog's root";
            catalog.reject("recipe-roots", &format!("the recipe root `{folder}` has no `recipes` folder"), fix);
        }
    }
}

pub(crate) fn source(tree: &Tree, layout: Layout) -> Option<Arc<Source>> {
    tree.source(SETTINGS_FILE).or_else(|| tree.source(&layout.path(SETTINGS_FILE)))
}

pub(crate) fn is_web_address(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://")) && !text.contains(char::is_whitespace)
}

fn bare_address(repository: &str) -> &str {
    repository.trim_end_matches('/').trim_end_matches(".git")
}

/// An InferenceX checkout is known by where its changelog links to or, with no links, by its layout.
fn is_inferencex(tree: &Tree, layout: Layout) -> bool {
    let log = tree.source(&layout.changelog());
    let lines = log.iter().flat_map(|log| log.text.lines());
    let mut links = lines.filter(|line| line.trim_start().starts_with("pr-link:") && line.contains("://")).peekable();
    let own = format!("{INFERENCEX}/");
    if links.peek().is_some() { links.any(|link| link.contains(&own)) } else { layout == Layout::Later }
}

/// TOML becomes the same nodes as YAML, so that its mistakes get the same messages.
fn parse(source: &Arc<Source>) -> Result<Node, Fault> {
    Fault::unless_readable(source)?;
    let table = DeTable::parse(&source.text).map_err(|error| {
        let place = source.at_offset(error.span().map_or(0, |span| span.start));
        let fix = source.pasting_slip(place.line).unwrap_or("write one `name = value` a line, with text in quotes");
        Fault::new(&place, format!("invalid TOML: {}", error.message()), fix)
    })?;
    Ok(Node { value: table_value(source, table.get_ref()), line: 1 })
}

fn table_value(source: &Arc<Source>, table: &DeTable) -> Value {
    let fields = table.iter().map(|(name, value)| Field {
        name: name.get_ref().as_ref().into(),
        line: source.at_offset(name.span().start).line,
        node: node(source, value),
    });
    Value::Map(fields.collect())
}

fn node(source: &Arc<Source>, spanned: &Spanned<DeValue>) -> Node {
    let value = match spanned.get_ref() {
        DeValue::String(text) => Value::Text(text.as_ref().into()),
        DeValue::Integer(n) => i64::from_str_radix(n.as_str(), n.radix()).map_or(Value::Float(f64::NAN), Value::Int),
        DeValue::Float(number) => Value::Float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Datetime(date) => Value::Date(date.to_string().into()),
        DeValue::Array(items) => Value::List(items.iter().map(|item| node(source, item)).collect()),
        DeValue::Table(table) => table_value(source, table),
    };
    Node { value, line: source.at_offset(spanned.span().start).line }
}
