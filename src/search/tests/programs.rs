//! Simulated programs, and a driver that runs a search against them.

use crate::io::size::Mib;
use crate::search::*;

/// What every simulated program takes first, for its CUDA context.
pub const CONTEXT: Mib = 526;

/// One allocation of a simulated program.
#[derive(Clone, Copy, Debug)]
pub enum Allocation {
    /// Kept to the end. A refusal is fatal: a library cannot drop the framework's cache.
    Keep(Mib),
    /// Kept to the end, through an allocator that drops its cache when it is refused.
    Tensor(Mib),
    /// Goes into that cache at once.
    Temporary(Mib),
    /// Kept if it is granted.
    Optional(Mib),
    /// A workspace that is halved until it fits, and then freed.
    Workspace(Mib),
    /// This share of the free memory, in percent, is kept.
    ShareOfFree(Mib),
    /// This share of the card's size is kept. The size is read where the library cannot see it.
    ShareOfTotal(Mib),
}

/// The result of one run of a simulated program.
pub struct SimulatedRun {
    pub passed: bool,
    pub peak: Mib,
    pub bounds: CapBounds,
}

/// A simulated GPU under a cap. It records a run's bounds as the preloaded library would.
struct SimulatedCard {
    cap: Mib,
    held: Mib,
    was_refused: bool,
    last_refused: Mib,
    bounds: CapBounds,
}

impl SimulatedCard {
    /// Asks for `mib` more, and returns whether that was granted.
    fn take(&mut self, mib: Mib) -> bool {
        let level = self.held + mib;
        if level > self.cap {
            self.bounds.span.to = self.bounds.span.to.min(level - 1);
            (self.was_refused, self.last_refused) = (true, level);
            return false;
        }
        if std::mem::take(&mut self.was_refused) {
            self.bounds.floor = self.bounds.floor.max(Some(level));
        }
        self.bounds.span.from = self.bounds.span.from.max(level);
        self.held = level;
        true
    }
}

/// Runs a program under `cap`, up to its first fatal refusal.
pub fn run(steps: &[Allocation], cap: Mib) -> SimulatedRun {
    let span = Span { from: 0, to: Mib::MAX };
    let bounds = CapBounds {
        span,
        floor: None,
        read_free_size: false,
        depends_on_timing: false,
        has_overrun: false,
    };
    let mut card = SimulatedCard { cap, held: 0, was_refused: false, last_refused: 0, bounds };
    let mut cached = 0;
    let passed = [Allocation::Keep(CONTEXT)].iter().chain(steps).all(|&step| match step {
        Allocation::Keep(mib) => card.take(mib),
        Allocation::Tensor(mib) | Allocation::Temporary(mib) => {
            let is_granted = card.take(mib) || {
                card.held -= std::mem::take(&mut cached);
                card.take(mib)
            };
            cached += if matches!(step, Allocation::Temporary(_)) { mib } else { 0 };
            is_granted
        }
        Allocation::Optional(mib) => {
            card.take(mib);
            true
        }
        Allocation::Workspace(mib) => {
            let granted = (0..4).map(|halvings| mib >> halvings).find(|&mib| card.take(mib));
            card.held -= granted.unwrap_or(0);
            true
        }
        Allocation::ShareOfFree(percent) => {
            card.bounds.read_free_size = true;
            card.take((cap - card.held) * percent / 100)
        }
        Allocation::ShareOfTotal(percent) => card.take(cap * percent / 100),
    });
    if !passed {
        card.bounds.floor = Some(card.last_refused);
    }
    SimulatedRun { passed, peak: card.bounds.span.from, bounds: card.bounds }
}

/// A finished search: its answer, if any cap passed, and the caps that each round ran.
pub struct Searched {
    pub search: Search,
    pub answer: Option<Answer>,
    pub rounds: Vec<Vec<Mib>>,
    /// Before each round, the most trials that the user would have been told to expect in all.
    pub forecasts: Vec<usize>,
}

