//! Made-up summaries, for the commands that only read.

use crate::bench::Bench;

/// Measured on an H100: see `scenarios/capacity.toml`.
pub const REAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/results/capacity-h100");
pub const ON_L4: &str = "gpu_name=NVIDIA L4|gpu_total_mib=22518";

/// Writes a `summary.csv` in `folder`. Each row is a case, its minimum, its peak, and other cells
/// as `column=value|...`. The margin is 200 MiB.
pub fn results(bench: &Bench, folder: &str, rows: &[(&str, u64, u64, &str)]) {
    let header =
        csv::Reader::from_path(format!("{REAL}/summary.csv")).unwrap().headers().unwrap().clone();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&header).unwrap();
    for &(case, minimum, peak, others) in rows {
        let usual = format!(
            "format=1|status=ok|method=intercept|device=cuda|gpu_index=0|\
             gpu_name=NVIDIA H100 80GB HBM3|gpu_total_mib=81079|driver_version=580|\
             minimum_mib={minimum}|safe_mib={minimum}|recommended_mib={}|peak_mib={peak}|\
             peak_mean_mib={peak}|peak_stddev_mib=0|context_mib=500|implicit_mib=100|\
             allocations_mib={}|repeats=3|trials=9|wall_s=1.5",
            minimum + 200,
            peak - 600
        );
        let cells = || {
            [("case", case)].into_iter().chain(
                others.split('|').chain(usual.split('|')).filter_map(|cell| cell.split_once('=')),
            )
        };
        writer
            .write_record(header.iter().map(|name| {
                cells().find(|(column, _)| *column == name).map_or("", |(_, value)| value)
            }))
            .unwrap();
    }
    bench.write(&format!("{folder}/summary.csv"), writer.into_inner().unwrap());
}

/// The cells of a case that has no answer.
pub fn failed(status: &str) -> String {
    format!("status={status}|minimum_mib=|safe_mib=|recommended_mib=|peak_mib=")
}
