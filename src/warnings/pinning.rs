//! The settings that stop each framework from sizing itself to the card.

use crate::ledger::Framework;

/// A sentence for each of the loaded `frameworks`, each after a space. Empty if none is known.
pub fn advice(frameworks: u64) -> String {
    Framework::outermost(frameworks).into_iter().flat_map(|each| [" ", settings(each)]).collect()
}

fn settings(framework: Framework) -> &'static str {
    match framework {
        Framework::Vllm => {
            "To pin vLLM, set --kv-cache-memory-bytes, --max-num-batched-tokens and \
             --max-num-seqs. Lower --gpu-memory-utilization too: that share of the card must \
             still be free."
        }
        Framework::Sglang => {
            "SGLang takes its defaults from the card's total. Set --mem-fraction-static, \
             --chunked-prefill-size, --cuda-graph-max-bs-decode (--cuda-graph-max-bs before \
             0.5.14) and --max-total-tokens, which is only a ceiling."
        }
        Framework::PyTorch => {
            "With PyTorch, look for cudnn.benchmark = True, a cache that is sized from \
             mem_get_info, or device_map=\"auto\"."
        }
        Framework::Ollama => {
            "Ollama takes its context from the card's total. Set OLLAMA_CONTEXT_LENGTH, and the \
             model's num_gpu and num_batch."
        }
        Framework::LlamaCpp => "To pin llama.cpp, use --fit off -ngl all, and give -c a context.",
        Framework::Jax => {
            "JAX takes 75% of the card at its start, and from 0.12.1 may grow past that. \
             XLA_PYTHON_CLIENT_ALLOCATOR=platform makes it take only what it needs, more slowly."
        }
        Framework::TensorFlow => {
            "To pin TensorFlow, set TF_FORCE_GPU_ALLOW_GROWTH=true, and the reserve that it leaves \
             free with TF_DEVICE_MIN_SYS_MEMORY_IN_MB."
        }
    }
}
