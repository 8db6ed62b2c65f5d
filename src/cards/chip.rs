//! What a card's processor decides: the size of a CUDA context, and which versions of CUDA run on it.

use crate::io::size::Mib;

/// The lowest compute capability that CUDA runs on, from each major version on.
const LOWEST_CAPABILITIES: [(u32, Capability); 3] = [(11, (3, 5)), (12, (5, 0)), (13, (7, 5))];
/// The libraries whose file names carry CUDA's own major version. The others have version numbers
/// of their own.
const NUMBERED_AS_CUDA: [&str; 4] = ["libcudart", "libcublas", "libnvrtc", "libnvJitLink"];

/// A context takes this much, and so much more for each thread that the card can run at once.
/// `docs/reference/planning.md` says where the figures are from.
const CONTEXT_BASE_MIB: f64 = 30.0;
const CONTEXT_KIB_PER_THREAD: f64 = 1.87;

/// A compute capability, such as 8.6.
pub type Capability = (u32, u32);

/// A card's processor.
#[derive(Clone, Copy)]
pub struct Chip {
    pub capability: Capability,
    /// The number of its streaming multiprocessors.
    pub sms: u32,
}

impl Chip {
    /// An estimate of what one process's context takes.
    pub fn context(self) -> Mib {
        let threads_per_sm = match self.capability {
            (7, 5) => 1024,
            (8, 6..) | (11.., _) => 1536,
            _ => 2048,
        };
        let threads = f64::from(self.sms) * f64::from(threads_per_sm);
        (CONTEXT_BASE_MIB + CONTEXT_KIB_PER_THREAD * threads / 1024.0).round() as Mib
    }

    /// Whether this major version of `cuda` no longer runs on it.
    pub fn is_dropped_by(self, cuda: u32) -> bool {
        LOWEST_CAPABILITIES.iter().any(|&(from, lowest)| cuda >= from && self.capability < lowest)
    }
}

/// The highest major version of CUDA among `libraries`, which is a stored cell of that name.
pub fn cuda_version(libraries: &str) -> Option<u32> {
    let major = |name: &str| {
        NUMBERED_AS_CUDA.iter().find(|start| name.starts_with(**start))?;
        name.split_once(".so.")?.1.split('.').next()?.parse().ok()
    };
    libraries.split(';').filter_map(major).max()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cards::CatalogueChoice;

    #[test]
    fn a_context_is_within_14_mib_of_public_readings() {
        let catalogue = CatalogueChoice::default().open().unwrap();
        let readings = [
            ("t4", 105),
            ("l4", 194),
            ("a10", 236),
            ("rtx3090", 256),
            ("rtx4090", 399),
            ("a100-80gb", 420),
            ("l40s", 430),
            ("rtx5090", 512),
            ("h100", 527),
            ("rtx-pro-6000", 555),
        ];
        for (card, mib) in readings {
            let estimate = catalogue.one(card).unwrap().chip.unwrap().context();
            assert!(estimate.abs_diff(mib) <= 14, "{card}: {estimate}");
        }
    }

    #[test]
    fn the_version_is_not_the_drivers_nor_another_librarys() {
        let cells = [
            ("libcuda.so.580.178.04;libcudart.faf08d9a.so.13;libcudnn.so.9", Some(13)),
            ("libcublasLt.so.11.11.3.6;libcufft.so.12;libcusparse.so.12", Some(11)),
            ("libcuda.so.580.178.04;libcudart.so", None),
        ];
        for (cell, version) in cells {
            assert_eq!(cuda_version(cell), version, "{cell}");
        }
    }
}
