//! `[sweep]` in `tracemill.toml`.

use super::rig::{Rig, entry, fixed};

#[test]
fn a_check_finds_each_mistake_on_its_line() {
    let rig = Rig::with(&entry("owl", "vllm", &fixed("1")), "\u{feff}[catalog]\r\n[sweep]\r\njobs = 4.0");
    rig.run("check", 0);
    let cases = [
        ("[sweep]\njobs = 0", 2, "expected a whole number from 1"),
        ("[sweep]\n\nretrys = 1", 3, "unknown field `retrys`"),
        ("[sweep]\njobs = 1\nfixed-args = ['--tokeniser=x']", 3, "unexpected argument '--tokeniser'"),
        ("[[sweep.launcher]]\ncommand = 'vllm serve'", 2, "write a list"),
        ("[[sweep.launcher]]\npreset = 'trt'", 2, "unknown variant `trt`"),
        (
            "[[sweep.launcher]]\nkeys = ['elk']\n[[sweep.launcher]]\nargs = ['{modle}']",
            3,
            "`{modle}` is no placeholder",
        ),
        ("\n[[sweep.launcher]]\ncommand = ['sh', '-c', 'serve {model}']", 2, "would become shell text"),
        ("[[sweep.launcher]]\nkeys = ['elk']\nagentic-args = ['--concurrency=2']", 1, "sets --concurrency"),
    ];
    for (text, line, message) in cases {
        rig.write("tracemill.toml", text);
        let printed = rig.run("check", 1).stdout;
        let signs = ["sweep-settings", &format!("tracemill.toml:{line}\n"), message];
        assert!(signs.iter().all(|sign| printed.contains(sign)), "{printed}");
    }
    rig.write("tracemill.toml", cases[0].0);
    assert!(rig.sweep("", 2).stderr.contains("tracemill.toml:2"));
}
