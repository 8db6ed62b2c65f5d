"""Speech to text at Whisper small's size, random weights, with beam search."""
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

torch.manual_seed(0)
sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in [("layers", 12), ("attention_heads", 12), ("ffn_dim", 3072)]}
with torch.device("cuda"):
    model = WhisperForConditionalGeneration(WhisperConfig(d_model=768, **sizes)).half().eval()
sound = torch.randn(4, 80, 3000).half().cuda()
model.generate(sound, num_beams=4, min_new_tokens=16, max_new_tokens=16).cpu()
