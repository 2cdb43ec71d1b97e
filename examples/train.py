"""A small PyTorch training loop with tags. Run it as `opbench profile -- python examples/train.py`."""

import torch

import opbench

STEPS = 20
BATCH = 256

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


@opbench.record_function("step")
def step(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    with opbench.record("forward"):
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
    with opbench.record("backward"):
        loss.backward()
    with opbench.record("update"):
        optimizer.step()
        optimizer.zero_grad()
    return loss.detach()


for _ in range(STEPS):
    with opbench.record("load"):
        inputs = torch.randn(BATCH, 512).to(device)
        labels = inputs[:, :10].argmax(dim=1)
    loss = step(inputs, labels)

print(f"loss after {STEPS} steps: {loss:.3f}")
