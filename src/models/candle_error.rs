//! Words an error of candle's for the user.

/// An error's message, without the backtrace that candle adds to it under `RUST_BACKTRACE`.
pub fn cause(error: impl std::fmt::Display) -> String {
    let text = format!("{error:#}");
    text.split("\n   0: ").next().unwrap_or_default().trim_end().to_owned()
}
