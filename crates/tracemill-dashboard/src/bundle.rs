//! Joins JavaScript modules into one script, since a page in one file cannot import and the build has no Node.
//!
//! A module may use `import { a, b } from "./path/name.js";`, and `export` before a `function` or a `const`, each at the
//! start of a line. File names must be unique.

/// A file under `assets`.
#[derive(Clone, Copy)]
pub(crate) struct Script {
    pub(crate) path: &'static str,
    pub(crate) source: &'static str,
}

/// The [`Script`]s at these paths under `assets`, as a slice.
macro_rules! scripts {
    ($($path:literal),+ $(,)?) => {
        &[$($crate::bundle::Script {
            path: $path,
            source: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/", $path)),
        }),+]
    };
}
pub(crate) use scripts;

/// Each module must come after those that it imports.
pub(crate) fn bundle<'a>(scripts: impl IntoIterator<Item = &'a Script>) -> String {
    let mut out = String::from("\"use strict\";\nconst modules = {};\n");
    for script in scripts {
        let mut exports = Vec::new();
        out += &format!("modules[{:?}] = (() => {{\n", file_name(script.path));
        for line in script.source.lines() {
            if let Some(declaration) = line.strip_prefix("export ") {
                let mut words = declaration.split([' ', '(']);
                exports.extend(words.find(|word| !["async", "function", "const"].contains(word)));
                out += declaration;
            } else if line.starts_with("import {") || line.starts_with("} from \"") {
                out += &import(line);
            } else {
                out += line;
            }
            out.push('\n');
        }
        out += &format!("return {{ {} }};\n}})();\n", exports.join(", "));
    }
    out
}

/// Takes a whole import, or the first or the last line of one.
fn import(line: &str) -> String {
    let line = line.replacen("import {", "const {", 1);
    match line.split_once(" from \"") {
        Some((names, path)) => format!("{names} = modules[{:?}];", file_name(path.trim_end_matches("\";"))),
        None => line,
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_keeps_its_own_scope() {
        let first = Script { path: "x/a.js", source: "export const one = 1;\nexport async function two() {}" };
        let second = Script {
            path: "b.js",
            source: "import { one } from \"./x/a.js\";\nimport {\n  two,\n} from \"./x/a.js\";",
        };
        let expected = "\"use strict\";\nconst modules = {};\n\
            modules[\"a.js\"] = (() => {\nconst one = 1;\nasync function two() {}\nreturn { one, two };\n})();\n\
            modules[\"b.js\"] = (() => {\nconst { one } = modules[\"a.js\"];\n\
            const {\n  two,\n} = modules[\"a.js\"];\nreturn {  };\n})();\n";
        assert_eq!(bundle([&first, &second]), expected);
    }
}
