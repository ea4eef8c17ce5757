//! The plots of a forecast.

use serde::Serialize;

use crate::bundle::scripts;
use crate::page::page;

/// A page in one file. `forecast` is what `tracemill forecast --json` prints.
pub fn forecast_page(forecast: &impl Serialize) -> String {
    page("tracemill forecast", forecast, scripts!["forecast.js"])
}
