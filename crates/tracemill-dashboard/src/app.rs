//! The scripts of the dashboard's page.

use crate::bundle::{Script, scripts};

/// Each comes after those that it imports.
pub(crate) const SCRIPTS: &[Script] = scripts![
    "app/data.js",
    "app/metrics.js",
    "app/state.js",
    "offline/formulas.js",
    "offline/spline.js",
    "offline/pareto.js",
    "offline/scope.js",
    "offline/analyses.js",
    "offline/routes.js",
    "app/source.js",
    "app/controls.js",
    "app/axes.js",
    "app/series.js",
    "app/leaders.js",
    "app/traces.js",
    "app/selection.js",
    "app/quality.js",
    "app/export.js",
    "app/changelog.js",
    "views/frontier-chart.js",
    "views/frontier.js",
    "views/history.js",
    "views/best.js",
    "views/accuracy.js",
    "views/samples.js",
    "views/jobs.js",
    "views/sweeps.js",
    "views/run.js",
    "views/over-time.js",
    "views/distributions.js",
    "views/timeline.js",
    "views/point.js",
    "app/main.js",
];

#[cfg(test)]
mod tests {
    use super::SCRIPTS;
    use crate::page::SHARED;

    #[test]
    fn each_script_has_its_own_name_and_follows_its_imports() {
        let name = |path: &'static str| path.rsplit('/').next().unwrap();
        let mut seen = Vec::new();
        for script in SHARED.iter().chain(SCRIPTS) {
            let imports = script.source.lines().filter_map(|line| line.split_once("} from \"")?.1.strip_suffix("\";"));
            imports.for_each(|path| assert!(seen.contains(&name(path)), "{} imports {path}", script.path));
            assert!(!seen.contains(&name(script.path)), "two scripts are named like {}", script.path);
            seen.push(name(script.path));
        }
    }
}
