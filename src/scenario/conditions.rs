//! What a trial had to do to pass, as one cell of the summary.

use super::options::Options;
use crate::io::secrets;
use humantime::format_duration;
use itertools::Itertools;

impl Options {
    /// The `conditions` column: `KEY=VALUE` or `KEY`, with semicolons between them. The command of
    /// `--prepare` is left out, since a command can hold a secret.
    pub fn conditions(&self) -> String {
        let pass = if self.allow_partial { "allow_partial" } else { "whole_job" };
        let required = Some(self.require.iter().join(" and ")).filter(|all| !all.is_empty());
        let all = [
            Some(format!("pass={pass}")),
            self.expect.as_ref().map(|pattern| format!("expect={pattern}")),
            self.reject.as_ref().map(|pattern| format!("reject={pattern}")),
            self.max_slowdown.map(|factor| format!("max_slowdown={factor}")),
            required.map(|all| format!("require={all}")),
            self.r#for.map(|time| format!("for={}", format_duration(time))),
            self.engine_args.as_ref().map(|it| format!("engine_args={}", secrets::hide_keys(it))),
            self.cold.then(|| "cold".into()),
            self.prepare.as_ref().map(|_| "prepare".into()),
            self.load.as_ref().map(|_| format!("settle={}", format_duration(self.settle))),
        ];
        let measures =
            self.measure.iter().map(|each| format!("measure {}={}", each.name, each.pattern));
        // A semicolon within a pattern is written as an escape, which a regular expression reads alike.
        all.into_iter().flatten().chain(measures).map(|each| each.replace(';', r"\x3b")).join(";")
    }
}
