use std::collections::HashMap;
use std::sync::Arc;

/// Cheap to clone, so that aliases and recipe variants share what they repeat.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub value: Value,
    pub line: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    Date(Arc<str>),
    List(Arc<[Node]>),
    /// In the file's order, with each name once.
    Map(Arc<[Field]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: Arc<str>,
    /// The line of the name.
    pub line: u32,
    pub node: Node,
}

impl Node {
    pub(crate) fn of_text(text: &str, line: u32) -> Self {
        Self { value: Value::Text(text.into()), line }
    }

    pub(crate) fn of_fields(fields: impl IntoIterator<Item = Field>, line: u32) -> Self {
        Self { value: Value::Map(fields.into_iter().collect()), line }
    }

    /// None unless this is a mapping.
    pub(crate) fn fields(&self) -> &[Field] {
        if let Value::Map(fields) = &self.value { fields } else { &[] }
    }

    /// None unless this is a list.
    pub(crate) fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().find(|field| &*field.name == name)
    }

    /// A null counts as absent.
    pub(crate) fn get(&self, name: &str) -> Option<&Node> {
        self.field(name).map(|field| &field.node).filter(|node| !node.is_null())
    }

    pub(crate) fn at(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(self, |node, name| node.get(name))
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        if let Value::Bool(flag) = self.value { Some(flag) } else { None }
    }

    pub(crate) fn number(&self) -> Option<f64> {
        match self.value {
            Value::Int(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            _ => None,
        }
    }

    /// A number even if it is quoted, as in recipes, whose values end up on command lines.
    pub(crate) fn loose_number(&self) -> Option<f64> {
        self.number().or_else(|| self.text()?.trim().parse().ok())
    }

    pub(crate) fn loose_count(&self) -> Option<u32> {
        self.loose_number().filter(|&n| n.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(&n)).map(|n| n as u32)
    }

    /// A copy of this mapping without some of its fields.
    pub(crate) fn without(&self, names: &[&str]) -> Self {
        Self::of_fields(self.fields().iter().filter(|field| !names.contains(&&*field.name)).cloned(), self.line)
    }

    /// A copy with the value at `path` set, or removed.
    pub(crate) fn with(&self, path: &[&str], value: Option<Node>) -> Self {
        let Some((name, rest)) = path.split_first() else { return value.unwrap_or_else(|| self.clone()) };
        let inner = match (self.get(name), value) {
            (_, None) if rest.is_empty() => return self.without(&[name]),
            (None, None) => return self.clone(),
            (Some(inner), value) => inner.with(rest, value),
            (None, value) => Self::of_fields([], self.line).with(rest, value),
        };
        let mut fields = self.fields().to_vec();
        match fields.iter_mut().find(|field| &*field.name == *name) {
            Some(field) => field.node = inner,
            None => fields.push(Field { name: (*name).into(), line: inner.line, node: inner }),
        }
        Self::of_fields(fields, self.line)
    }

    pub(crate) fn of_json(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        let field =
            |(name, value): (&String, &Json)| Field { name: (**name).into(), line: 1, node: Self::of_json(value) };
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(n) => n.as_i64().map_or_else(|| Value::Float(n.as_f64().unwrap_or(f64::NAN)), Value::Int),
            Json::String(text) => Value::Text((**text).into()),
            Json::Array(items) => Value::List(items.iter().map(Self::of_json).collect()),
            Json::Object(fields) => Value::Map(fields.iter().map(field).collect()),
        };
        Self { value, line: 1 }
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Int(number) => (*number).into(),
            Value::Float(number) => (*number).into(),
            Value::Text(text) | Value::Date(text) => (**text).into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(fields) => fields.iter().map(|field| (&*field.name, field.node.to_json())).collect(),
        }
    }

    /// For a message: what was found.
    pub(crate) fn describe(&self) -> String {
        match &self.value {
            Value::Null => "empty".into(),
            Value::Bool(flag) => format!("the boolean {flag}"),
            Value::Int(number) => format!("the number {number}"),
            Value::Float(number) => format!("the number {number:?}"),
            Value::Text(text) => format!("the text {:?}", crate::words::shorten(text, 60)),
            Value::Date(text) => format!("the date {text}"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        }
    }
}

/// Nodes are equal if they mean the same: lines and the order of fields do not count.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Text(a), Value::Text(b)) | (Value::Date(a), Value::Date(b)) => a == b,
            (Value::List(a), Value::List(b)) => a == b,
            (Value::Map(a), Value::Map(b)) => Arc::ptr_eq(a, b) || same_fields(a, b),
            _ => self.number().zip(other.number()).is_some_and(|(a, b)| a.total_cmp(&b).is_eq()),
        }
    }
}

fn same_fields(a: &[Field], b: &[Field]) -> bool {
    if a.len() != b.len() {
        return false;
    }
    if a.iter().zip(b).all(|(a, b)| a.name == b.name) {
        return a.iter().zip(b).all(|(a, b)| a.node == b.node);
    }
    let by_name: HashMap<&str, &Node> = b.iter().map(|field| (&*field.name, &field.node)).collect();
    a.iter().all(|field| by_name.get(&*field.name) == Some(&&field.node))
}
