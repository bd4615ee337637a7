"""Federated averaging: clients train copies of a model on their own data, and a server averages them.

The model has batch norm, whose counter is an integer, and tied weights. It runs on a GPU if there is one.
"""

from multiprocessing import get_context

import gpuferry
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORDS, WIDTH, BATCH = 50, 16, 32
BATCH_COUNTS = [2, 5, 9]  # how much data each client has


def make_model() -> nn.Module:
    embedding, head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
    head.weight = embedding.weight
    return nn.Sequential(embedding, nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, WIDTH), head).to(DEVICE)


def loss_of(model: nn.Module, words: torch.Tensor) -> torch.Tensor:
    """Each word is followed by the next."""
    return nn.functional.cross_entropy(model(words), (words + 1) % WORDS)


def train(model_key: str, client: int) -> str:
    """In a client's process."""
    model = make_model()
    gpuferry.import_array(model_key, out=model.state_dict())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    data = torch.randint(
        WORDS, (BATCH_COUNTS[client], BATCH), generator=torch.Generator().manual_seed(client)
    )
    for words in data.to(DEVICE):
        optimizer.zero_grad()
        loss_of(model, words).backward()
        optimizer.step()
    return gpuferry.export_array(model.state_dict())


def check_average(model: nn.Module, tickets: list[str]) -> None:
    """Against the same mean by hand."""
    states = [gpuferry.import_array(ticket, to="torch") for ticket in tickets]
    for name, found in model.state_dict().items():
        terms = (count * state[name].double() for count, state in zip(BATCH_COUNTS, states, strict=True))
        mean = sum(terms) / sum(BATCH_COUNTS)
        torch.testing.assert_close(
            found, (mean if found.is_floating_point() else mean.round()).to(found.dtype)
        )


def main() -> None:
    torch.manual_seed(0)
    model, words = make_model().eval(), torch.arange(WORDS, device=DEVICE)
    first_loss = loss_of(model, words).item()
    with get_context("spawn").Pool(2) as pool:
        for round_number in range(8):
            key = gpuferry.export_array(model.state_dict())
            tickets = pool.starmap(train, [(key, client) for client in range(len(BATCH_COUNTS))])
            gpuferry.reduce("mean", tickets, weights=BATCH_COUNTS, out=model.state_dict())
            check_average(model, tickets)
            gpuferry.release([key, *tickets])
            print(f"round {round_number}: loss {loss_of(model, words).item():.3f}")
    assert loss_of(model, words).item() < first_loss / 2


if __name__ == "__main__":
    main()
