//! Tells the faults that a change brings from those that its base already had.

use std::collections::HashMap;

use crate::fault::Fault;

/// Each old fault excuses one new one with the same file and message, if possible one with the same lines around it.
pub(super) fn only_new(mut faults: Vec<Fault>, old: &[Fault]) -> Vec<Fault> {
    let mut old: Vec<&Fault> = old.iter().collect();
    for lines_around in [Some(8), Some(1), Some(0), None] {
        let likeness = |fault: &Fault| {
            let (source, line) = (&fault.place.source, fault.place.line);
            let context = lines_around.map_or("", |around| source.lines(line.saturating_sub(around), line + around));
            (source.name.clone(), fault.message.clone(), context.to_owned())
        };
        let mut unmatched: HashMap<_, Vec<&Fault>> = HashMap::new();
        old.into_iter().for_each(|fault| unmatched.entry(likeness(fault)).or_default().push(fault));
        faults.retain(|fault| unmatched.get_mut(&likeness(fault)).and_then(Vec::pop).is_none());
        old = unmatched.into_values().flatten().collect();
    }
    faults
}
