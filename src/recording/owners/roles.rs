//! The rule that says which part of a model some memory is. It is pure: it goes by the stack that
//! asked for the memory, and by two facts of its life.
//!
//! The innermost frame that tells a role decides. So a cache that grows in a layer is a cache, and a
//! forward pass that an optimizer's `step` runs makes activations. What no frame tells is `Other`.

use crate::recording::{Frame, Language, Site};
use serde::Serialize;

/// What a part of the memory is to the model. The names are stored in `explain.csv`, and must not
/// change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Weights,
    /// The gradients of weights. Those of activations count as activations.
    Gradients,
    /// The optimizer's state, and the scratch memory of its step.
    Optimizer,
    Activations,
    /// The key/value cache of attention.
    Cache,
    /// The model's output, and what the loss makes of it.
    Logits,
    /// Contexts, kernels, and the memory and workspaces of CUDA's libraries.
    Cuda,
    /// What PyTorch's allocator keeps for the tensors of CUDA graphs.
    Graphs,
    /// What it holds beyond that and its tensors.
    Waste,
    Other,
}

/// What a stack cannot show of a tensor, but its life does.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LifeFacts {
    /// A backward pass made it, and left it behind.
    pub outlives_its_backward_pass: bool,
    /// It is what a loss was computed from.
    pub feeds_a_loss: bool,
}

/// Functions of any package that load or copy a model's weights.
const WEIGHT_LOADERS: [&str; 7] = [
    "from_pretrained",
    "from_config",
    "load_state_dict",
    "load_checkpoint_in_model",
    "set_module_tensor_to_device",
    "get_peft_model",
    "load_model",
];
/// Parts of the paths of files that do nothing on the GPU but make or load weights.
const WEIGHT_FILES: [&str; 3] =
    ["/torch/nn/parameter.py", "/transformers/core_model_loading.py", "/safetensors/torch.py"];
/// Parts of the paths of files whose constructors are those of layers.
const LAYER_FILES: [&str; 5] = [
    "/torch/nn/modules/",
    "/transformers/models/",
    "/diffusers/models/",
    "/torchvision/models/",
    "/timm/",
];
/// Parts of the paths of optimizers' files.
const OPTIMIZER_FILES: [&str; 5] = [
    "/torch/optim/",
    "/bitsandbytes/optim/",
    "/torchao/optim/",
    "/apex/optimizers/",
    "/transformers/optimization.py",
];
/// Parts of the paths of files that work only on a model's output.
const LOSS_FILES: [&str; 3] =
    ["/torch/nn/modules/loss.py", "/transformers/loss/", "/generation/logits_process.py"];
/// Parts of the names of the steps that take a backward pass through a loss.
const LOSS_STEPS: [&str; 4] =
    ["LossBackward", "Loss2DBackward", "LogSoftmaxBackward", "CrossEntropy"];

impl Role {
    /// The role of memory that `frames` asked for. They go outwards.
    pub fn of(frames: &[Frame], life: LifeFacts) -> Self {
        let site = Site::of_frames(frames, "");
        if site.is_a_cuda_library || site.is_a_cublas_workspace {
            return Self::Cuda;
        } else if life.outlives_its_backward_pass {
            return Self::Gradients;
        }
        let python = Vec::from_iter(frames.iter().filter(|it| it.language == Language::Python));
        let is_backward = is_in_a_backward_pass(frames);
        let is_a_step_of_a_loss = |frame: &Frame| {
            frame.language == Language::Native && has_any(frame.function, &LOSS_STEPS)
        };
        let mut within_the_pass = python.iter().take_while(|it| !starts_a_backward_pass(it));
        match within_the_pass.find_map(|frame| told_by(frame)) {
            None if is_backward && frames.iter().any(is_a_step_of_a_loss) => Self::Logits,
            None if is_backward => Self::Activations,
            None | Some(Self::Activations) if life.feeds_a_loss => Self::Logits,
            Some(Self::Activations) if !is_backward && is_a_models_head(&python) => Self::Logits,
            told => told.unwrap_or(Self::Other),
        }
    }

    /// The role's name for a reader.
    pub fn words(self) -> &'static str {
        match self {
            Self::Weights => "weights",
            Self::Gradients => "gradients",
            Self::Optimizer => "optimizer",
            Self::Activations => "activations",
            Self::Cache => "key/value cache",
            Self::Logits => "logits and loss",
            Self::Cuda => "CUDA itself",
            Self::Graphs => "CUDA graphs",
            Self::Waste => "waste",
            Self::Other => "other",
        }
    }
}

/// Whether `frames` ran for a backward pass. PyTorch runs one on a thread of its own, which has
/// Python frames only where it calls back, as for a checkpoint or a compiled graph.
pub fn is_in_a_backward_pass(frames: &[Frame]) -> bool {
    let mut python = frames.iter().rev().filter(|frame| frame.language == Language::Python);
    // The thread's own frames may have been joined to those of the call that started the pass.
    let first = python.clone().skip_while(|frame| !starts_a_backward_pass(frame)).nth(1);
    let calls_back = |frame: &Frame| {
        has_any(frame.file, &["/torch/autograd/function.py", "/torch/utils/checkpoint.py"])
    };
    python.next().into_iter().chain(first).any(calls_back)
        || frames.iter().any(|frame| frame.function.contains("autograd::Engine::"))
}

