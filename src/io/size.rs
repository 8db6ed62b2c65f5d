//! Parses sizes, which are typed with a unit and kept in whole MiB.

use crate::ledger::MIB;

/// A size in whole MiB.
pub type Mib = u64;

/// The largest size that may be typed: 16 TiB.
pub const LARGEST_MIB: Mib = 16 << 20;

/// Converts bytes that were held to MiB, rounding up.
pub fn held_mib(bytes: u64) -> Mib {
    bytes.div_ceil(MIB)
}

/// Parses a size of at least 1 MiB. It rounds down, so that a cap never allows more than was typed.
pub fn parse_cap(text: &str) -> Result<Mib, String> {
    match parse_bytes(text)? / MIB {
        0 => Err("it must be at least 1MiB".into()),
        mib => Ok(mib),
    }
}

/// Parses a size that may be zero, rounding up.
pub fn parse_margin(text: &str) -> Result<Mib, String> {
    parse_bytes(text).map(held_mib)
}

/// Parses a number with a unit, such as `1.5GiB`. A missing or ambiguous unit is an error.
fn parse_bytes(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let unit_at = text.trim_end_matches(|character: char| character.is_ascii_alphabetic()).len();
    let (number, unit) = (text[..unit_at].trim(), &text[unit_at..]);
    let invalid = || "write a number and a unit, such as 512MiB, 1.5GiB or 8GB".to_owned();
    if number.parse::<f64>().is_err() {
        return Err(invalid());
    }
    match unit.to_ascii_uppercase().as_str() {
        "" => return Err(format!("the size has no unit: write {number}MiB or {number}GiB")),
        // Tools disagree on whether 8G is 8 GiB or 8 GB, and the two are 7% apart.
        prefix @ ("K" | "M" | "G" | "T") => {
            return Err(format!(
                "the unit is ambiguous: write {number}{prefix}iB or {number}{prefix}B"
            ));
        }
        _ => {}
    }
    match parse_size::parse_size(format!("{number}{unit}")) {
        Ok(bytes) if bytes <= LARGEST_MIB * MIB => Ok(bytes),
        Ok(_) | Err(parse_size::Error::PosOverflow) => Err("the largest size is 16TiB".into()),
        Err(_) => Err(invalid()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_in_any_case_and_spacing() {
        let sizes = [
            ("512MiB", 512),
            ("1.5 GiB", 1536),
            ("8GB", 7629),
            ("8gb", 7629),
            (" 2gib ", 2048),
            ("4Gi", 4096),
        ];
        for (text, mib) in sizes {
            assert_eq!(parse_cap(text), Ok(mib), "{text}");
        }
        assert_eq!(parse_cap("2\u{a0}GiB"), Ok(2048));
    }

    #[test]
    fn a_margin_rounds_up_and_may_be_zero() {
        assert_eq!(parse_margin("100MB"), Ok(96));
        assert_eq!(parse_margin("0MiB"), Ok(0));
    }

    #[test]
    fn each_bad_size_names_its_cause() {
        let causes = [
            ("512", "no unit"),
            ("8G", "8GiB or 8GB"),
            ("1,5GiB", "a number and a unit"),
            ("-1GiB", "a number and a unit"),
            ("", "a number and a unit"),
            ("3 apples", "a number and a unit"),
            ("10KiB", "at least 1MiB"),
            ("17TiB", "largest"),
            ("1e30GiB", "largest"),
        ];
        for (text, cause) in causes {
            let error = parse_cap(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
