use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, Tag};

use super::node::{Field, Node, Value};
use super::scalar;
use crate::fault::{Defect, Fault, Kind};
use crate::source::Source;

/// How much aliases may repeat in one file, roughly in bytes of JSON. The largest real file has 400 KB in all.
const REPEATED_BYTES_MAX: usize = 16 << 20;
const NODE_BYTES: usize = 16;
/// Real files nest about 10 deep.
const DEPTH_MAX: usize = 100;

pub(crate) struct Document {
    pub source: Arc<Source>,
    /// `None` if the file is not YAML.
    pub root: Option<Node>,
    pub defects: Vec<Defect>,
}

impl Document {
    pub(crate) fn parse(source: Arc<Source>) -> Self {
        let mut builder =
            Builder { source: &source, open: Vec::new(), anchors: HashMap::new(), repeated: 0, defects: Vec::new() };
        let root = Fault::unless_readable(&source).and_then(|()| builder.build(&source.text));
        let mut defects = builder.defects;
        let root = root.map_err(|fault| defects.push(Defect { kind: Kind::Syntax, fault })).ok();
        Self { source, root, defects }
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = Fault> {
        self.defects.iter().map(|defect| defect.fault.clone())
    }
}

/// A node with the measures that it has once its aliases are written out.
#[derive(Clone)]
struct Built {
    node: Node,
    bytes: usize,
    depth: usize,
}

/// A list or mapping whose end has not come yet.
struct Open {
    line: u32,
    anchor: usize,
    bytes: usize,
    depth: usize,
    is_map: bool,
    items: Vec<Node>,
    fields: Vec<Field>,
    name: Option<(Arc<str>, u32)>,
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    repeated: usize,
    defects: Vec<Defect>,
}

impl Builder<'_> {
    fn build(&mut self, text: &str) -> Result<Node, Fault> {
        let mut root = Node { value: Value::Null, line: 1 };
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| self.explain(&error))?;
            let line = span.start.line() as u32;
            let (built, anchor) = match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let bytes = NODE_BYTES + value.len();
                    let value = match self.expects_name() {
                        true => Value::Text(value.as_ref().into()),
                        false => self.scalar(&value, style, tag.as_deref(), line)?,
                    };
                    (Built { node: Node { value, line }, bytes, depth: 0 }, anchor_id)
                }
                Event::Alias { anchor_id, .. } => (self.alias(anchor_id, line)?, 0),
                Event::SequenceStart { anchor_id: anchor, .. } | Event::MappingStart { anchor_id: anchor, .. } => {
                    let is_map = matches!(event, Event::MappingStart { .. });
                    let (items, fields) = (Vec::new(), Vec::new());
                    self.open.push(Open {
                        line,
                        anchor,
                        bytes: NODE_BYTES,
                        depth: 1,
                        is_map,
                        items,
                        fields,
                        name: None,
                    });
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match self.open.pop() {
                    Some(open) => self.close(open)?,
                    None => continue,
                },
                _ => continue,
            };
            if anchor != 0 {
                self.anchors.insert(anchor, built.clone());
            }
            match self.attach(built)? {
                Some(node) if root.is_null() => root = node,
                Some(node) if !node.is_null() => {
                    return Err(self.fault(
                        node.line,
                        "a second YAML document starts here",
                        "remove the `---` above it",
                    ));
                }
                _ => {}
            }
        }
        Ok(root)
    }

    fn expects_name(&self) -> bool {
        self.open.last().is_some_and(|open| open.is_map && open.name.is_none())
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>, line: u32) -> Result<Value, Fault> {
        match tag.map(|tag| (tag, tag.core_suffix())) {
            None if matches!(style, ScalarStyle::Plain { .. }) => Ok(scalar::resolve(text)),
            None | Some((_, Some("str"))) => Ok(Value::Text(text.into())),
            Some((_, Some("int" | "float" | "bool" | "null"))) => Ok(scalar::resolve(text)),
            Some((tag, _)) => Err(self.fault(line, &format!("unknown tag `{}`", tag.original()), "quote the value")),
        }
    }

    fn alias(&mut self, anchor: usize, line: u32) -> Result<Built, Fault> {
        let Some(mut built) = self.anchors.get(&anchor).cloned() else {
            return Err(self.fault(line, "this alias is inside the value that it names", "remove the alias"));
        };
        self.repeated += built.bytes;
        if self.repeated > REPEATED_BYTES_MAX {
            let message = format!("aliases expand this file past the limit of {} MiB", REPEATED_BYTES_MAX >> 20);
            return Err(self.fault(line, &message, "remove the aliases that repeat other aliases"));
        }
        built.node.line = line;
        Ok(built)
    }

    /// Adds a finished node to its parent, or returns it if it is a whole document.
    fn attach(&mut self, Built { mut node, bytes, depth }: Built) -> Result<Option<Node>, Fault> {
        let Some(open) = self.open.last_mut() else { return Ok(Some(node)) };
        open.bytes += bytes;
        open.depth = open.depth.max(depth + 1);
        if !open.is_map {
            open.items.push(node);
        } else if let Some((name, line)) = open.name.take() {
            // The parser puts an empty value where the next token is.
            if node.is_null() {
                node.line = line;
            }
            open.fields.push(Field { name, line, node });
        } else if let Value::Text(name) = node.value {
            open.name = Some((name, node.line));
        } else {
            let message = format!("a key must be a name, but is {}", node.describe());
            return Err(self.fault(node.line, &message, "quote text that starts with `{` or `[`"));
        }
        Ok(None)
    }

    fn close(&mut self, open: Open) -> Result<(Built, usize), Fault> {
        if open.depth > DEPTH_MAX {
            return Err(self.fault(open.line, &format!("values nest more than {DEPTH_MAX} deep"), "flatten them"));
        }
        let value = match open.is_map {
            true => Value::Map(self.mapping(open.fields)?.into()),
            false => Value::List(open.items.into()),
        };
        Ok((Built { node: Node { value, line: open.line }, bytes: open.bytes, depth: open.depth }, open.anchor))
    }

    /// Applies merge keys and reports repeated keys, of which the last wins.
    fn mapping(&mut self, written: Vec<Field>) -> Result<Vec<Field>, Fault> {
        let is_merge = |field: &Field| &*field.name == "<<";
        if !written.iter().any(is_merge) && !repeats_a_name(&written) {
            return Ok(written);
        }
        let mut merged = Vec::new();
        for Field { node, line, .. } in written.iter().filter(|field| is_merge(field)) {
            let parents = if node.is_list() { node.items() } else { std::slice::from_ref(node) };
            if !parents.iter().all(Node::is_map) {
                return Err(self.fault(
                    *line,
                    "`<<` takes a mapping or a list of them",
                    "give it an alias of a mapping",
                ));
            }
            merged.extend(parents.iter().rev().flat_map(Node::fields).map(|field| (field, false)));
        }
        let mut fields: Vec<Field> = Vec::new();
        let mut seen: HashMap<&str, (usize, bool)> = HashMap::new();
        for (field, own) in merged.into_iter().chain(written.iter().filter(|f| !is_merge(f)).map(|f| (f, true))) {
            let Some((index, was_own)) = seen.get_mut(&*field.name) else {
                seen.insert(&field.name, (fields.len(), own));
                fields.push(field.clone());
                continue;
            };
            if std::mem::replace(was_own, own) {
                let message = format!("the key `{}` is repeated, so its earlier value is ignored", field.name);
                let fault = self.fault(field.line, &message, "keep one of the two");
                let fault = fault.related(self.source.at(fields[*index].line));
                self.defects.push(Defect { kind: Kind::RepeatedKey, fault });
            }
            fields[*index] = field.clone();
        }
        Ok(fields)
    }

    fn explain(&self, error: &ScanError) -> Fault {
        if let Some(index) = self.source.text.lines().position(|line| line.starts_with("<<<<<<< ")) {
            let fix = "finish the merge; for the changelog, run `tracemill changelog resolve`";
            return self.fault(index as u32 + 1, "the file holds a merge conflict", fix);
        }
        let line = (error.marker().line() as u32).min(self.source.line_count());
        // The parser blames the start of the value that a line with a tab seems to continue.
        let is_tabbed = |line: &u32| self.source.line(*line).trim_start_matches(' ').starts_with('\t');
        if let Some(line) = (line..=self.source.line_count()).find(is_tabbed).filter(|_| error.info().contains("tab")) {
            return self.fault(line, "invalid YAML: this line is indented with a tab", "indent with spaces, not tabs");
        }
        let otherwise = "check the indentation, brackets and quotes here and on the lines above";
        let fix = self.source.pasting_slip(line).unwrap_or(otherwise);
        self.fault(line, &format!("invalid YAML in column {}: {}", error.marker().col() + 1, error.info()), fix)
    }

    fn fault(&self, line: u32, message: &str, fix: &str) -> Fault {
        Fault::new(&self.source.at(line), message, fix)
    }
}

