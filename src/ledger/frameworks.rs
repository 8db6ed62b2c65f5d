//! Tells which frameworks a process has loaded, so that advice names only those.

/// Software that sizes itself to the card. Each is a bit of [`super::Ledger::frameworks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    Vllm,
    Sglang,
    PyTorch,
    Ollama,
    LlamaCpp,
    Jax,
    TensorFlow,
}

/// Each framework, with the parts of a mapped file's path that show it.
const MARKS: [(Framework, &[&str]); 7] = [
    (Framework::Vllm, &["/vllm/_C"]),
    (Framework::Sglang, &["/sgl_kernel/"]),
    (Framework::PyTorch, &["/libtorch", "/libc10"]),
    (Framework::Ollama, &["/lib/ollama/"]),
    (Framework::LlamaCpp, &["/libllama", "/libggml", "/llama-server", "/llama-cli"]),
    (Framework::Jax, &["/jaxlib/", "/xla_cuda_plugin"]),
    (Framework::TensorFlow, &["/libtensorflow"]),
];

impl Framework {
    /// The bits of the frameworks in `maps`, which is the text of `/proc/self/maps`.
    pub fn bits_in(maps: &str) -> u64 {
        let found = MARKS.iter().filter(|(_, marks)| marks.iter().any(|mark| maps.contains(mark)));
        found.map(|&(framework, _)| 1 << framework as u32).sum()
    }

    /// The frameworks in `bits`, less those that another of them is built on, and sets up itself.
    pub fn outermost(bits: u64) -> Vec<Self> {
        let has = |framework: Self| bits >> framework as u32 & 1 == 1;
        let is_inside_another = |framework| match framework {
            Self::PyTorch => has(Self::Vllm) || has(Self::Sglang),
            Self::Vllm => has(Self::Sglang),
            Self::LlamaCpp => has(Self::Ollama),
            _ => false,
        };
        let all = MARKS.iter().map(|&(framework, _)| framework);
        all.filter(|&framework| has(framework) && !is_inside_another(framework)).collect()
    }
}
