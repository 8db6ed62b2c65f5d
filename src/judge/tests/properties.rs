//! What must hold for any program, however its runs vary.

use super::Change::{self, *};
use super::{options, probe, run_with};
use crate::judge::{CapTrials, NextRun, Question};
use fastrand::Rng;

const SEEDS: u64 = 300;
const QUESTIONS: [Question; 2] = [Question::Limit, Question::Value];

/// A program that does a number of equal steps, which may differ from run to run.
struct Program {
    random: Rng,
    /// A run does up to this many steps more or fewer.
    noise: i64,
    /// What each step uploads, downloads and launches.
    step: [i64; 3],
}

impl Program {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let step = [random.i64(0..2) * 4096, random.i64(0..2) * 4, 1];
        Self { noise: random.i64(0..2) * 40, step, random }
    }

    /// The changes of one run that leaves out so many steps.
    fn run(&mut self, skipped: i64) -> Vec<Change> {
        let more = self.random.i64(-self.noise..=self.noise) - skipped;
        let [up, down, launches] = self.step.map(|each| each * more);
        vec![Up(up), Down(down), Launches(launches)]
    }

    /// Whether it passes, and after how many controls, if each trial has `changes` and skips so much.
    fn hearing(&mut self, question: Question, changes: &[Change], skipped: i64) -> (bool, usize) {
        let options = options(false);
        let mut trials = CapTrials::new(&options, question);
        let mut step = Some(NextRun::Recheck);
        while let Some(next) = step {
            match next {
                NextRun::Control => trials.add_control(run_with(&self.run(0))),
                NextRun::Recheck => {
                    let run = run_with(&[changes, &self.run(skipped)].concat());
                    trials.add_probe(probe(run, &trials.standard()));
                }
            }
            assert!(trials.controls.len() <= 25 && trials.probes.len() <= 3);
            step = trials.next_step().unwrap();
        }
        (trials.has_passed(), trials.controls.len())
    }
}

fn for_each_program(check: impl Fn(Program, Question, u64)) {
    for seed in 0..SEEDS {
        check(Program::new(seed), QUESTIONS[seed as usize % 2], seed);
    }
}

#[test]
fn a_run_that_went_without_and_skipped_a_step_never_passes() {
    for_each_program(|mut program, question, seed| {
        let (has_passed, controls) = program.hearing(question, &[WentWithout], 1);
        assert!(!has_passed && controls <= 3, "{seed}");
    });
}

#[test]
fn a_run_that_got_all_that_it_asked_for_passes_with_two_controls_at_most() {
    for_each_program(|mut program, question, seed| {
        assert_eq!(program.hearing(question, &[], 30), (true, 1), "{seed}");
        assert_eq!(program.hearing(question, &[DroppedCache], 0), (true, 2), "{seed}");
        assert_eq!(program.hearing(question, &[DroppedCache], 30), (true, 2), "{seed}");
    });
}

#[test]
fn noise_is_not_blamed_on_a_program_that_adapts_harmlessly() {
    for_each_program(|mut program, question, seed| {
        assert!(program.hearing(question, &[ReadFreeSize, AskedForLess], 0).0, "{seed}");
    });
}

#[test]
fn a_steady_program_that_adapts_by_skipping_one_step_is_caught_if_that_copies() {
    for_each_program(|program, question, seed| {
        let mut program = Program { noise: 0, ..program };
        let copies = program.step[0] + program.step[1] > 0;
        assert_eq!(program.hearing(question, &[AskedForLess], 1).0, !copies, "{seed}");
    });
}
