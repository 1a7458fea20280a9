// SPDX-License-Identifier: GPL-2.0

//! What both fuzzers do with their input.

use c4iwstat::View;

const VIEWS: [View; 7] = [
    View::Overview,
    View::Endpoints,
    View::Stats,
    View::Failures,
    View::Health,
    View::Check,
    View::Metrics,
];

/// Reads `saved` for the view that `choice` picks, and shows it in each format. Only a panic, a
/// hang or too much memory fails: the input may be refused.
pub fn read_and_show(saved: &[u8], choice: usize) {
    let view = VIEWS[choice % VIEWS.len()];
    let Ok(reports) = c4iwstat::read_saved("input", saved, view) else {
        return;
    };
    c4iwstat::show_reports(&reports, view);
    c4iwstat::show_metrics(&reports);
    serde_json::to_string(&reports).expect("every report can be written as JSON");
}
