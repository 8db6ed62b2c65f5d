//! What each code of the `warnings` column means to somebody who plans with the figure.

/// A code from a later version is only named.
pub fn meaning_of_warning(code: &str) -> &'static str {
    match code {
        "adapted" => "it asks for less on a smaller card, and may do less work there",
        "less_work" => "at its minimum it did less on the GPU, and may have skipped work",
        "rising" => "its memory was still rising at the end, so a longer run needs more",
        "whole_card" => "it was measured by the whole card's usage, which a neighbour can move",
        "peak_capped" => "--max held its peak down, so what it takes with no cap is unknown",
        "peak_varies" => "its peaks are far apart from run to run, so some runs may need more",
        "failing_window" => "it also fails above its minimum; the cap to ask for is above those failures",
        "unsteady" => "runs disagreed, and the answer is the high end",
        "collided" => "a copy failed beside others, so copies may share a file or a port",
        "flaky" => "it failed once with no sign that memory was the cause",
        "timeouts" => "some caps count as too small only because they timed out",
        "recommended_untried" => "the cap to ask for was above what could be tried",
        "left_running" => "it left a process running, whose need may be missing",
        "unobserved" => "its peak was only sampled, and may be higher",
        "ballast_disagrees" => "with the rest of the card really held, its minimum was another",
        "not_searched" => "a check ran it once, so it has a peak and no minimum",
        _ => "see the documentation of the minvram that wrote it",
    }
}
