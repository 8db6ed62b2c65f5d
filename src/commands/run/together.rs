//! `minvram run --together` and `--copies`: whether several programs fit one cap at the same time.

use super::alone::Sharer;
use crate::cap::CapMethod;
use crate::cards::Target;
use crate::io::console;
use crate::io::exit::{self, Failure, Status};
use crate::io::size::Mib;
use crate::io::words::{counted, or_empty, wrapped};
use crate::judge::together::{self, ProgramNames};
use crate::judge::{JudgedTrial, Outcome, Standard};
use crate::results::tables::together::shares;
use crate::results::{
    FORMAT, FigureCell, Folder, TogetherRow, TogetherVerdict, TrialFiles, TrialName, TrialRow,
    rounded, serve_lines,
};
use crate::session::PreparedCase;
use crate::system::interrupt;
use crate::trial::{self, Ending, Member, Runner, SharedGpu, SharedRun, Trial};
use crate::warnings::StoredCodes;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::time::Duration;

/// The programs to run, and the cap that they share.
pub struct Together<'a> {
    /// Each copy's number, with its case.
    pub programs: Vec<(u32, &'a PreparedCase<'a>)>,
    pub cap: Mib,
    pub like: Option<&'a Target>,
    /// Whether to print a table. Without `--together`, standard output is left to the programs.
    pub prints_shares: bool,
}

