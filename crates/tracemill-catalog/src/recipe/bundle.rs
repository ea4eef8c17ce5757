//! A bundle is a `base` with variants. A selector picks some, and each is merged over the base.

use std::collections::HashMap;
use std::sync::Arc;

use crate::pattern::Pattern;
use crate::words::{join, suggest};
use crate::yaml::{Field, Node, Value};

const OVERRIDE: &str = "override_";
const ZIP: &str = "zip_override_";

/// Why a selector gives no recipe.
pub(super) struct Unselectable {
    pub message: String,
    pub fix: String,
    /// The line in the recipe that is at fault, if it is not the selector.
    pub line: Option<u32>,
}

fn unselectable<T>(message: String, fix: &str, line: Option<u32>) -> Result<T, Unselectable> {
    Err(Unselectable { message, fix: fix.to_owned(), line })
}

/// The variants that `selector` names, each with the selector for it alone. A plain file is its only variant.
pub(super) fn select(file: &Node, selector: Option<&str>) -> Result<Vec<(Option<String>, Node)>, Unselectable> {
    let Some(base) = file.get("base") else {
        return match selector {
            None => Ok(vec![(None, file.clone())]),
            Some(selector) => {
                unselectable(format!("has no `base`, so `{selector}` selects nothing"), "remove the selector", None)
            }
        };
    };
    if !base.is_map() {
        return unselectable(
            "has a `base` that is not a mapping".into(),
            "indent the recipe under `base`",
            Some(base.line),
        );
    }
    let base = file.get("schema").map_or_else(|| base.clone(), |schema| base.with(&["schema"], Some(schema.clone())));
    let is_variant = |field: &&Field| field.name.starts_with(OVERRIDE) || field.name.starts_with(ZIP);
    let mut blocks: Vec<&Field> = file.fields().iter().filter(is_variant).collect();
    blocks.sort_by_key(|field| &field.name);
    let names: Vec<&str> = blocks.iter().map(|field| &*field.name).collect();
    let (name, index) = match selector {
        Some("base") => return Ok(vec![(Some("base".to_owned()), base)]),
        None if blocks.is_empty() => {
            return unselectable("has only a `base`, which must be selected".into(), "add `:base` to the path", None);
        }
        None => ("*", None),
        Some(selector) => split_index(selector),
    };
    let pattern = Pattern::shell(name);
    let mut variants = Vec::new();
    for block in blocks.iter().filter(|block| pattern.matches(&block.name)) {
        variants.extend(expand(&base, block)?);
    }
    if variants.is_empty() {
        let otherwise = format!("its variants are: {}", join(["base"].iter().chain(&names), ", "));
        return unselectable(format!("has no variant `{name}`"), &suggest(name, names, &otherwise), None);
    }
    match index {
        None => Ok(variants),
        Some(index) if index < variants.len() => Ok(vec![variants.swap_remove(index)]),
        Some(index) => {
            let fix = format!("use an index from 0 to {}", variants.len() - 1);
            unselectable(format!("has no variant `{name}[{index}]`"), &fix, None)
        }
    }
}

fn split_index(selector: &str) -> (&str, Option<usize>) {
    let indexed = || {
        let (name, index) = selector.strip_suffix(']')?.rsplit_once('[')?;
        (name.starts_with(ZIP) && !Pattern::is_shell(name)).then_some((name, Some(index.parse().ok()?)))
    };
    indexed().unwrap_or((selector, None))
}

fn expand(base: &Node, block: &Field) -> Result<Vec<(Option<String>, Node)>, Unselectable> {
    if !block.node.is_map() && !block.node.is_null() {
        return unselectable(
            format!("has a `{}` that is not a mapping", block.name),
            "indent its fields under it",
            Some(block.line),
        );
    }
    let named = |recipe: Node, has_own_name: bool, suffix: &str| {
        let base_name = base.get("name").and_then(Node::text).unwrap_or("unnamed");
        let name = Node::of_text(&format!("{base_name}_{suffix}"), block.line);
        if has_own_name { recipe } else { recipe.with(&["name"], Some(name)) }
    };
    let own_name = block.node.get("name");
    let Some(group) = block.name.strip_prefix(ZIP) else {
        let recipe = named(merge(base, &block.node), own_name.is_some(), &block.name[OVERRIDE.len()..]);
        return Ok(vec![(Some(block.name.to_string()), recipe)]);
    };
    let variants = (0..zip_length(block)?).map(|index| {
        let recipe = merge(base, &slice(&block.node, index));
        let recipe = named(recipe, own_name.is_some_and(Node::is_list), &format!("{group}_{index}"));
        (Some(format!("{}[{index}]", block.name)), recipe)
    });
    Ok(variants.collect())
}

