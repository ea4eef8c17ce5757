//! Frontiers against a computation that compares every point with every other.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::json;
use tracemill_store::{Axes, Peak, Point, Prices, Pricing, Scope, Series, Stat, Tokens, Workload, X, Y, frontiers};

use crate::support::{Rig, assert_near, row, with};

/// Returns how many optimal points it checked.
pub(crate) fn check_every_pair_of_axes(points: &[Point], stat: Stat) -> usize {
    let (pricing, mut checked) = (Prices::built_in().pricing(None, None).expect("prices"), 0);
    for (&x, &y, &tokens) in
        X::ALL.iter().flat_map(|x| Y::ALL.iter().flat_map(move |y| Tokens::ALL.iter().map(move |t| (x, y, t))))
    {
        let axes = Axes { x, stat, y, tokens };
        let found = frontiers(points, axes, &pricing);
        assert_eq!(found.iter().map(|frontier| frontier.marks.len() + frontier.unplaced).sum::<usize>(), points.len());
        for frontier in found {
            let d = |point: &Point| point.deployment.hardware == frontier.series.hardware;
            let members: Vec<&Point> = points.iter().filter(|p| d(p) && Series::of(p) == frontier.series).collect();
            let optimal: Vec<_> = frontier.optimal().map(|mark| (mark.x, mark.y)).collect();
            assert_eq!(optimal, brute_force(&members, axes, &pricing), "{axes:?} of {}", frontier.series);
            checked += optimal.len();
        }
    }
    checked
}

fn brute_force(points: &[&Point], axes: Axes, pricing: &Pricing) -> Vec<(f64, f64)> {
    let place = |point: &Point, x: X| {
        let y = axes.y.of(axes.tokens, point, pricing.of(&point.deployment.hardware))?;
        Some((point.metrics.get(&x.metric(axes.stat)).filter(|&x| x > 0.0)?, y))
    };
    let placed: Vec<&Point> = points.iter().copied().filter(|point| place(point, axes.x).is_some()).collect();
    let wants_high_y = ![Y::Cost, Y::ProvisionedEnergy, Y::MeasuredEnergy].contains(&axes.y);
    let is_unbeaten = |point: &Point, x: X| {
        let wants_high_x = [X::Interactivity, X::NormalisedInteractivity].contains(&x);
        let Some((own_x, own_y)) = place(point, x) else { return false };
        !placed.iter().filter_map(|other| place(other, x)).any(|(other_x, other_y)| {
            let has_better_x = if wants_high_x { other_x > own_x } else { other_x < own_x };
            let has_better_y = if wants_high_y { other_y > own_y } else { other_y < own_y };
            let equal_y_stays = wants_high_y && !wants_high_x;
            (has_better_y && (has_better_x || other_x == own_x)) || (has_better_x && other_y == own_y && !equal_y_stays)
        })
    };
    let is_optimal = |point: &&Point| {
        is_unbeaten(point, axes.x)
            && (point.workload != Workload::Agentic || is_unbeaten(point, X::NormalisedInteractivity))
    };
    let mut optimal: Vec<_> =
        placed.iter().copied().filter(is_optimal).filter_map(|point| place(point, axes.x)).collect();
    optimal.sort_by(|a, b| a.0.total_cmp(&b.0));
    optimal.dedup();
    optimal
}

#[test]
fn random_points_with_many_ties_give_the_brute_force_frontiers() {
    let mut random = Pcg64::seed_from_u64(7);
    let mut rig = Rig::new();
    let rows: Vec<_> = (1..=400_u32)
        .map(|level| {
            let mut draw = |low: u32| random.random_range(low..7);
            let figures = json!({
                "hw": (["b200", "h100", "new1"][level as usize % 3]), "framework": format!("engine{}", level % 5),
                "scenario_type": if level % 2 == 0 { "agentic-coding" } else { "fixed" },
                "tput_per_gpu": draw(1), "output_tput_per_gpu": draw(0), "joules_per_total_token": draw(0),
                "power_valid": draw(0).min(1), "median_intvty": draw(0), "median_ttft": draw(0), "median_e2el": draw(1),
                "median_e2e_norm_intvty": f64::from(draw(1)) + f64::from(level) / 1000.0,
            });
            with(row(level, 1.0, 1.0), figures)
        })
        .collect();
    assert_eq!(rig.add("a", 1, &rows).points.added, 400);
    assert!(check_every_pair_of_axes(&rig.points(Scope::Latest), Stat::Median) > 1000);
}

#[test]
fn axes_follow_the_formulas_and_each_topology_has_its_peak() {
    let mut rig = Rig::new();
    let small = |row| with(row, json!({"tp": 4}));
    rig.add(
        "a",
        1,
        &[
            row(1, 1000.0, 90.0),
            row(2, 2000.0, 50.0),
            row(4, 1500.0, 20.0),
            small(row(1, 5.0, 3.0)),
            small(row(2, 6.0, 2.0)),
        ],
    );
    let (points, pricing) = (rig.points(Scope::Latest), Prices::built_in().pricing(Some("rental"), None).unwrap());
    let chart = |y| frontiers(&points, Axes { y, ..Axes::usual(points[0].workload) }, &pricing).remove(0);
    let expected = [
        (Y::Cost, 0.361_111),
        (Y::TokensPerDollar, 2_769_231.0),
        (Y::ThroughputPerMegawatt, 1_169_591.0),
        (Y::ProvisionedEnergy, 0.855),
        (Y::Throughput, 16_000.0),
    ];
    expected.into_iter().for_each(|(y, value)| assert_near(chart(y).at(50.0).map(|estimate| estimate.y), value));
    let chart = chart(Y::ThroughputPerGpu);
    let estimates = [70.0, 200.0].map(|x| chart.at(x).map(|estimate| (estimate.y, estimate.clamped)));
    assert_eq!(estimates, [Some((1500.0, false)), Some((1000.0, true))]);
    let peaks: Vec<_> = chart.marks.iter().filter_map(|mark| Some((mark.y, mark.peak?))).collect();
    assert_eq!(peaks, [(6.0, Peak::AtLastPoint), (2000.0, Peak::Reached)]);
}
