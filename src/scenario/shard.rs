//! Divides the cases into stable shares, for `--shard K/N`.

/// One of `count` shares of a run's cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Which share it is, from 1.
    pub number: u32,
    pub count: u32,
}

impl Shard {
    /// Reads `K/N`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (number, count) = text.split_once('/').unwrap_or_default();
        match (number.trim().parse(), count.trim().parse()) {
            (Ok(number), Ok(count)) if (1..=count).contains(&number) => Ok(Self { number, count }),
            _ => Err("write K/N, with K from 1 to N, such as 2/8".into()),
        }
    }

    /// Whether `case` belongs to this shard. Its name alone decides, so no edit moves another case.
    /// The hash must never change: machines with different versions would then measure some cases
    /// twice, and others never.
    pub fn holds(self, case: &str) -> bool {
        stable_hash(case.as_bytes()) % u64::from(self.count) == u64::from(self.number - 1)
    }
}

/// A hash that is the same in every version and on every machine. It is FNV-1a, mixed by
/// SplitMix64's last step, since names differ in only a digit or two.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let fnv = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let mut hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325, fnv);
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ (hash >> 31)
}
