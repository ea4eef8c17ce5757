use clap::{Arg, ArgAction};

/// For a command with so many flags that `--help` lists only the common ones. It needs `disable_help_flag`.
pub(crate) fn help_flags() -> [Arg; 2] {
    let flag = |name: &'static str| Arg::new(name).long(name).help_heading(None::<&str>);
    [
        flag("help").short('h').action(ArgAction::HelpShort).help("Print the common flags"),
        flag("help-all").action(ArgAction::HelpLong).help("Print every flag"),
    ]
}
