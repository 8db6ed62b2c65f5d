//! Words the `vllm serve` lines of results, with which an answer ends.

use crate::io::console::printable;
use crate::io::words::wrapped;
use itertools::Itertools;

/// The flags that make a line serve no real text.
const STAND_INS: [&str; 2] = ["--load-format dummy", "--skip-tokenizer-init"];

/// The lines of these cases, each of which comes after its case's name. `None` if all are empty.
pub fn serve_lines<'a>(cases: impl IntoIterator<Item = (&'a str, &'a String)>) -> Option<String> {
    let all = cases.into_iter().unique().collect_vec();
    let cases = all.iter().filter(|(_, line)| !line.is_empty()).collect_vec();
    let (opening, lines) = match &cases[..] {
        [] => return None,
        [(_, line)] if all.len() == 1 => {
            ("This line serves it, and is what was measured.", printable(line))
        }
        _ => {
            let each = cases
                .iter()
                .map(|(case, line)| format!("# {}\n{}", printable(case), printable(line)));
            (
                "Each of these lines serves its case, and is what was measured.",
                each.format("\n").to_string(),
            )
        }
    };
    let used = STAND_INS.iter().filter(|flag| lines.contains(*flag)).join(" and ");
    let how_to_use = match used.is_empty() {
        true => String::new(),
        false => format!(
            " To serve real text, leave out {used}, and name a folder or a Hugging Face id that has \
             the weights and the tokenizer."
        ),
    };
    Some(format!("{}\n\n{lines}", wrapped(&format!("{opening}{how_to_use}"), 80)))
}
