"""The latents of one 512x512 image in 2 steps from diffusers, with Stable Diffusion 3 Medium's transformer and random weights."""
import torch
from diffusers import (
    FlowMatchEulerDiscreteScheduler,
    SD3Transformer2DModel,
    StableDiffusion3Pipeline,
)

torch.manual_seed(0)
torch.set_default_dtype(torch.bfloat16)  # an fp32 copy of the weights would be the peak
with torch.device("cuda"):
    transformer = SD3Transformer2DModel(num_layers=24, num_attention_heads=24, caption_projection_dim=1536).eval()
    prompt, pooled = torch.randn(1, 154, 4096), torch.randn(1, 2048)  # in place of the text encoders' output
torch.set_default_dtype(torch.float32)

absent = ["vae", "text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2", "text_encoder_3", "tokenizer_3"]
pipeline = StableDiffusion3Pipeline(transformer=transformer, scheduler=FlowMatchEulerDiscreteScheduler(), **dict.fromkeys(absent))
pipeline.set_progress_bar_config(disable=True)
result = pipeline(prompt_embeds=prompt, pooled_prompt_embeds=pooled, guidance_scale=1, height=512, width=512, num_inference_steps=2, output_type="latent")
print(f"sum {result.images.double().sum().item():.4f}")
