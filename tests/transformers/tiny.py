"""Tiny configs, each with the class that must run it and the shape of its output for a batch of two."""

TEXT = {"vocab_size": 300, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {**TEXT, "num_key_value_heads": 1, "head_dim": 16, "max_position_embeddings": 64}
IMAGE = {**TEXT, "image_size": 32, "patch_size": 16}
SPLIT = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
SPLIT |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
HYBRID = {**DECODER, "num_hidden_layers": 4, "head_dim": 64, "linear_num_key_heads": 2, "linear_num_value_heads": 2}
GPT2 = {"model_type": "gpt2", "n_embd": 128, "n_head": 2, "n_layer": 2, "n_positions": 256}
T5 = {"d_model": 32, "d_ff": 64, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
# With 8 tokens in, and 3 new ones.
GENERATED = [2, 11]

MODELS = {
    "gpt2": (GPT2, "GPT2LMHeadModel", GENERATED),
    "llama": ({"model_type": "llama", **DECODER, "dtype": "bfloat16"}, "LlamaForCausalLM", GENERATED),
    "experts": ({"model_type": "qwen3_moe", **DECODER, **EXPERTS}, "Qwen3MoeForCausalLM", GENERATED),
    "gpt-oss": ({"model_type": "gpt_oss", **DECODER, "num_local_experts": 4}, "GptOssForCausalLM", GENERATED),
    "mamba": ({"model_type": "mamba", **TEXT}, "MambaForCausalLM", GENERATED),
    "hybrid": (
        {
            "model_type": "qwen3_5",
            "architectures": ["Qwen3_5ForConditionalGeneration"],
            "text_config": HYBRID,
            "vision_config": {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "out_hidden_size": 32},
            "image_token_id": 5,
        },
        "Qwen3_5ForConditionalGeneration",
        GENERATED,
    ),
    "gemma4": (
        {"model_type": "gemma4_text", **DECODER, "vocab_size_per_layer_input": 300},
        "Gemma4ForCausalLM",
        GENERATED,
    ),
    "t5": ({"model_type": "t5", **T5, "tie_word_embeddings": False}, "T5ForConditionalGeneration", [2, 4]),
    "encoder": ({"model_type": "roberta", **TEXT, "architectures": ["RobertaForMaskedLM"]}, "RobertaModel", [2, 8, 32]),
    "reranker": (
        {"model_type": "qwen3", **DECODER, "architectures": ["Qwen3ForSequenceClassification"], "num_labels": 1},
        "Qwen3ForSequenceClassification",
        [2, 1],
    ),
    "entailment": (
        {"model_type": "bart", **SPLIT, "architectures": ["BartForSequenceClassification"]},
        "BartForSequenceClassification",
        [2, 3],
    ),
    "whisper": ({"model_type": "whisper", **SPLIT, "num_mel_bins": 128}, "WhisperForConditionalGeneration", [2, 3]),
    "wav2vec2": (
        {"model_type": "wav2vec2", **TEXT, "conv_dim": [8] * 7, "architectures": ["Wav2Vec2ForCTC"]},
        "Wav2Vec2ForCTC",
        [2, 1499, 300],
    ),
    "vit": ({"model_type": "vit", **IMAGE}, "ViTForImageClassification", [2, 2]),
    "resnet": ({"model_type": "resnet", "hidden_sizes": [8] * 4}, "ResNetForImageClassification", [2, 2]),
    "clip": (
        {"model_type": "clip", "architectures": ["CLIPModel"], "text_config": TEXT, "vision_config": IMAGE},
        "CLIPModel",
        [2, 2],
    ),
}
