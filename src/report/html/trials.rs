//! One case's charts: its trials by cap, its memory over time, and its speed against the cap.

use super::{needs, predicted};
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::io::words::{counted, figure};
use crate::judge::Outcome;
use crate::render::chart::{Axis, Mark, Plane};
use crate::results::{History, PastTrial, Summary};
use itertools::Itertools;
use maud::{Markup, html};

/// How many slots a timeline is reduced to. A chart is only some 400 pixels wide.
const TIME_SLOTS: f64 = 200.0;

/// Draws the charts for `row`. `None` for a case with no trial under a cap.
pub fn charts(row: &Summary, history: &History) -> Result<Option<Markup>, Failure> {
    let own = history
        .trials(&row.case)
        .iter()
        .filter(|trial| trial.method == row.method && trial.outcome != Outcome::Stopped);
    let own = own
        .filter(|trial| trial.gpu_index.is_none() || trial.gpu_index == row.gpu_index)
        .collect_vec();
    let capped = own.iter().filter_map(|&trial| Some((trial.cap_mib?, trial))).collect_vec();
    if capped.is_empty() {
        return Ok(None);
    }
    let caps_whole_process = row.method.abilities().caps_whole_process;
    let passes = || own.iter().copied().filter(|trial| trial.outcome == Outcome::Pass);
    let controls = || passes().filter(|trial| trial.cap_mib.is_none());
    let at_minimum = passes().filter(|trial| {
        trial.cap_mib.is_some() && (trial.cap_mib >= row.minimum_mib || !caps_whole_process)
    });
    let highest_control = controls().min_by_key(|trial| std::cmp::Reverse(trial.peak_mib));
    let lowest_pass = at_minimum.min_by_key(|trial| trial.cap_mib);
    let mut timelines = Vec::new();
    for trial in highest_control.into_iter().chain(lowest_pass) {
        let points = history.timeline(trial)?;
        if !points.is_empty() {
            timelines.push((trial, points));
        }
    }
    let sizes = capped.iter().map(|&(cap, _)| cap).chain(row.recommended_mib).chain(row.peak_mib);
    let caps = Axis::up_to(sizes.map(|mib| mib as f64));
    let cap_title = if !caps_whole_process { "the framework's own limit, MiB" } else { "cap, MiB" };
    Ok(Some(html! {
        (needs::chart(row, caps, if caps_whole_process { "MiB" } else { cap_title }))
        (cap_axis(row, &capped, caps, cap_title))
        div.pair {
            @if !timelines.is_empty() { (over_time(&timelines)) }
            (run_time(
                &capped,
                controls().map(|trial| trial.wall_s).reduce(f64::min),
                caps,
                cap_title,
            ))
            @for (name, &control) in &row.control_figures.0 {
                (trade_off(name, &capped, control, caps, cap_title))
            }
        }
    }))
}

fn mark(outcome: Outcome) -> Mark {
    match outcome {
        Outcome::Pass => Mark::Pass,
        Outcome::TooSmall => Mark::Fail,
        _ => Mark::Odd,
    }
}

/// Draws each trial at its cap, as passed or failed, with the answer and any failing windows.
fn cap_axis(row: &Summary, trials: &[(Mib, &PastTrial)], axis: Axis, title: &str) -> Markup {
    let (windows, at) = (row.failing_windows(), |mib: Mib| axis.across((mib as f64).min(axis.end)));
    let tallies = trials
        .iter()
        .map(|&(cap, trial)| (cap, mark(trial.outcome), trial.outcome.words()))
        .sorted()
        .dedup_with_count();
    let flags = if row.method.abilities().caps_whole_process {
        [
            (if row.needs_mib.0.is_some() { "highest need" } else { "minimum" }, row.minimum_mib),
            ("ask for", row.recommended_mib),
        ]
    } else {
        [("limit to set", row.framework_mib), ("", None)]
    };
    // Both labels point to the side with room, and neither crosses the other's line.
    let is_late = flags.iter().filter_map(|(_, mib)| *mib).any(|mib| mib as f64 > 0.6 * axis.end);
    let tops = if is_late { [-6, -22] } else { [-22, -6] };
    html! {
        figure {
            figcaption { "Each trial, by its cap" }
            div.plot.strip { svg role="img" aria-label="The caps that passed and failed" {
                @for &(from, to) in &windows {
                    @let width = at(to.min(axis.end as Mib).saturating_sub(from));
                    rect.window x=(at(from)) width=(width) height="100%" {
                        title { "fails from " (from) " to " (to) " MiB" }
                    }
                }
                (predicted::bands(row, axis))
                @for (name, y) in [("passed", "30%"), ("failed", "70%")] {
                    line.rule x1="0" x2="100%" y1=(y) y2=(y) {}
                    text.end x="-8" y=(y) dy="4" { (name) }
                }
                @for ((name, mib), top) in flags.into_iter().zip(tops) { @if let Some(mib) = mib {
                    line.flag x1=(at(mib)) x2=(at(mib)) y1=(top - 10) y2="100%" {}
                    text.label.end[is_late] x=(at(mib)) y=(top) dx=(if is_late { -5 } else { 5 }) {
                        (name) " " tspan { (mib) }
                    }
                } }
                @for (count, (cap, mark, words)) in tallies {
                    @let title = format!("{cap} MiB: {words}, {}", counted(count as u64, "trial"));
                    (mark.at(&at(cap), if mark == Mark::Pass { "30%" } else { "70%" }, title))
                }
                (axis.along_the_bottom(title))
            } }
            p.key {
                (Mark::Pass.key("passed")) (Mark::Fail.key("out of memory"))
                @if trials.iter().any(|(_, trial)| mark(trial.outcome) == Mark::Odd) {
                    (Mark::Odd.key("degraded, timed out or failed otherwise"))
                }
                @if !windows.is_empty() {
                    span {
                        i.swatch.failing {} "fails above its minimum: "
                        (windows.iter().map(|(from, to)| format!("{from} to {to}")).join(", "))
                    }
                }
                (predicted::key(row))
            }
        }
    }
}

