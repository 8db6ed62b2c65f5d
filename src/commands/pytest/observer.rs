//! Follows pytest's processes through the preloaded library, and knows when it cannot.

use super::family::PytestProcesses;
use super::meter::{Peak, TestMeter};
use super::segments::WithoutSegments;
use crate::cap::CapSetup;
use crate::io::size::{Mib, held_mib};
use crate::ledger::{Fault, MIB, StackId, What};
use crate::recording::lives::{Life, LifeChange};
use crate::recording::owners::{LEAST_GROWTH, Owners};
use crate::recording::{Detail, Namer, Refused, SharedLog, Site};
use crate::system::gpu::{Card, Machine};
use crate::system::procfs;
use crate::trial::{LedgerFile, fault_in_words};
use anyhow::{Context, Result};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

/// CUDA's libraries whose memory is the program's own: its engines and its communicators. The others
/// keep a little for whichever test calls them first.
const LIBRARIES_THAT_COUNT: [&str; 2] = ["libnvinfer", "libnccl"];
/// A smaller tensor is never a library's workspace.
const LEAST_WORKSPACE: u64 = MIB;

/// Follows the process that runs the tests, and all that it starts.
pub struct Observer {
    /// The folder that owners' files are relative to.
    pub folder: String,
    /// Whether PyTorch's allocator has shown its tensors.
    pub has_seen_tensors: bool,
    pub family: PytestProcesses,
    file: LedgerFile,
    log: SharedLog,
    cards: Vec<Card>,
    namer: Namer,
    test: Option<Test>,
}

/// What is known of the test that is running.
#[derive(Default)]
struct Test {
    queue: WithoutSegments,
    sites: HashMap<StackId, Site>,
    /// The test's own, and then one for each shared fixture that is being made. Only the last counts.
    stretches: Vec<MeteredTime>,
    /// The stacks of the unmet requests that a stretch has been charged with.
    charged: HashSet<StackId>,
    /// The ledger's activity when the last stretch began or went on.
    activity: u64,
    /// Why its figures cannot be trusted.
    problem: Option<String>,
}

/// The time that gets one figure: that of a test, or of making a fixture that tests share.
#[derive(Default)]
struct MeteredTime {
    meter: TestMeter,
    /// The processes that were there before it.
    earlier: HashSet<u32>,
    /// Those that a shared fixture started within it.
    of_fixtures: HashSet<u32>,
    /// The stacks of its unmet requests.
    unmet: HashSet<StackId>,
    was_active: bool,
}

/// What one test or shared fixture added.
#[derive(Clone)]
pub struct TestFigure {
    pub mib: Mib,
    /// Whether it took memory, launched a kernel or copied.
    pub uses_gpu: bool,
    pub owners: Owners,
    /// Who asked for memory that it went without.
    pub refused: Owners,
}

impl Observer {
    pub fn new(root: u32) -> Result<Self> {
        let file = LedgerFile::new(&CapSetup::default(), &[])?;
        let log = SharedLog::new(&file.ledger, Some(Detail::Usual))
            .context("a limit on file size or address space leaves no room to follow the tests")?;
        log.start_afresh();
        let (folder, has_seen_tensors, cards, namer, test) = Default::default();
        Ok(Self {
            folder,
            has_seen_tensors,
            family: PytestProcesses::mark(root),
            file,
            log,
            cards,
            namer,
            test,
        })
    }

    pub fn ledger_path(&self) -> &PathBuf {
        self.file.path()
    }

    /// Whether any of the processes has asked for memory, and so may have some in a cache.
    pub fn has_seen_requests(&self) -> bool {
        self.file.ledger.work(0).requests.get() > 0
    }

    pub fn watch(&mut self, machine: Machine) {
        self.file.name_cards(&machine.cards);
        self.cards = machine.cards;
    }

    pub fn begin_test(&mut self) {
        self.test = None;
        self.read_events();
        // Each test has the whole table of stacks, however long the suite is.
        self.log.start_afresh();
        self.file.ledger.unmet.clear();
        self.test = Some(Test::default());
        self.begin_stretch();
    }

    /// Starts a new figure. That of any test or fixture around it waits until this one has ended.
    pub fn begin_stretch(&mut self) {
        if let Some(Test { stretches, .. }) = self.settle() {
            stretches.iter_mut().for_each(|outer| outer.meter.is_paused = true);
            stretches
                .push(MeteredTime { earlier: procfs::all().collect(), ..MeteredTime::default() });
        }
    }

    /// Charges all that has happened so far to the last stretch.
    fn settle(&mut self) -> Option<&mut Test> {
        self.catch_up();
        let (test, activity) = (self.test.as_mut()?, self.file.ledger.work(0).activity());
        if let Some(stretch) = test.stretches.last_mut() {
            let unmet = self.file.ledger.unmet.all().map(|request| request.stack);
            stretch.unmet.extend(unmet.filter(|&stack| test.charged.insert(stack)));
            stretch.was_active |= activity != test.activity;
        }
        test.activity = activity;
        Some(test)
    }

