//! Acceptance lengths, from a stand-in for vLLM's counters.

use std::sync::atomic::{AtomicU32, Ordering};

use super::mock;
use super::rig::Rig;

#[test]
fn the_acceptance_length_is_the_change_in_the_counters_in_each_mode() {
    static THOUGHT: AtomicU32 = AtomicU32::new(0);
    static BLURTED: AtomicU32 = AtomicU32::new(0);
    let url = mock::serve(|body| {
        let count = |asked: &AtomicU32, mode: &str| {
            let sign = format!(r#""chat_template_kwargs":{{"thinking":{mode},"enable_thinking":{mode},"own":1}}"#);
            asked.fetch_add(u32::from(body.contains(&sign)), Ordering::SeqCst)
        };
        let (on, off) = (count(&THOUGHT, "true"), count(&BLURTED, "false"));
        let counters = [
            ("drafts", 100 * (on + off)),
            ("draft_tokens", 300 * (on + off)),
            ("accepted_tokens", 149 * on + 80 * off),
        ];
        counters.map(|(name, count)| format!("vllm:spec_decode_num_{name}_total {}\n", 900 + count)).concat()
    });
    let rig = Rig::empty();
    rig.write("prompts", "\u{feff}{\"prompt\": \"a\"}\r\n\r\n{\"turns\": [\"b\"], \"category\": \"Coding \"}\r\n{\"prompt\": \"c\", \"category\": \"math\"}");
    rig.write("golden.yaml", "# Ours.\nowl:\n  thinking_on: {4: 3}\n");
    let idle = format!("acceptance --url {url} --model acme/Owl --prompts prompts -o golden.yaml");
    let line = format!(r#"{idle} --extra-body {{"chat_template_kwargs":{{"own":1}}}} --draft-length"#);
    assert_eq!(rig.json(&format!("{line} 3 --thinking on,off"), 0)[0]["drafts"], 200.0);
    let refusal = rig.run(&format!("{line} 4"), 1).stderr;
    assert!(refusal.contains("do not fit drafts of 4") && refusal.contains("leaving out 1 prompts"));
    assert!(rig.run(&format!("{line} 3,4"), 2).stderr.contains("give its command"));
    assert!(rig.run(&format!("{idle} --draft-length 3"), 1).stderr.contains("drafted nothing"));
    let golden = "# Ours.\nowl:\n  thinking_on:\n    3: 2.49\n    4: 3.0\n  thinking_off:\n    3: 1.8\n";
    assert_eq!(rig.read("golden.yaml"), golden);
}

#[test]
fn each_draft_length_gets_a_server_of_its_own() {
    let mut rig = Rig::empty();
    rig.variables.push(("SGLANG_SIMULATE_ACC_LEN", "3".to_owned()));
    rig.write("prompts", "{\"prompt\": \"a\"}");
    let serve = r#"echo "$1 $2$SGLANG_SIMULATE_ACC_LEN" >>drafts
echo "$1 $$ 0 $3 0" >>starts
setsid sleep 60 >stray 2>&1 & echo $! >>strays
[ $1 = 1 ] || exec "$TRACEMILL" sim --model owl --port $3 --fixed-pace --bytes-per-token 4"#;
    rig.program("serve", serve);
    let line = "acceptance --model owl --prompts prompts --max-tokens 2 --draft-length 1,2 -- serve";
    assert!(rig.run(&format!("{line} {{port}}"), 2).stderr.contains("does not use {draft_length}"));
    let errors = rig.run(&format!("{line} {{draft_length}} {{draft_tokens}} {{port}}"), 1).stderr;
    assert!(errors.contains("draft length 1: the server exited before it was ready"), "{errors}");
    // The simulated engine answers, but has no such counters.
    assert!(errors.contains("draft length 2: the server's counters show that it drafted nothing"), "{errors}");
    assert!(rig.read("drafts") == "1 2\n2 3\n" && !rig.starts()[1].is_listening());
    assert!(rig.read("strays").lines().all(|id| !std::path::Path::new("/proc").join(id).exists()));
}