fn repeats_a_name(fields: &[Field]) -> bool {
    // Most mappings are so small that hashing costs more than comparing every pair.
    if fields.len() <= 32 {
        return (1..fields.len()).any(|i| fields[..i].iter().any(|earlier| earlier.name == fields[i].name));
    }
    let mut names = HashSet::with_capacity(fields.len());
    !fields.iter().all(|field| names.insert(&*field.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Document {
        Document::parse(Source::new("a.yaml", text))
    }

    fn refusal(text: &str) -> (u32, String) {
        let document = parse(text);
        assert!(document.root.is_none());
        let fault = &document.defects.last().unwrap().fault;
        (fault.place.line, fault.message.clone())
    }

    #[test]
    fn own_keys_beat_merged_ones_and_earlier_parents_beat_later_ones() {
        let document = parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n");
        assert!(document.defects.is_empty());
        assert_eq!(document.root.unwrap().to_json()["c"], json!({"x": 3, "y": 1, "z": 2}));
    }

    #[test]
    fn a_repeated_key_keeps_its_last_value_and_is_reported() {
        let many: String = (0..40).map(|i| format!("k{i}: 1\n")).collect();
        for (text, line) in [("k1: 1\nb: 2\nk1: 3\n".to_owned(), 3), (many + "k1: 3\n", 41)] {
            let document = parse(&text);
            assert_eq!(document.root.unwrap().to_json()["k1"], 3);
            let [Defect { kind: Kind::RepeatedKey, fault }] = &document.defects[..] else { panic!("one defect") };
            assert_eq!(fault.place.line, line);
        }
    }

    #[test]
    fn quotes_and_tags_keep_text_as_text() {
        let root = parse("a: '1'\nb: !!str no\nc: no\non: 1\n---\n").root.unwrap();
        assert_eq!(root.to_json(), json!({"a": "1", "b": "no", "c": false, "on": 1}));
    }

    #[test]
    fn alias_bombs_are_stopped_at_their_line() {
        let level = |i: usize| format!("a{i}: &a{i} [{}]\n", vec![format!("*a{}", i - 1); 9].join(", "));
        let (line, message) = refusal(&format!("a0: &a0 lol\n{}", (1..30).map(level).collect::<String>()));
        assert_eq!((line, message.contains("aliases expand")), (8, true));

        let chain: String = (1..500).map(|i| format!("a{i}: &a{i} [*a{}]\n", i - 1)).collect();
        assert!(refusal(&format!("a0: &a0 x\n{chain}")).1.contains("nest"));
        assert!(refusal("a: &a [*a]\n").1.contains("inside the value"));
    }

    #[test]
    fn invalid_files_name_the_line() {
        assert_eq!(refusal("a: 1\nb: c: d\n").0, 2);
        assert_eq!(refusal("a: 1\n---\nb: 2\n").0, 3);
        assert_eq!(refusal("a: 1\nb: {{ x }}\n").0, 2);
        assert_eq!(refusal("- a\n<<<<<<< HEAD\n- b\n=======\n- c\n>>>>>>> main\n").0, 2);
        refusal(&"[".repeat(100_000));
    }
}
