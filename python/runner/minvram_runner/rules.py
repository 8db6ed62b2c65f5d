# The rules for a model's files, which hold on both runtimes.
#
# src/models/rules.rs reads this same file as TOML. So it may have only comments, and assignments that mean the same
# in both languages: numbers, strings in double quotes, and lists of them.

# The next step for a model that no runtime can run.
OWN_PROGRAM = "Measure the program that runs it: minvram find -- COMMAND"

# The largest config, or other JSON file of a model's, that is read.
LARGEST_JSON_MIB = 16
# The most layers that a config may ask for.
MOST_LAYERS = 1024

# The keys with which a config declares a quantisation: transformers', compressed-tensors' older one, and MLX's.
QUANTISATION_KEYS = ["quantization_config", "compression_config", "quantization"]
# The files beside a config in which ModelOpt, AutoGPTQ and AutoAWQ declare one. Neither runtime reads them.
QUANTISATION_FILES = ["hf_quant_config.json", "quantize_config.json", "quant_config.json"]
# The types of a weight that is not quantised, as safetensors names them.
UNQUANTISED_TYPES = ["F16", "BF16", "F32", "F64"]

# The HTTP statuses after which Hugging Face is asked again: a timeout, too many requests, and its own faults.
BUSY_STATUSES = [408, 429, 500, 502, 503, 504]
# The seconds to wait before each further try, unless its answer names a wait.
PAUSES = [1, 2, 4, 8, 8]
# A download fails at once if it is told to wait longer than this. Hugging Face counts requests over five minutes.
LONGEST_PAUSE = 300
