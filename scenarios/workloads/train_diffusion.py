"""Three steps of teaching diffusers' UNet2DModel to predict the noise in random images."""
import torch
from diffusers import DDPMScheduler, UNet2DModel

BATCH, SIDE = 16, 64

torch.manual_seed(0)
model = UNet2DModel(
    sample_size=SIDE,
    block_out_channels=(128, 128, 256, 256),
    down_block_types=("DownBlock2D", "DownBlock2D", "AttnDownBlock2D", "DownBlock2D"),
    up_block_types=("UpBlock2D", "AttnUpBlock2D", "UpBlock2D", "UpBlock2D"),
).to("cuda")
scheduler = DDPMScheduler(num_train_timesteps=1000)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for step in range(3):
    images = (torch.rand(BATCH, 3, SIDE, SIDE) * 2 - 1).to("cuda")
    noise, timesteps = torch.randn_like(images), torch.randint(1000, (BATCH,), device="cuda")
    predicted = model(scheduler.add_noise(images, noise, timesteps), timesteps).sample
    loss = torch.nn.functional.mse_loss(predicted, noise)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print("step", step, "loss", loss.item())
