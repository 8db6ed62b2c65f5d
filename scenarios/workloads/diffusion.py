"""One 512x512 image in 4 steps from diffusers, with Stable Diffusion 1.5's UNet and VAE and random fp16 weights."""
import time

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)

SIDE, STEPS, TEXT_WIDTH = 512, 4, 768

torch.manual_seed(0)
torch.set_default_dtype(torch.float16)  # an fp32 copy of the weights would be the peak
with torch.device("cuda"):
    unet = UNet2DConditionModel(sample_size=SIDE // 8, cross_attention_dim=TEXT_WIDTH).eval()
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
        sample_size=SIDE,
    ).eval()
    prompt, negative_prompt = torch.randn(2, 1, 77, TEXT_WIDTH)  # in place of a text encoder's output
torch.set_default_dtype(torch.float32)

pipeline = StableDiffusionPipeline(
    unet=unet,
    vae=vae,
    scheduler=DDIMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", clip_sample=False, steps_offset=1),
    text_encoder=None,
    tokenizer=None,
    safety_checker=None,
    feature_extractor=None,
    requires_safety_checker=False,
)
pipeline.set_progress_bar_config(disable=True)


def draw(steps: int) -> None:
    result = pipeline(prompt_embeds=prompt, negative_prompt_embeds=negative_prompt, num_inference_steps=steps, output_type="np")
    assert result.images.shape == (1, SIDE, SIDE, 3)


draw(1)  # loads the kernels, so that the time below leaves that out
start = time.perf_counter()
draw(STEPS)
print(f"{STEPS / (time.perf_counter() - start):.2f} steps a second")
