"""Trains a small vector-quantized autoencoder with PyTorch, on a GPU if there is one.

The latent vector is cut into four heads, each with its own codebook. `nearcode.assign` is the look-up.
"""

import torch
from torch import Tensor, nn

import nearcode

HEADS, CODES, WIDTH, SIDE = 4, 64, 4, 8


def blobs(count: int, device: str) -> Tensor:
    """Flattened pictures of one bright spot, of any place and size."""
    x, y, size = torch.rand(3, count, 1, 1, device=device)
    steps = torch.linspace(0, 1, SIDE, device=device)
    squares = (steps[:, None] - x) ** 2 + (steps[None, :] - y) ** 2
    return torch.exp(-squares / (0.02 + 0.1 * size)).flatten(1)


class Autoencoder(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(SIDE**2, 64), nn.GELU(), nn.Linear(64, HEADS * WIDTH))
        self.decoder = nn.Sequential(nn.Linear(HEADS * WIDTH, 64), nn.GELU(), nn.Linear(64, SIDE**2))
        self.codebooks = nn.Parameter(0.1 * torch.randn(HEADS, CODES, WIDTH))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The error of the reconstruction, and the loss that draws latents and codewords together."""
        latents = self.encoder(pictures).view(-1, HEADS, WIDTH).transpose(0, 1)  # a view will do
        codes = nearcode.assign(self.codebooks, latents)  # (heads, pictures)
        chosen = self.codebooks.gather(1, codes[..., None].expand(-1, -1, WIDTH))
        passed = latents + (chosen - latents).detach()  # the decoder's gradient goes straight to the encoder
        decoded = self.decoder(passed.transpose(0, 1).flatten(1))
        mse = nn.functional.mse_loss
        return mse(decoded, pictures), mse(chosen, latents.detach()) + 0.25 * mse(latents, chosen.detach())


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Autoencoder().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for step in range(601):
        error, pull = model(blobs(256, device))
        optimizer.zero_grad()
        (error + pull).backward()
        optimizer.step()
        if step % 200 == 0:
            print(f"step {step}: error {error.item():.5f}")


if __name__ == "__main__":
    main()