/// Whether `frame` is PyTorch's `backward()` or `grad()`.
pub fn starts_a_backward_pass(frame: &Frame) -> bool {
    frame.file.ends_with("/torch/autograd/__init__.py")
        && ["backward", "grad"].contains(&frame.function)
}

/// The role that one Python `frame` tells, if it tells any.
fn told_by(frame: &Frame) -> Option<Role> {
    let Frame { file, function, .. } = *frame;
    let names_a_cache = |name: &str| has_any(&name.to_lowercase(), &["kv_cache", "kvcache"]);
    let is_of =
        |end: &str, functions: &[&str]| file.ends_with(end) && functions.contains(&function);
    let is_a_loss = file.ends_with("/torch/nn/functional.py")
        && (function.ends_with("_loss") || has_any(function, &["cross_entropy", "kl_div"]));
    Some(if file.ends_with("/transformers/cache_utils.py") || names_a_cache(function) {
        Role::Cache
    } else if is_a_loss || has_any(file, &LOSS_FILES) {
        Role::Logits
    } else if file.ends_with("/torch/optim/swa_utils.py") {
        Role::Weights
    } else if has_any(file, &OPTIMIZER_FILES) {
        Role::Optimizer
    } else if file.ends_with("/torch/nn/utils/clip_grad.py")
        || is_of("/torch/nn/parallel/distributed.py", &["_ddp_init_helper", "_pre_forward"])
    {
        Role::Gradients
    } else if is_of("/torch/nn/modules/module.py", &["_apply"])
        || (function == "__init__" && has_any(file, &LAYER_FILES))
        || WEIGHT_LOADERS.contains(&function)
        || has_any(file, &WEIGHT_FILES)
    {
        Role::Weights
    } else if function == "forward" || is_of("/torch/nn/modules/module.py", &["_call_impl"]) {
        Role::Activations
    } else if function == "closure" {
        // An optimizer's `step` calls this, and it runs the whole of a training step.
        Role::Other
    } else {
        return None;
    })
}

/// Whether the `python` frames are those of a linear layer that a whole model of transformers calls
/// itself. Only the head is called from there.
fn is_a_models_head(python: &[&Frame]) -> bool {
    let mut layers = python.iter().filter(|frame| frame.function == "forward");
    let is_a_models = |frame: &&&Frame| frame.file.contains("/transformers/models/");
    layers.next().is_some_and(|frame| frame.file.ends_with("/torch/nn/modules/linear.py"))
        && layers.next().as_ref().is_some_and(is_a_models)
        && !layers.any(|frame| is_a_models(&frame))
}

fn has_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The role of a stack that is written outwards, as `file:function` with spaces between.
    fn role(stack: &str, life: LifeFacts) -> Role {
        let frames = stack.split(' ').map(|call| {
            let (file, function) = call.split_once(':').unwrap();
            let language = if file.ends_with(".py") { Language::Python } else { Language::Native };
            Frame { language, file, function, line: 1 }
        });
        Role::of(&Vec::from_iter(frames), life)
    }

    #[test]
    fn the_innermost_frame_that_tells_a_role_decides() {
        let linear = "/torch/nn/modules/linear.py";
        let model = "/transformers/models/a/modeling_a.py:forward";
        let table = [
            (format!("{linear}:__init__ job.py:main"), Role::Weights),
            ("/torch/nn/modules/module.py:_apply job.py:main".into(), Role::Weights),
            ("/torch/optim/adam.py:_init_group job.py:main".into(), Role::Optimizer),
            ("/torch/optim/optimizer.py:load_state_dict job.py:main".into(), Role::Optimizer),
            ("job.py:forward job.py:closure /torch/optim/lbfgs.py:step".into(), Role::Activations),
            ("job.py:closure /torch/optim/lbfgs.py:step".into(), Role::Other),
            (format!("/transformers/cache_utils.py:update {model}"), Role::Cache),
            (format!("/torch/nn/functional.py:cross_entropy {model}"), Role::Logits),
            (format!("{linear}:forward {model} job.py:forward"), Role::Logits),
            (format!("{linear}:forward {model} {model}"), Role::Activations),
            ("libcublas.so.13:cublasCreate job.py:forward".into(), Role::Cuda),
            ("libtorch_cuda.so:getNewWorkspace job.py:forward".into(), Role::Cuda),
            ("job.py:__init__ job.py:load_data".into(), Role::Other),
            ("program:forward program:main".into(), Role::Other),
        ];
        for (stack, expected) in table {
            assert_eq!(role(&stack, LifeFacts::default()), expected, "{stack}");
        }
    }

    #[test]
    fn only_what_a_backward_pass_leaves_behind_is_a_gradient() {
        let step =
            |name| format!("libtorch_cpu.so:{name} libtorch_cpu.so:torch::autograd::Engine::run");
        let brief = LifeFacts::default();
        let kept = LifeFacts { outlives_its_backward_pass: true, ..brief };
        assert_eq!(role(&step("MmBackward0"), kept), Role::Gradients);
        assert_eq!(role(&step("MmBackward0"), brief), Role::Activations);
        assert_eq!(role(&step("NllLossBackward0"), brief), Role::Logits);
    }
}
