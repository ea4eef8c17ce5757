use std::path::Path;

use serde_json::Value;

use crate::Error;

/// The `prompt`, or the first of the `turns`, of each line of JSON, and how many have another `category`.
pub fn read_prompts(path: &Path, category: &str) -> Result<(Vec<String>, usize), Error> {
    let bytes = fs_err::read(path)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    let refuse = |line: usize, what: &str| Error::Refused(format!("{}:{line}: {what}", path.display()));
    if is_damaged {
        return Err(refuse(1, "the file is not text; save it as JSON Lines in UTF-8"));
    }
    let (mut prompts, mut others) = (Vec::new(), 0);
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let row: Value =
            serde_json::from_str(line).map_err(|_| refuse(index + 1, "expected one JSON object on each line"))?;
        let prompt = row["prompt"].as_str().or(row["turns"][0].as_str());
        let prompt = prompt.ok_or_else(|| refuse(index + 1, "expected `prompt`, or a list of `turns`"))?;
        let own = row["category"].as_str().map(str::trim).filter(|own| !own.is_empty());
        let is_wanted = own.is_none_or(|own| own.eq_ignore_ascii_case(category));
        prompts.extend(is_wanted.then(|| prompt.to_owned()));
        others += usize::from(!is_wanted);
    }
    if prompts.is_empty() {
        Err(refuse(1, &format!("there is no prompt of the category `{category}`")))
    } else {
        Ok((prompts, others))
    }
}