impl Searched {
    pub fn trials(&self) -> usize {
        self.rounds.iter().map(Vec::len).sum()
    }

    /// The minimum and the safe cap.
    pub fn figures(&self) -> [Mib; 2] {
        self.answer.as_ref().map(|answer| [answer.minimum, answer.safe]).expect("some cap passes")
    }
}

/// Runs the controls and then a whole search. `program` gets the cap, and whether it runs alone.
pub fn drive(
    settings: Settings,
    jobs: usize,
    program: impl FnMut(Mib, bool) -> SimulatedRun,
) -> Searched {
    drive_with_floor(settings, jobs, None, program)
}

/// Like [`drive`], with `floor` as the floor that the controls' allocations suggest.
pub fn drive_with_floor(
    settings: Settings,
    jobs: usize,
    floor: Option<Mib>,
    program: impl FnMut(Mib, bool) -> SimulatedRun,
) -> Searched {
    drive_expecting(settings, jobs, floor, None, program)
}

/// Like [`drive_with_floor`], starting from a `prediction`.
pub fn drive_expecting(
    settings: Settings,
    jobs: usize,
    floor: Option<Mib>,
    prediction: Option<&Prediction>,
    mut program: impl FnMut(Mib, bool) -> SimulatedRun,
) -> Searched {
    let controls: Vec<_> = (0..settings.repeats).map(|_| program(settings.limit, true)).collect();
    let mut search = Search::new(settings, Start::Peak(controls[0].peak));
    prediction.into_iter().for_each(|prediction| search.expect(prediction));
    for run in controls.into_iter().filter(|control| control.passed) {
        search.observe_control(control_of(SimulatedRun {
            bounds: CapBounds { floor, ..run.bounds },
            ..run
        }));
    }
    finish(search, jobs, program)
}

fn control_of(SimulatedRun { peak, bounds, .. }: SimulatedRun) -> Control {
    Control { peak, first_level: CONTEXT, bounds: Some(bounds), ..Control::default() }
}

/// Runs `search` to its end, and checks that each round is within its limits.
pub fn finish(
    mut search: Search,
    jobs: usize,
    mut program: impl FnMut(Mib, bool) -> SimulatedRun,
) -> Searched {
    let (mut rounds, mut forecasts) = (Vec::<Vec<Mib>>::new(), Vec::new());
    loop {
        assert!(rounds.len() < 3000, "the search does not end");
        let Forecast { trials_left, if_mispredicted, .. } = search.forecast();
        forecasts.push(rounds.concat().len() + if_mispredicted.unwrap_or(trials_left) as usize);
        let round = match search.next(jobs) {
            Next::Round(round) => round,
            Next::Samples(count) => {
                let limit = search.settings.limit;
                for run in (0..count).map(|_| program(limit, count == 1)) {
                    search.observe_control(Control { is_a_sample: true, ..control_of(run) });
                }
                rounds.push(vec![limit; count]);
                continue;
            }
            Next::Found(answer) => {
                return Searched { search, answer: Some(answer), rounds, forecasts };
            }
            Next::NothingPasses => return Searched { search, answer: None, rounds, forecasts },
        };
        assert!((1..=jobs).contains(&round.len()));
        let (mut tried, was_alone) = (Vec::new(), round.len() == 1);
        for attempt in round {
            assert!(
                (1..=search.settings.limit).contains(&attempt.cap),
                "{attempt:?} is out of range"
            );
            // As if the trials ended in turn, and the rest were stopped once they did not matter.
            if tried.is_empty() || search.matters()(attempt.cap) {
                let SimulatedRun { passed, peak, bounds } = program(attempt.cap, was_alone);
                search.observe(Observation {
                    attempt,
                    passed,
                    was_alone,
                    peak,
                    bounds: Some(bounds),
                });
                tried.push(attempt.cap);
            }
        }
        rounds.push(tried);
    }
}