impl Together<'_> {
    /// Runs the programs, and prints each one's share. With a `folder`, their output goes there.
    pub fn run(&self, capper: &mut dyn CapMethod, mut folder: Option<Folder>) -> Result<()> {
        let runners = self.programs.iter().map(|(_, it)| Runner::new(&it.machine, &it.program));
        let runners: Vec<_> = runners.try_collect()?;
        let (mut members, mut files) = (Vec::new(), Vec::new());
        for (position, (runner, (_, prepared))) in runners.iter().zip(&self.programs).enumerate() {
            let trial = Trial::of(&prepared.case.options);
            let mut member = Member { runner, trial, on_sample: Box::new(|_| Ok(())) };
            if let Some(folder) = &folder {
                let TrialFiles { name, log, mut timeline, .. } = folder.next_trial(position)?;
                member.trial.log = Some(log);
                member.on_sample = Box::new(move |sample| timeline.add(sample));
                files.push(name);
            }
            members.push(member);
        }
        let run = trial::run_within(capper, self.cap, members)?;
        interrupt::check()?;

        super::single::warn_if_dropped(self.like, &run.each);
        let names = self.names();
        let judged = self.judge(&run, &names, &runners, capper).map_err(exit::failure);
        interrupt::check()?;
        let (verdict, result) = self.verdict(&judged, &names);
        if !self.prints_shares {
            result?;
            self.note_peaks(&run, &names);
            return Ok(());
        }
        let judged = judged.unwrap_or_default();
        let reason = or_empty(result.as_ref().err().map(|it| it.reason().headline().to_owned()));
        let rows = self.rows(&run, verdict, &reason, &files)?;
        if let Some(folder) = &mut folder {
            for (position, name) in files.iter().enumerate() {
                let row = self.trial_row(
                    &run,
                    position,
                    judged.get(position),
                    &rows[position],
                    name.clone(),
                );
                folder.add_trial(&row.case, &row, Duration::ZERO, [].into(), ().into())?;
            }
            folder.write_rows(&rows)?;
        }
        if verdict != TogetherVerdict::NotMeasured {
            console::say(shares(&rows).text())?;
        }
        if run.gpus.len() > 1 {
            console::say(wrapped(
                &format!(
                    "\nThey used {} GPUs, and the cap held on each. The shares are those on the fullest.",
                    run.gpus.len()
                ),
                100,
            ))?;
        }
        if let Some(folder) = &folder {
            let why = together::first_failure(&run).map(|at| {
                format!(
                    "The output of {}: {}\n",
                    names.each[at],
                    folder.path.join(&files[at].log).display()
                )
            });
            console::say(format_args!(
                "\n{}Results: {}",
                why.unwrap_or_default(),
                folder.path.display()
            ))?;
        }
        let lines = serve_lines(rows.iter().map(|row| (&*row.case, &row.serve_line)));
        if let Some(lines) = lines.filter(|_| result.is_ok()) {
            console::say(format_args!("\n{lines}"))?;
        }
        Ok(result?)
    }

    /// Says what the programs held together, on each GPU.
    fn note_peaks(&self, run: &SharedRun, names: &ProgramNames) {
        for gpu @ SharedGpu { index, peak, .. } in &run.gpus {
            let apart = match gpu.total() {
                sum if sum > *peak => format!(", and their own peaks add up to {sum}"),
                _ => String::new(),
            };
            console::note(format_args!(
                "minvram: {} passed within {} MiB; together they peaked at {peak} MiB on GPU \
                 {index}{apart}",
                names.all, self.cap
            ));
        }
    }

    /// What messages call the programs, together and one by one.
    fn names(&self) -> ProgramNames {
        let count = self.programs.len();
        if !self.prints_shares {
            let each = (1..=count).map(|number| format!("copy {number}")).collect();
            return ProgramNames { all: format!("{count} copies"), each };
        }
        let has_copies = self.programs.iter().any(|&(copy, _)| copy > 1);
        let name = |(copy, prepared): &(u32, &PreparedCase)| match has_copies {
            true => format!("copy {copy} of {}", prepared.case.name),
            false => prepared.case.name.to_string(),
        };
        let all = counted(count as u64, "program");
        ProgramNames { all, each: self.programs.iter().map(name).collect() }
    }

    /// Judges their memory, and then each one's job and output. The trials are in the run's order.
    fn judge(
        &self,
        run: &SharedRun,
        names: &ProgramNames,
        runners: &[Runner],
        capper: &mut dyn CapMethod,
    ) -> Result<Vec<JudgedTrial>> {
        together::judge(run, names, capper.method(), self.cap)?;
        let mut judged = Vec::new();
        for copies in self.programs.chunk_by(|_, &(copy, _)| copy > 1) {
            let (first, case) = (judged.len(), copies[0].1.case);
            let name = if self.prints_shares { &*case.name } else { "the workload" };
            let sharer = Sharer { name, runner: &runners[first], options: &case.options };
            judged.extend(sharer.judge(&run.each[first..][..copies.len()], self.cap, capper)?);
        }
        Ok(judged)
    }

    /// The verdict on them all, and the command's result.
    fn verdict(
        &self,
        judged: &Result<Vec<JudgedTrial>, Failure>,
        names: &ProgramNames,
    ) -> (TogetherVerdict, Result<(), Failure>) {
        match judged.as_ref().map(|programs| together::flaw_among(programs, names, self.cap)) {
            Ok(None) => (TogetherVerdict::Fits, Ok(())),
            Ok(Some((flaw, failure))) if flaw.is_of_speed() => {
                (TogetherVerdict::TooSlow, Err(failure))
            }
            Ok(Some((_, failure))) => (TogetherVerdict::DoesNotFit, Err(failure)),
            Err(over @ Failure::OverCap(_)) => (TogetherVerdict::DoesNotFit, Err(over.clone())),
            Err(other) => (TogetherVerdict::NotMeasured, Err(other.clone())),
        }
    }

    /// A row for each program, with its share of the fullest GPU.
    fn rows(
        &self,
        run: &SharedRun,
        verdict: TogetherVerdict,
        reason: &str,
        files: &[TrialName],
    ) -> Result<Vec<TogetherRow>> {
        let (machine, gpu) =
            (&self.programs[0].1.machine, run.gpus.iter().max_by_key(|it| it.total()));
        let card = gpu.and_then(|gpu| machine.card(gpu.index)).or(machine.cards.first());
        let card = card.context(Status::Error.because("there is no GPU"))?;
        let row = |(at, &(copy, prepared)): (usize, &(u32, &PreparedCase))| {
            let case = prepared.case;
            TogetherRow {
                format: FORMAT,
                case: case.name.clone(),
                copy,
                verdict,
                reason: reason.into(),
                share_mib: gpu.map_or(0, |gpu| gpu.peaks[at]),
                total_mib: gpu.map_or(0, |gpu| gpu.total()),
                peak_mib: gpu.map_or(0, |gpu| gpu.peak),
                cap_mib: self.cap,
                margin_mib: case.options.margin,
                like: self.like.map(|card| card.short_name.clone()).unwrap_or_default(),
                gpus: run.gpus.len() as u32,
                warnings: StoredCodes::default(),
                method: case.options.method,
                gpu_name: card.name.clone(),
                gpu_total_mib: card.total,
                driver_version: machine.driver_version.clone(),
                log: files.get(at).map(|name| name.log.clone()).unwrap_or_default(),
                libraries: run.each[at].libraries.iter().join(";"),
                processes: run.each[at].fullest().processes,
                serve_line: prepared.serve_line(None),
            }
        };
        Ok(self.programs.iter().enumerate().map(row).collect())
    }

    /// The row of `trials.csv` for the program at `position`. Refusals are shared, and so left out.
    fn trial_row(
        &self,
        run: &SharedRun,
        position: usize,
        judged: Option<&JudgedTrial>,
        row: &TogetherRow,
        name: TrialName,
    ) -> TrialRow {
        let evidence = &run.each[position];
        let standard = Standard::new(&self.programs[position].1.case.options, &[]);
        let (outcome, flaw) = match (judged, evidence.ending) {
            (Some(judged), _) => (judged.outcome, judged.flaw.clone()),
            (_, Ending::Stopped) => (Outcome::Stopped, None),
            _ => standard.judge(evidence),
        };
        TrialRow {
            case: row.case.to_string(),
            trial: name.number,
            method: row.method,
            cap_mib: Some(self.cap),
            outcome,
            exit_code: evidence.exit_code(),
            peak_mib: Some(row.share_mib).filter(|&mib| mib > 0),
            wall_s: rounded(evidence.wall.as_secs_f64(), 3),
            log: name.log,
            timeline: name.timeline,
            copies: run.each.len(),
            ready_s: evidence.startup.as_ref().map(|ready| rounded(ready.wall.as_secs_f64(), 3)),
            reason: flaw.map(|flaw| flaw.to_string()).unwrap_or_default(),
            uploaded_bytes: Some(evidence.counts.traffic.up),
            downloaded_bytes: Some(evidence.counts.traffic.down),
            launches: Some(evidence.counts.launches),
            figures: FigureCell(evidence.figures.numbers()),
            ..TrialRow::default()
        }
    }
}
