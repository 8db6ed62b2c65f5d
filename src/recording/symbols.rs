//! Names native functions, from the symbols in their files.

use cpp_demangle::DemangleOptions;
use object::{Object, ObjectSymbol, ObjectSymbolTable, ReadCache, SymbolIndex, SymbolKind};
use std::fs::File;
use std::ops::Range;
use std::path::Path;

/// The most characters that are kept of a name. C++ templates can make thousands.
const LONGEST_NAME: usize = 200;

/// The functions of one file. A file that is stripped names only what it exports.
pub struct Symbols {
    bytes: ReadCache<File>,
    /// The functions, sorted by address.
    functions: Vec<FunctionSymbol>,
}

/// Where a function's code lies, and where its name is kept.
struct FunctionSymbol {
    addresses: Range<u64>,
    /// Whether `index` is into the dynamic symbol table, and not the ordinary one.
    is_dynamic: bool,
    index: SymbolIndex,
}

impl Symbols {
    /// Reads the symbols at `path`. Returns `None` if the file is gone, or is no library or
    /// program.
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&bytes).ok()?;
        let all =
            file.dynamic_symbols().map(|it| (it, true)).chain(file.symbols().map(|it| (it, false)));
        let code = all.filter(|(it, _)| it.kind() == SymbolKind::Text && it.size() > 0);
        let mut functions = Vec::from_iter(code.map(|(it, is_dynamic)| {
            let addresses = it.address()..it.address().saturating_add(it.size());
            FunctionSymbol { addresses, is_dynamic, index: it.index() }
        }));
        functions.sort_by_key(|it| it.addresses.start);
        functions.dedup_by_key(|it| it.addresses.start);
        Some(Self { bytes, functions })
    }

    /// The name of the function at `address`.
    pub fn name_at(&self, address: u64) -> Option<String> {
        let after = self.functions.partition_point(|it| it.addresses.start <= address);
        let &FunctionSymbol { is_dynamic, index, .. } =
            self.functions[..after].last().filter(|it| it.addresses.contains(&address))?;
        let file = object::File::parse(&self.bytes).ok()?;
        let table = if is_dynamic { file.dynamic_symbol_table() } else { file.symbol_table() };
        Some(readable(table?.symbol_by_index(index).ok()?.name().ok()?))
    }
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
