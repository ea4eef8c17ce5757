//! The measured acceptance lengths, by model, thinking mode and draft length.

use crate::catalog::Catalog;
use crate::fault::{Defect, Error, Kind};
use crate::source::{Place, Source};
use crate::tree::split;
use crate::yaml::{Document, Node, Reader, Value, scalar_text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Thinking {
    #[default]
    On,
    Off,
}

impl Thinking {
    pub fn name(self) -> &'static str {
        if self == Self::On { "thinking_on" } else { "thinking_off" }
    }
}

#[derive(Default)]
pub struct Golden {
    cells: Vec<Cell>,
    pub(crate) defects: Vec<Defect>,
}

struct Cell {
    thinking: Thinking,
    draft_length: u32,
    length: f64,
    place: Place,
}

impl Catalog {
    pub fn golden(&self) -> Result<Golden, Error> {
        let golden = Golden::read(self);
        Error::unless_empty(golden.defects.iter().map(|defect| defect.fault.clone())).map(|()| golden)
    }
}

impl Golden {
    pub(crate) fn read(catalog: &Catalog) -> Self {
        let mut golden = Self::default();
        let paths = catalog.tree.files_in(&catalog.layout.golden(), ".yaml");
        paths.iter().filter_map(|path| catalog.tree.document(path)).for_each(|document| golden.add(&document));
        golden
    }

    fn add(&mut self, document: &Document) {
        let reader = Reader::new(&document.source, "");
        let modes = [Thinking::On, Thinking::Off];
        let file = document.root.as_ref().and_then(|root| reader.mapping("a golden file", root));
        let models =
            file.iter().flat_map(|file| file.names().filter_map(|name| file.fields(name, &modes.map(Thinking::name))));
        let tables = models.flat_map(|model| modes.map(|mode| Some((mode, model.mapping(mode.name())?)))).flatten();
        for (thinking, table) in tables {
            for (name, length) in table.names().filter_map(|name| Some((name, table.number(name)?))) {
                match name.parse::<u32>() {
                    Ok(draft_length) if (1.0..=f64::from(draft_length) + 1.0).contains(&length) => {
                        self.cells.push(Cell { thinking, draft_length, length, place: table.place(name) });
                    }
                    _ => {
                        let message = format!("{length} cannot be the acceptance length of the draft length `{name}`");
                        reader.report(Kind::Schema, table.line(name), &message, "write `N: LENGTH`, from 1 to N + 1");
                    }
                }
            }
        }
        self.defects.extend(document.defects.iter().cloned().chain(reader.finish()));
    }

    /// A golden file, which may be empty, with one length set. Its opening comment stays.
    pub fn file_with(
        name: &str,
        bytes: &[u8],
        model: &str,
        thinking: Thinking,
        draft_length: u32,
        length: f64,
    ) -> Result<String, Error> {
        let document = Document::parse(Source::decode(name, bytes));
        let known = document.root.as_ref().filter(|root| !root.is_null());
        let mut checked = Self::default();
        if known.is_some() || document.root.is_none() {
            checked.add(&document);
        }
        Error::unless_empty(checked.defects.into_iter().map(|defect| defect.fault))?;
        let cell = Node { value: Value::Float(length), line: 1 };
        let root = known.cloned().unwrap_or_else(|| Node::of_fields([], 1));
        let root = root.with(&[model, thinking.name(), &draft_length.to_string()], Some(cell));
        let comment = document.source.text.lines().take_while(|line| line.starts_with('#'));
        let mut text: String = comment.flat_map(|line| [line, "\n"]).collect();
        for model in root.fields() {
            text += &format!("{}:\n", scalar_text(&model.name));
            for mode in model.node.fields() {
                text += &format!("  {}:\n", mode.name);
                let mut cells: Vec<_> = mode
                    .node
                    .fields()
                    .iter()
                    .filter_map(|cell| Some((cell.name.parse::<u32>().ok()?, cell.node.number()?)))
                    .collect();
                cells.sort_by_key(|(draft_length, _)| *draft_length);
                text.extend(cells.iter().map(|(draft_length, length)| format!("    {draft_length}: {length:?}\n")));
            }
        }
        Ok(text)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// One length from each of the model's files, which stand for different draft heads or sampling methods.
    /// Without a draft length, all of the model's lengths.
    pub fn lengths(&self, model_prefix: &str, thinking: Thinking, draft_length: Option<u32>) -> Vec<(f64, &Place)> {
        // `dsv4` does not own `dsv41_mtp.yaml`, nor `glm5` `glm5.2_mtp.yaml`.
        let is_own = |cell: &Cell| {
            let rest = split(cell.place.file()).1.strip_prefix(model_prefix);
            rest.is_some_and(|rest| rest == ".yaml" || rest.starts_with(['_', '-']))
        };
        let cells = self.cells.iter().filter(|cell| cell.thinking == thinking && is_own(cell));
        cells
            .filter(|cell| draft_length.is_none_or(|draft| draft == cell.draft_length))
            .map(|cell| (cell.length, &cell.place))
            .collect()
    }
}
