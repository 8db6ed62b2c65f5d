//! The list of requests that were refused, and not granted on a retry either.

use super::{Figure, SIZE_BITS, StackId};
use std::sync::atomic::Ordering::Relaxed;

/// The most requests whose size and stack are kept. Any more are only counted.
const MOST_KEPT: usize = 32_768;
/// The bit that marks an entry as in use. The bits under it hold the stack, and the lowest the
/// size.
const IN_USE: u64 = 1 << 63;

/// The list. A request goes on it as soon as it is refused, since its process may end at any
/// moment, and comes off again if a retry is granted. It needs no lock.
#[repr(C)]
pub struct UnmetRequests {
    /// How many places have been handed out.
    places: Figure,
    /// How many requests on the list found no place.
    unkept: Figure,
    entries: [Figure; MOST_KEPT],
    /// For each entry, its `events` in the low 32 bits, and above them its GPU's index plus one.
    moments: [Figure; MOST_KEPT],
}

/// One request on the list. What is not known is zero.
#[derive(Clone, Copy, Default)]
pub struct UnmetRequest {
    pub bytes: u64,
    pub stack: StackId,
    /// How many events the trial had recorded by then.
    pub events: u32,
    /// The GPU's index in NVML.
    pub gpu: Option<u8>,
}

impl UnmetRequests {
    /// Puts `request` on the list, and returns its place.
    pub fn add(&self, UnmetRequest { bytes, stack, events, gpu }: UnmetRequest) -> u64 {
        let place = self.places.take_places(1);
        let size = bytes.min((1 << SIZE_BITS) - 1);
        let moment = u64::from(events) | gpu.map_or(0, |gpu| u64::from(gpu) + 1) << 32;
        self.moments.get(place as usize).inspect(|entry| entry.set(moment));
        match self.entries.get(place as usize) {
            Some(entry) => entry.set(IN_USE | u64::from(stack) << SIZE_BITS | size),
            None => self.unkept.bump(),
        }
        place
    }

    /// Takes the request at `place` off the list. The last place is used again, so a program that
    /// often drops its cache does not fill the list.
    pub fn remove(&self, place: u64) {
        match self.entries.get(place as usize) {
            Some(entry) => entry.set(0),
            None => _ = self.unkept.0.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)),
        }
        let _ = self.places.0.compare_exchange(place + 1, place, Relaxed, Relaxed);
    }

    /// The requests on the list, the earliest first. One that is all zero stands for those that
    /// found no place.
    pub fn all(&self) -> impl Iterator<Item = UnmetRequest> {
        let words = self.entries.iter().take(self.places.get() as usize).map(Figure::get);
        let kept = words.zip(&self.moments).filter(|&(word, _)| word != 0).map(|(word, moment)| {
            UnmetRequest {
                bytes: word % (1 << SIZE_BITS),
                stack: ((word & !IN_USE) >> SIZE_BITS) as StackId,
                events: moment.get() as u32,
                gpu: (moment.get() >> 32).checked_sub(1).map(|gpu| gpu as u8),
            }
        });
        kept.chain((self.unkept.get() > 0).then(UnmetRequest::default))
    }

    /// Empties the list, as between two tests under pytest.
    pub fn clear(&self) {
        self.entries.iter().take(self.places.take() as usize).for_each(|entry| entry.set(0));
        self.unkept.set(0);
    }
}
