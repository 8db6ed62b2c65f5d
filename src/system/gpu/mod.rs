//! The machine's GPUs, through cudarc and NVML.
//!
//! This file lists them as [`Card`]s, and reads their usage. `memory.rs` allocates on one,
//! `real_driver.rs` keeps the toolkit's stub out, and `idle.rs` makes fake cards for unit tests.

#[cfg(test)]
mod idle;
mod memory;
mod real_driver;

pub use memory::DeviceMemory;

use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::ledger::{Booking, MAX_GPUS, MIB, nvml_uuid};
use anyhow::{Context, Result};
use cudarc::driver::{DriverError, result, sys};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use std::sync::Arc;

/// The first driver with everything that the preloaded library asks of CUDA and NVML.
const OLDEST_DRIVER: u32 = 510;

/// The GPUs that a workload can see, in CUDA's order. The default has none, for the CPU.
#[derive(Default)]
pub struct Machine {
    pub driver_version: String,
    /// Never empty after `open`.
    pub cards: Vec<Card>,
    /// Whether `--gpu` narrowed them to one.
    pub is_pinned: bool,
}

/// One GPU.
#[derive(Clone)]
pub struct Card {
    /// NVML's index, as in nvidia-smi.
    pub index: u32,
    pub name: String,
    pub uuid: String,
    pub uuid_bytes: [u8; 16],
    /// The usable memory: CUDA's total, which leaves out what the driver reserves.
    pub total: Mib,
    /// CUDA's number for it, which can differ from `index`.
    ordinal: usize,
    meter: Arc<dyn Meter>,
}

/// The source of a card's memory figures: NVML, or a stand-in in unit tests.
trait Meter: Send + Sync {
    fn bookings(&self) -> Result<Vec<Booking>, NvmlError>;
    fn used_bytes(&self) -> Result<u64, NvmlError>;
}

impl Machine {
    /// Starts CUDA and NVML, and lists the visible GPUs. `choice` is `--gpu`: the index or UUID of
    /// the only one to keep.
    pub fn open(choice: Option<&str>) -> Result<Self> {
        let count = start_cuda()?;
        // Cards borrow NVML, and are needed until the process ends.
        let nvml: &'static Nvml = Box::leak(Box::new(Nvml::init().map_err(|error| {
            Status::Error.because(format!(
                "NVML (libnvidia-ml.so.1, part of the NVIDIA driver) did not start: {error}. In a \
                 container, NVIDIA_DRIVER_CAPABILITIES must include `utility`"
            ))
        })?));
        let driver_version = nvml.sys_driver_version().context("NVML gave no driver version")?;
        if driver_version
            .split('.')
            .next()
            .and_then(|major| major.parse().ok())
            .is_some_and(|major: u32| major < OLDEST_DRIVER)
        {
            anyhow::bail!(Status::Error.because(format!(
                "driver {driver_version} is too old: minvram needs {OLDEST_DRIVER} or later"
            )));
        }
        let mut cards =
            (0..count).map(|ordinal| Card::open(nvml, ordinal)).collect::<Result<Vec<_>>>()?;
        if let Some(choice) = choice {
            let visible: Vec<_> = cards
                .iter()
                .map(|card| format!("{} ({}, {})", card.index, card.name, card.uuid))
                .collect();
            cards.retain(|card| {
                card.index.to_string() == choice || card.uuid.eq_ignore_ascii_case(choice)
            });
            if cards.is_empty() {
                anyhow::bail!(Failure::BadInput(format!(
                    "--gpu {choice} is none of the visible GPUs: {}",
                    visible.join(", ")
                )));
            }
        }
        let has_no_memory =
            |card: &&Card| matches!(card.meter.used_bytes(), Err(NvmlError::NotSupported));
        if let Some(Card { index, name, .. }) = cards.iter().find(has_no_memory) {
            anyhow::bail!(Status::Error.because(format!(
                "GPU {index} ({name}) shares the host's memory, as in a DGX Spark: NVML gives it \
                 none of its own. minvram cannot measure such a GPU. Use a card with its own \
                 memory, and plan for this one from there"
            )));
        }
        Ok(Self { driver_version, cards, is_pinned: choice.is_some() })
    }

    /// The card with this NVML index.
    pub fn card(&self, index: u32) -> Option<&Card> {
        self.cards.iter().find(|card| card.index == index)
    }
}

