//! lm-eval's command, and the tasks and the patch that make it grade as InferenceX does.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;

use super::exam::Exam;
use crate::files;
use crate::word::{Word, own_words};

pub(super) const PROGRAM: &str = "lm_eval";
pub(super) const INSTALL: &str = "pip install 'lm-eval[api]'";
const FOLDER: &str = "tools";
const TOOLS: [(&str, &str); 4] = [
    ("sitecustomize.py", include_str!("tools/sitecustomize.py")),
    ("gsm8k.yaml", include_str!("tools/gsm8k.yaml")),
    ("gpqa.yaml", include_str!("tools/gpqa.yaml")),
    ("gpqa.py", include_str!("tools/gpqa.py")),
];

pub(super) fn command(exam: &Exam, url: &Word, folder: &Word) -> Result<Vec<Word>, String> {
    let Exam { concurrency, context_tokens, .. } = *exam;
    if exam.model.contains(',') || url.as_str().contains(',') {
        return Err("lm-eval cannot be given a model or a URL with a comma; serve it under another name".to_owned());
    }
    let output_tokens = if context_tokens <= 4096 { context_tokens / 2 } else { (context_tokens - 4096).min(16_384) };
    let model_args = format!(
        "model={},base_url={}/v1/chat/completions,eos_string=</s>,max_retries=5,num_concurrent={concurrency},\
         timeout=1800,tokenized_requests=False,max_length={context_tokens}",
        Word::of(&exam.model).as_str(),
        url.as_str()
    );
    let task = match &*exam.task {
        own @ ("gsm8k" | "gpqa") => Word::own(format!("{}/{FOLDER}/{own}.yaml", folder.as_str())),
        other => Word::of(other),
    };
    let mut words = vec![Word::of(exam.program.as_deref().unwrap_or(PROGRAM))];
    words.extend(own_words("--model local-chat-completions --apply_chat_template --log_samples --tasks"));
    words.push(task);
    words.extend(own_words(&format!("--gen_kwargs max_tokens={output_tokens},temperature=0,top_p=1 --model_args")));
    words.extend([Word::own(model_args), Word::own("--output_path"), folder.clone()]);
    words.extend(exam.limit.iter().flat_map(|limit| own_words(&format!("--limit {limit}"))));
    words.extend(exam.args.iter().map(Word::of));
    Ok(words)
}

pub(super) fn check(exam: &Exam, workspace: &Path, folder: &Path) -> Result<(), String> {
    // It splits the path of a task at commas and reads it as a pattern, and Python splits its own path at colons.
    if folder.to_string_lossy().contains([',', ':', '[', '*', '?']) {
        return Err(format!("lm-eval cannot work in {}; give an --output without `,:[*?`", folder.display()));
    }
    let absent = exam.task.split(',').find(|task| task.ends_with(".yaml") && !workspace.join(task).exists());
    absent.filter(|task| !task.contains(['*', '?', '['])).map_or(Ok(()), |task| Err(format!("there is no file {task}")))
}

/// The files stay with the results, as the record of what was asked.
pub(super) fn prepare(folder: &Path, command: &mut Command) -> io::Result<()> {
    let tools = folder.join(FOLDER);
    TOOLS.iter().try_for_each(|(name, text)| files::write_durable(&tools.join(name), text.as_bytes()))?;
    let given = command.get_envs().find(|(name, _)| *name == "PYTHONPATH").and_then(|(_, value)| value);
    let mut path = tools.into_os_string();
    if let Some(rest) = given.map(OsStr::to_owned).or_else(|| std::env::var_os("PYTHONPATH")) {
        path.extend([":".into(), rest]);
    }
    command.env("PYTHONPATH", path);
    Ok(())
}
