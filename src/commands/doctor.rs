//! `minvram doctor`: shows what works on this machine, by running a small workload under caps.

use crate::cap::{self, CapMethod, Method};
use crate::io::console::say;
use crate::io::exit::Status;
use crate::io::message::Message;
use crate::io::size::Mib;
use crate::judge::{Outcome, Standard};
use crate::ledger::{CONTEXT_SURCHARGE, MIB};
use crate::scenario::Template;
use crate::system::gpu::{Card, DeviceMemory, Machine};
use crate::system::interrupt;
use crate::trial::{Evidence, Program, Runner, Trial};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  minvram doctor
  minvram doctor --gpu 1";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Use only this GPU: its index in nvidia-smi, or its UUID
    #[arg(long, value_name = "GPU")]
    gpu: Option<String>,
}

/// The hidden subcommand that runs [`self_test_workload`].
pub const SELF_TEST: &str = "internal-self-test";
/// The size of the block that the self-test allocates.
const SELF_TEST_MIB: Mib = 64;
/// How far ballast's minimum may lie from interception's.
const TOLERANCE: Mib = 8;

/// Runs the self-test's workload, which creates a CUDA context and allocates one block.
pub fn self_test_workload() -> Result<()> {
    DeviceMemory::on(&Machine::open(None)?.cards[0])?.push(SELF_TEST_MIB * MIB)
}

/// Lists the GPUs, or only `gpu`, and tests each method on the first.
pub fn run(Arguments { gpu }: Arguments) -> Result<()> {
    let machine = Machine::open(gpu.as_deref())?;
    say(format_args!("ok       driver {}, with CUDA and NVML", machine.driver_version))?;
    for card in &machine.cards {
        let used = card.used_bytes()? / MIB;
        say(format_args!(
            "ok       GPU {}: {}, {} MiB usable, {used} MiB in use",
            card.index, card.name, card.total
        ))?;
    }
    let card = &machine.cards[0];
    let command = vec![Template::literal(std::env::current_exe()?), Template::literal(SELF_TEST)];
    let program = Program { command, ..Program::default() };
    let runner = Runner::new(&machine, &program)?;

    let peak = report("intercept", check_intercept(&runner, card))?;
    match cap::ensure_idle(card) {
        Ok(()) => {
            report("context charge", check_surcharge(card))?;
            report("ballast", check_ballast(&runner, card, peak))
        }
        Err(_) => say(format_args!(
            "skipped  context charge and ballast: they need GPU {} to themselves",
            card.index
        )),
    }
}

/// Prints one check's line, with its remark or its error. Returns its value, or fails if it did.
fn report<T>(check: &str, result: Result<(T, String)>) -> Result<T> {
    interrupt::check()?;
    match result {
        Ok((value, remark)) => say(format_args!("ok       {check}: {remark}")).map(|()| value),
        Err(error) => {
            say(format_args!("FAILED   {check}: {error:#}"))?;
            bail!(Status::Error.because(format!("the {check} check failed")))
        }
    }
}

/// Checks that interception measures the self-test's block, and that the self-test passes at its
/// peak and fails just under it. Returns that peak, and a remark.
fn check_intercept(runner: &Runner, card: &Card) -> Result<(Mib, String)> {
    let mut method = Method::default().open(Some(card))?;
    let usage = expect(runner, &mut *method, None, Outcome::Pass)?.usages[0];
    let parts = usage.parts.context("no context was seen")?;
    ensure!(
        parts.allocations == SELF_TEST_MIB,
        "a block of {SELF_TEST_MIB} MiB was measured as {}",
        parts.allocations
    );
    let (peak, below) = (usage.peak, usage.peak - 2);
    expect(runner, &mut *method, Some(peak), Outcome::Pass)?;
    expect(runner, &mut *method, Some(below), Outcome::TooSmall)?;
    let context = parts.context;
    let source = if usage.is_by_card {
        ". NVML has no figure for each process, so the card must be quiet"
    } else {
        ""
    };
    Ok((
        peak,
        format!(
            "a context ({context} MiB) and {SELF_TEST_MIB} MiB passed at {peak} and failed at \
             {below}{source}"
        ),
    ))
}

/// Checks that [`CONTEXT_SURCHARGE`] is about right on this card. It is what minvram adds for the
/// part of a context that NVML books to no process.
fn check_surcharge(card: &Card) -> Result<((), String)> {
    let before = card.used_bytes()?;
    let _context = DeviceMemory::on(card)?;
    let booked: u64 = card.bookings()?.iter().map(|booking| booking.bytes).sum();
    let unbooked = card.used_bytes()?.saturating_sub(before + booked);
    let remark = format!(
        "a context takes {:.1} MiB that NVML books to no process; minvram charges {}",
        unbooked as f64 / MIB as f64,
        CONTEXT_SURCHARGE / MIB
    );
    ensure!(
        unbooked <= CONTEXT_SURCHARGE + 4 * MIB,
        "{remark}, so interception reads low here. Use --verify"
    );
    Ok(((), remark))
}

/// Checks that under ballast the self-test passes just above `peak`, and fails just under it.
fn check_ballast(runner: &Runner, card: &Card, peak: Mib) -> Result<((), String)> {
    let mut method = Method::GROUND_TRUTH.open(Some(card))?;
    let (above, below) = (peak + TOLERANCE, peak - TOLERANCE - 2);
    expect(runner, &mut *method, Some(above), Outcome::Pass)?;
    expect(runner, &mut *method, Some(below), Outcome::TooSmall)?;
    Ok(((), format!("the same passed with {above} MiB free and failed with {below}")))
}

/// Runs the self-test under `cap`. Fails, quoting its output, unless the outcome is `expected`.
fn expect(
    runner: &Runner,
    method: &mut dyn CapMethod,
    cap: Option<Mib>,
    expected: Outcome,
) -> Result<Evidence> {
    let log = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    let trial = Trial {
        timeout: Some(Duration::from_secs(60)),
        log: Some(log.reopen()?),
        ..Trial::default()
    };
    let evidence = runner.run(method, cap, trial)?;
    if let Some(problem) = evidence.problem {
        bail!(problem);
    }
    let (outcome, _) = Standard::default().judge(&evidence);
    let under = cap.map_or("no cap".into(), |cap| format!("{cap} MiB"));
    let mismatch =
        format!("with {under}, expected {} but got {}.", expected.words(), outcome.words());
    ensure!(outcome == expected, Message::quoting(mismatch, log.path()));
    Ok(evidence)
}