impl Card {
    /// Looks up CUDA's device number `ordinal`, in both CUDA and NVML.
    fn open(nvml: &'static Nvml, ordinal: usize) -> Result<Self> {
        let device = result::device::get(ordinal as i32).map_err(driver_error)?;
        // SAFETY: the driver has just returned `device`.
        let total = unsafe { result::device::total_mem(device) }.map_err(driver_error)?;
        // Only this version tells a MIG slice from its card.
        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        // SAFETY: it writes one UUID, and `device` is the driver's.
        unsafe { sys::cuDeviceGetUuid_v2(&mut uuid, device) }.result().map_err(driver_error)?;
        let uuid_bytes = uuid.bytes.map(|byte| byte.to_ne_bytes()[0]);
        let uuid = nvml_uuid(uuid_bytes);
        let nvml = nvml.device_by_uuid(uuid.as_str()).with_context(|| {
            format!("NVML does not know CUDA's device {ordinal} (a MIG slice cannot be measured)")
        })?;
        let index = nvml.index()?;
        anyhow::ensure!(
            (index as usize) < MAX_GPUS,
            "GPU {index} is past the {MAX_GPUS} that minvram can watch"
        );
        Ok(Self {
            index,
            name: nvml.name()?,
            uuid,
            uuid_bytes,
            total: total as u64 / MIB,
            ordinal,
            meter: Arc::new(nvml),
        })
    }

    /// `mib` as a fraction of the card, rounded up so that it never stands for less than `mib`.
    pub fn fraction(&self, mib: Mib) -> f64 {
        (mib * 1_000_000).div_ceil(self.total.max(1)) as f64 / 1e6
    }

    /// What each compute process on the card holds. One with no figure counts as zero.
    pub fn bookings(&self) -> Result<Vec<Booking>> {
        self.meter
            .bookings()
            .with_context(|| format!("NVML did not list the processes on GPU {}", self.index))
    }

    /// The bytes that all processes hold together, those in other containers too.
    pub fn used_bytes(&self) -> Result<u64> {
        self.meter
            .used_bytes()
            .with_context(|| format!("NVML did not report GPU {}'s memory", self.index))
    }
}

impl Meter for Device<'static> {
    fn bookings(&self) -> Result<Vec<Booking>, NvmlError> {
        // On drivers 535.43 to 535.98, the newer function has another layout or is missing.
        let listed = match self.running_compute_processes_v2() {
            Err(NvmlError::FailedToLoadSymbol(_)) => self.running_compute_processes(),
            listed => listed,
        };
        let processes = match listed {
            Err(NvmlError::NotSupported) => Vec::new(),
            listed => listed?,
        };
        let bytes = |memory| if let UsedGpuMemory::Used(bytes) = memory { bytes } else { 0 };
        Ok(processes
            .into_iter()
            .map(|process| Booking { pid: process.pid, bytes: bytes(process.used_gpu_memory) })
            .collect())
    }

    fn used_bytes(&self) -> Result<u64, NvmlError> {
        Ok(self.memory_info()?.used)
    }
}

/// Initialises the driver, which makes no context, and counts its devices.
fn start_cuda() -> Result<usize, Failure> {
    // With the cuda feature the driver is linked, and the binary does not start without it.
    #[cfg(not(feature = "cuda"))]
    // SAFETY: it only loads the system's CUDA driver. Every other cudarc call panics without one.
    if !unsafe { sys::is_culib_present() } {
        return Err(Status::Error.because(
            "no NVIDIA driver: libcuda.so.1 was not found. In a container, start it with the GPU \
             (docker run --gpus all). With no GPU, use minvram estimate, or --estimate",
        ));
    }
    let cause = match result::init().and_then(|()| result::device::get_count()) {
        Ok(count @ 1..) => return Ok(count as usize),
        Ok(_) => "the driver has no devices".to_owned(),
        Err(DriverError(sys::CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            "libcuda.so.1 is the CUDA toolkit's stub, which is only for linking. Take its folder, \
             usually called stubs, off LD_LIBRARY_PATH"
                .to_owned()
        }
        Err(error) => format!("the driver answered {:?}", error.0),
    };
    let hint = std::env::var("CUDA_VISIBLE_DEVICES")
        .map(|value| format!(" (CUDA_VISIBLE_DEVICES is {value:?})"));
    Err(Status::Error.because(format!(
        "no GPU: {cause}{}. With none, use minvram estimate, or --estimate",
        hint.unwrap_or_default()
    )))
}

fn driver_error(error: DriverError) -> anyhow::Error {
    anyhow::anyhow!("the CUDA driver answered {:?}", error.0)
}
