//! `tracemill completions`

use std::process::Command;

use crate::support::{run, tracemill};

#[test]
fn each_shell_gets_a_script_with_the_flags_of_nested_commands() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = run(tracemill().args(["completions", shell])).expect_status(0).stdout;
        assert!(script.contains("benchmark-duration") && script.contains("only-sound"), "{shell}");
    }
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(tracemill "$@") COMP_CWORD=$#
        _tracemill tracemill "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}""#;
    for (typed, completed) in
        [("fore", "forecast"), ("results ing", "ingest"), ("results list --only-s", "--only-sound")]
    {
        let mut bash = Command::new("bash");
        bash.args(["-c", script, env!("CARGO_BIN_EXE_tracemill")]).args(typed.split(' '));
        assert_eq!(run(&mut bash).expect_status(0).stdout.trim(), completed);
    }
}
