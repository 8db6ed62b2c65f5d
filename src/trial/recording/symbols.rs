//! Names native functions, from the symbols in their files.

use cpp_demangle::DemangleOptions;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

/// The most characters that are kept of a name. C++ templates can make thousands.
const LONGEST_NAME: usize = 200;

/// The function at each of `addresses` in `file`, where a symbol says. A file that is stripped
/// names only what it exports, and one that is gone names nothing.
pub fn names_at(file: &Path, addresses: &BTreeSet<u64>) -> BTreeMap<u64, String> {
    let read = || {
        let bytes = ReadCache::new(File::open(file).ok()?);
        let (file, mut names) = (object::File::parse(&bytes).ok()?, BTreeMap::new());
        let symbols = file.dynamic_symbols().chain(file.symbols());
        for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let code = symbol.address()..symbol.address().saturating_add(symbol.size());
            for &address in addresses.range(code) {
                names.entry(address).or_insert_with(|| readable(symbol.name().unwrap_or_default()));
            }
        }
        Some(names)
    };
    read().unwrap_or_default()
}

/// A Rust or C++ symbol as its source spells it, with no parameters.
fn readable(symbol: &str) -> String {
    let rust = rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    let cpp = || {
        let options = DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
    };
    // A short C name can pass for the name of a C++ type.
    let name = rust.or_else(|| symbol.starts_with("_Z").then(cpp)?);
    name.as_deref().unwrap_or(symbol).chars().take(LONGEST_NAME).collect()
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn names_read_as_in_their_source() {
        let symbols = ["f", "_ZN5llama5model4loadEPKci", "_ZN4core3fmt5write17h0123456789abcdefE"];
        assert_eq!(symbols.map(readable), ["f", "llama::model::load", "core::fmt::write"]);
    }
}