/// Draws the memory that each trial in `timelines` held over time.
fn over_time(timelines: &[(&PastTrial, Vec<(f64, Mib)>)]) -> Markup {
    let points = || timelines.iter().flat_map(|(_, points)| points);
    let times =
        points().map(|point| point.0).chain(timelines.iter().map(|(trial, _)| trial.wall_s));
    let plane =
        Plane { x: Axis::up_to(times), y: Axis::up_to(points().map(|point| point.1 as f64)) };
    let class = |trial: &PastTrial| if trial.cap_mib.is_some() { "capped" } else { "free" };
    let lines = html! {
        @for (trial, points) in timelines {
            (plane.line(class(trial), steps(points, plane.x.end, trial.wall_s)))
        }
    };
    html! {
        figure {
            figcaption { "Memory over time" }
            (plane.draw(("seconds", "MiB"), "Memory held during a run", lines))
            p.key { @for (trial, _) in timelines { span {
                i class={ "swatch " (class(trial)) } {}
                (trial.cap_mib.map_or("with no cap".into(), |cap| format!("under {cap} MiB")))
                @if let Some(peak) = trial.peak_mib { ", peak " (peak) }
            } } }
        }
    }
}

/// Turns a timeline into a stepped line up to `end`, on which each level holds until the next.
/// Within one time slot of the axis's `span`, only the highest and the last level are kept.
fn steps(points: &[(f64, Mib)], span: f64, end: f64) -> Vec<(f64, f64)> {
    let slot = |point: &(f64, Mib)| (TIME_SLOTS * point.0 / span) as u64;
    let (mut line, mut level) = (vec![(0.0, 0.0)], 0.0);
    for chunk in points.chunk_by(|left, right| slot(left) == slot(right)) {
        let ((time, _), (_, last)) = (chunk[0], chunk[chunk.len() - 1]);
        let highest = chunk.iter().map(|point| point.1).max().unwrap_or(last);
        line.extend([(time, level), (time, highest as f64), (time, last as f64)]);
        level = last as f64;
    }
    line.push((end.max(line[line.len() - 1].0), level));
    line
}

/// Draws each trial's run time against its cap, with a line at the `control`'s seconds.
fn run_time(
    trials: &[(Mib, &PastTrial)],
    control: Option<f64>,
    caps: Axis,
    cap_title: &str,
) -> Markup {
    let plane = Plane {
        x: caps,
        y: Axis::up_to(
            trials.iter().map(|(_, trial)| trial.wall_s).chain(control).map(|it| 1.1 * it),
        ),
    };
    let marks = html! {
        @if let Some(seconds) = control { (plane.level(seconds, "")) }
        @for (cap, trial) in trials {
            @let title = format!("{cap} MiB: {:.1} s", trial.wall_s);
            (mark(trial.outcome).at(&caps.across(*cap as f64), &plane.y.down(trial.wall_s), title))
        }
    };
    html! {
        figure {
            figcaption { "Run time against cap" }
            (plane.draw((cap_title, "s"), "Each trial's run time", marks))
            p.key {
                @if let Some(seconds) = control {
                    span { i.swatch.level {} (format!("quickest with no cap, {seconds:.1} s")) }
                }
                @if trials.iter().any(|(_, trial)| trial.copies > Some(1)) {
                    span { "Trials side by side slow each other." }
                }
            }
        }
    }
}

/// Draws the workload's own figure `name` against the cap, with a line at the `control`'s.
fn trade_off(
    name: &str,
    trials: &[(Mib, &PastTrial)],
    control: f64,
    caps: Axis,
    cap_title: &str,
) -> Markup {
    let point = |&(cap, trial): &(Mib, &PastTrial)| {
        Some((cap, mark(trial.outcome), *trial.figures.0.get(name)?))
    };
    let points = trials.iter().filter_map(point).collect_vec();
    let values = points.iter().map(|point| point.2).chain([control]);
    let plane = Plane { x: caps, y: Axis::up_to(values.map(|value| 1.1 * value)) };
    // The axis starts at zero, so a negative figure is drawn there.
    let marks = html! {
        (plane.level(control.max(0.0), ""))
        @for &(cap, mark, value) in &points {
            @let title = format!("{cap} MiB: {}", figure(value));
            (mark.at(&caps.across(cap as f64), &plane.y.down(value.max(0.0)), title))
        }
    };
    html! {
        figure {
            figcaption { (name) " against cap" }
            (plane.draw((cap_title, ""), "The figure that each trial printed", marks))
            p.key { span { i.swatch.level {} "with no cap, " (figure(control)) } }
        }
    }
}