    /// Ends the last stretch, and gives its figure or why it has none.
    pub fn end_stretch(&mut self) -> Result<TestFigure, String> {
        const UNSEEN: &str = "its start was not seen";
        self.look_for_strays();
        let fault = self.fault();
        let test = self.settle().ok_or(UNSEEN)?;
        let MeteredTime { meter, earlier, unmet, was_active, .. } =
            test.stretches.pop().ok_or(UNSEEN)?;
        test.problem = test.problem.take().or(fault);
        let (problem, mut sites) = (test.problem.clone(), test.sites.clone());
        match test.stretches.last_mut() {
            Some(outer) => {
                outer.meter.is_paused = false;
                outer.of_fixtures.extend(procfs::all().filter(|pid| !earlier.contains(pid)));
            }
            None => self.test = None,
        }
        problem.map_or(Ok(()), Err)?;

        let Peak { bytes, by_stack } = meter.finish();
        let rest = bytes.saturating_sub(by_stack.values().sum());
        let mut parts = vec![(Site { file: "child processes".into(), ..Site::default() }, rest)];
        for (stack, bytes) in by_stack {
            parts.push((sites.remove(&stack).unwrap_or_else(|| self.site(stack)), bytes));
        }
        let owners = Owners::at_one_peak(parts, self.folder.clone().into());
        let mut all = self.namer.refused(&self.file.ledger, Some(&self.log.stacks), &self.folder);
        all.retain(|request| unmet.contains(&request.stack));
        let (uses_gpu, refused) = (bytes > 0 || was_active, self.who_asked_for(all));
        Ok(TestFigure { mib: held_mib(bytes), uses_gpu, owners, refused })
    }

    /// The owners that `refused` requests would have had. Even the smallest counts as growth.
    fn who_asked_for(&self, refused: Vec<Refused>) -> Owners {
        let part = |Refused { site, sizes, .. }| {
            (site.unwrap_or_default(), sizes.iter().sum::<u64>().max(LEAST_GROWTH * MIB))
        };
        Owners::at_one_peak(refused.into_iter().map(part).collect(), self.folder.clone().into())
    }

    /// Does what cannot wait for the plugin's next request.
    pub fn poll(&mut self) {
        self.read_events();
        self.look_for_strays();
    }

    /// Takes every event so far to the meters.
    fn catch_up(&mut self) {
        self.read_events();
        if let Some(mut test) = self.test.take() {
            let changes = test.queue.take_all();
            self.count(&mut test, changes);
            self.test = Some(test);
        }
    }

    fn read_events(&mut self) {
        let (events, is_whole) = self.log.drain();
        self.has_seen_tensors |= events.iter().any(|it| matches!(it.what, What::Made { .. }));
        let Some(mut test) = self.test.take() else {
            return;
        };
        if !is_whole {
            test.problem.get_or_insert("some of its requests for memory went unseen".into());
        }
        for event in events {
            // Naming a stack is slow, so it is done now, and not while the test waits for its verdict.
            if let What::Took { stack, .. } | What::Made { stack, bytes: LEAST_WORKSPACE.., .. } =
                event.what
            {
                test.sites.entry(stack).or_insert_with(|| self.site(stack));
            }
            test.queue.push(event);
        }
        let changes = test.queue.take_old();
        self.count(&mut test, changes);
        self.test = Some(test);
    }

    /// Gives `changes` to the meters, but for memory that a library takes once for all tests.
    fn count(&self, test: &mut Test, changes: Vec<(u32, LifeChange)>) {
        let can_tell_processes_apart = !self.is_by_card();
        for (pid, change) in changes {
            if matches!(change, LifeChange::Began(life) if is_a_librarys_own(life, &test.sites)) {
                continue;
            }
            for MeteredTime { meter, earlier, of_fixtures, .. } in &mut test.stretches {
                let is_new = !earlier.contains(&pid) && !of_fixtures.contains(&pid);
                meter.add(pid, change, is_new && can_tell_processes_apart);
            }
        }
    }

    fn site(&mut self, stack: StackId) -> Site {
        Site::of_frames(&self.namer.one_stack(&self.log.stacks, stack).frames(1), &self.folder)
    }

    /// Whether NVML has no figure for each process. Then only a process's requests are known.
    fn is_by_card(&self) -> bool {
        self.cards
            .iter()
            .any(|it| self.file.ledger.accounts[it.index as usize].is_by_card.get() != 0)
    }

    /// Notes a problem if one of the processes holds memory that the library knows nothing of.
    fn look_for_strays(&mut self) {
        if self.test.as_ref().is_none_or(|test| test.problem.is_some()) || self.is_by_card() {
            return;
        }
        let on = |card: &Card| {
            let account = &self.file.ledger.accounts[card.index as usize];
            let pids = match card.bookings() {
                Ok(bookings) => bookings.into_iter().map(|booking| booking.pid),
                Err(error) => return Some(format!("{error:#}")),
            };
            let mut unknown = pids.filter(|&pid| account.holder(pid).is_none());
            let pid = unknown.find(|&pid| self.family.has(pid))?;
            Some(format!(
                "process {pid} ({}) holds GPU memory out of minvram's sight. It must inherit the \
                 variables LD_PRELOAD and MINVRAM_LEDGER",
                procfs::name(pid)
            ))
        };
        let problem = self.cards.iter().find_map(on);
        self.test.iter_mut().for_each(|test| test.problem.clone_from(&problem));
    }

    /// The fault that a process has reported since the last test, in words.
    fn fault(&self) -> Option<String> {
        let fault = self.file.ledger.take_fault()?;
        (fault != Fault::NoFigure || !self.is_by_card()).then(|| fault_in_words(fault))
    }
}

/// Whether `life` is memory that one of CUDA's libraries keeps for whichever test calls it first.
fn is_a_librarys_own(life: Life, sites: &HashMap<StackId, Site>) -> bool {
    let may_be_one = !life.is_a_tensor || life.bytes >= LEAST_WORKSPACE;
    sites.get(&life.stack).filter(|_| may_be_one).is_some_and(|site| {
        let counts = LIBRARIES_THAT_COUNT.iter().any(|name| site.library.starts_with(name));
        site.is_a_cublas_workspace || (site.is_a_cuda_library && !counts)
    })
}
