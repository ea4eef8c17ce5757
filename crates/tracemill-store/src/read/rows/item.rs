use jiff::civil::Date;

use crate::batch::{Listing, NewEval, NewPoint, NewRun};
use crate::model::run::{Change, JobCount};

/// What one row says.
pub(crate) enum Item {
    /// With the run that the row names, if it names one.
    OfRun(Part, Option<Box<NewRun>>),
    JobCount(Date, JobCount),
    Listing(Listing),
}

pub(crate) enum Part {
    Point(Box<NewPoint>),
    Eval(Box<NewEval>),
    JobCounts(Vec<JobCount>),
    Changelog { changes: Vec<Change>, append_only: bool, commit: Option<String> },
}