/// The one length of a zip group's lists, leaving aside those with one element.
fn zip_length(group: &Field) -> Result<usize, Unselectable> {
    let (mut length, mut pending) = (None, vec![group]);
    let name = &group.name;
    while let Some(field) = pending.pop() {
        pending.extend(field.node.fields().iter().rev());
        if !field.node.is_list() {
            continue;
        }
        length = match (length, field.node.items().len()) {
            (_, 0) => {
                let message = format!("has an empty list `{}` in `{name}`", field.name);
                return unselectable(message, "give it one value, or one for each variant", Some(field.line));
            }
            (None | Some(1), own) => Some(own),
            (Some(common), own) if own == 1 || own == common => length,
            (Some(common), own) => {
                let message =
                    format!("has {own} values for `{}` in `{name}`, where other lists have {common}", field.name);
                return unselectable(message, "give each list one value, or one for each variant", Some(field.line));
            }
        };
    }
    length.map_or_else(
        || unselectable(format!("has no list in `{name}`"), "make it a plain override", Some(group.line)),
        Ok,
    )
}

fn slice(node: &Node, index: usize) -> Node {
    match &node.value {
        Value::List(items) => items.get(index).or(items.first()).unwrap_or(node).clone(),
        Value::Map(fields) => Node::of_fields(
            fields.iter().map(|field| Field { node: slice(&field.node, index), ..field.clone() }),
            node.line,
        ),
        _ => node.clone(),
    }
}

/// Mappings merge, a null deletes its key, and anything else replaces.
pub(super) fn merge(base: &Node, over: &Node) -> Node {
    let mut changes: HashMap<&Arc<str>, &Field> = over.fields().iter().map(|field| (&field.name, field)).collect();
    let mut fields = Vec::new();
    for field in base.fields() {
        fields.extend(match changes.remove(&field.name) {
            None => Some(field.clone()),
            Some(change) if change.node.is_null() => None,
            Some(change) if change.node.is_map() && field.node.is_map() => {
                Some(Field { node: merge(&field.node, &change.node), ..change.clone() })
            }
            Some(change) => Some(change.clone()),
        });
    }
    let added = over.fields().iter().filter(|field| changes.contains_key(&field.name) && !field.node.is_null());
    Node::of_fields(fields.into_iter().chain(added.cloned()), base.line)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::source::Source;
    use crate::yaml::Document;

    const BUNDLE: &str = "
base: {name: b, keep: null, r: {n: 1, list: [1, 2], gone: x}}
override_z: {r: {gone: null, list: [3]}}
override_a: {name: own}
zip_override_g: {r: {n: [5, 6], list: [[7, 8]], gone: all}}
zip_override_named: {name: [p, q]}
";

    fn select(file: &str, selector: Option<&str>) -> Result<Vec<Value>, String> {
        let root = Document::parse(Source::new("r.yaml", file)).root.unwrap();
        let variants = super::select(&root, selector).map_err(|error| error.message)?;
        Ok(variants.iter().map(|(_, node)| node.to_json()).collect())
    }

    fn names(selector: Option<&str>) -> Vec<Value> {
        select(BUNDLE, selector).unwrap().iter().map(|recipe| recipe["name"].clone()).collect()
    }

    #[test]
    fn selectors_pick_and_name_variants() {
        assert_eq!(names(None), ["own", "b_z", "b_g_0", "b_g_1", "p", "q"]);
        assert_eq!(names(Some("base")), ["b"]);
        assert_eq!(names(Some("zip_override_g")), ["b_g_0", "b_g_1"]);
        assert_eq!(names(Some("*_?")), ["own", "b_z", "b_g_0", "b_g_1"]);
    }

    #[test]
    fn variants_merge_over_the_base() {
        let only = |selector| select(BUNDLE, Some(selector)).unwrap().remove(0);
        assert_eq!(only("override_z"), json!({"name": "b_z", "keep": null, "r": {"n": 1, "list": [3]}}));
        assert_eq!(only("zip_override_g[1]")["r"], json!({"n": 6, "list": [7, 8], "gone": "all"}));
    }

    #[test]
    fn bad_selectors_and_groups_are_refused() {
        let cases = [
            (BUNDLE, "zip_override_g[2]", "no variant `zip_override_g[2]`"),
            (BUNDLE, "ba*", "no variant `ba*`"),
            (BUNDLE, "override_a[0]", "no variant"),
            ("name: plain", "base", "has no `base`"),
            ("base: {}\nzip_override_g: {a: [1, 2], b: [1, 2, 3]}", "zip_override_g", "3 values for `b`"),
            ("base: {}\nzip_override_g: {a: []}", "zip_override_g", "empty list"),
            ("base: {}\nzip_override_g: {a: 1}", "zip_override_g", "no list"),
        ];
        for (file, selector, message) in cases {
            assert!(select(file, Some(selector)).unwrap_err().contains(message), "{selector}");
        }
    }
}
