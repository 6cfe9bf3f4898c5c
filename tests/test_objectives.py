"""Each loss against published values, or against the formula in plain floats."""

import math
from itertools import permutations

import pytest
import torch

from factloom.schemas.training import Train
from factloom.training import listwise, pairwise


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def nll(x):
    return -math.log(sigmoid(x))


def pairs(p):
    chosen = pairwise.Side(tensor(-20.0), tensor(-19.5), tensor(10))
    return pairwise.Pairs(chosen, pairwise.Side(tensor(-31.0), tensor(-27.0), tensor(8)), tensor(p), 0.3)


H, MEAN_H, W, GAP = 3.5, -0.05 + 0.5, 0.6, -2 + 31 / 8
PAIRWISE = {
    "dpo": nll(0.1 * H),
    "cdpo": 0.8 * nll(0.1 * H) + 0.2 * nll(-0.1 * H),
    "gdpo": nll(0.1 * W * H),
    "ipo": (MEAN_H - 5) ** 2,
    "cipo": (MEAN_H - W * 5) ** 2,
    "gipo": W**2 * (MEAN_H - 5) ** 2,
    "ropo": 2 * sigmoid(-0.1 * H) + 0.1 * nll(0.1 * H),
    "gropo": 2 * sigmoid(-0.1 * W * H) + 0.1 * nll(0.1 * W * H),
    "simpo": nll(2 * GAP - 0.5),
    "gsimpo": nll(2 * W * GAP - 0.5),
    "hinge": 1 - 0.1 * H,
    "dpop": nll(0.1 * (H - 50 * 0.5)),
    "kto": ((1 - sigmoid(0.1 * (-0.5 - 0.3))) + (1 - sigmoid(0.1 * (0.3 + 4)))) / 2,
    "cpo": nll(0.1 * 11),
}


def pair_loss(name, x):
    return pairwise.LOSSES[name](x, Train(objective=name))


@pytest.mark.parametrize("name", PAIRWISE)
def test_pairwise_losses(name):
    assert pair_loss(name, pairs(0.8)).item() == pytest.approx(PAIRWISE[name], rel=1e-12)


@pytest.mark.parametrize("soft", ["cdpo", "gdpo", "cipo", "gipo", "gropo", "gsimpo"])
def test_a_soft_objective_is_its_hard_one_at_p_1(soft):
    assert pair_loss(soft, pairs(1.0)) == pytest.approx(pair_loss(soft[1:], pairs(1.0)))


def test_gdpo_has_no_gradient_at_a_half():
    x = pairs(0.5)
    x.chosen.policy.requires_grad_()
    assert torch.autograd.grad(pair_loss("gdpo", x), x.chosen.policy)[0] == 0


@pytest.mark.parametrize(
    ("temperature", "sorted_scores", "ndcg"),
    [
        (0.01, [9, 5, 2, 1], 0.958474),
        (1, [8.9282, 4.9420, 1.8604, 1.2643], 0.959187),
        (10, [6.6862, 4.8452, 3.2129, 2.2557], 0.874410),
    ],
)
def test_opo_has_the_papers_values(monkeypatch, temperature, sorted_scores, ndcg):
    monkeypatch.setattr(Train, "sort_temperature", temperature)
    s = tensor(9, 1, 5, 2)
    soft = listwise.sinkhorn(listwise.neural_sort(s, temperature))
    assert (soft @ s).tolist() == pytest.approx(sorted_scores, abs=1e-3)
    assert listwise.opo(s, tensor(5, 4, 3, 2), Train()) == pytest.approx(-ndcg, abs=1e-5)


def test_allranks_values(monkeypatch):
    monkeypatch.setattr(Train, "approx_ndcg_alpha", 1)
    s = tensor(0.5, 0.3, 0.5)
    assert listwise.approx_ndcg(s, s, Train()) == pytest.approx(-0.8499219)
    assert listwise.listmle(s[:2], tensor(1, 0), Train()) == pytest.approx(0.5981389)


def test_the_other_list_losses():
    s, labels, places = [0.2, 1.1, -0.4], [1.0, 0.5, 0.0], range(3)

    def softmax(values):
        return [math.exp(value) / sum(map(math.exp, values)) for value in values]

    gain, discount = [2**label - 1 for label in labels], [1 / math.log2(i + 2) for i in places]
    rows = [softmax([(2 - 2 * i) * a - sum(abs(a - b) for b in s) for a in s]) for i in places]
    best = sum(gain[i] * discount[i] for i in places)
    expected = {
        "pirank": -sum(rows[i][j] * gain[j] * discount[i] for i in places for j in places) / best,
        "listnet": -sum(p * math.log(q) for p, q in zip(softmax(labels), softmax(s), strict=True)),
        "bce": sum(y * nll(x) + (1 - y) * nll(-x) for x, y in zip(s, labels, strict=True)) / 3,
    }
    for name, value in expected.items():
        assert listwise.LOSSES[name](tensor(*s), tensor(*labels), Train()).item() == pytest.approx(value)
    weights, rank = listwise.lambda_weights(tensor(*s), tensor(*labels), Train()), [1, 0, 2]
    for i, j in permutations(places, 2):
        assert weights[i, j] == pytest.approx(
            abs(gain[i] - gain[j]) * abs(discount[rank[i]] - discount[rank[j]])
        )


@pytest.mark.parametrize("name", listwise.LOSSES)
@pytest.mark.parametrize("labels", [[0.0], [1.0], [0.0, 0.0], [0.5, 0.5, 1.0]])
def test_ties_and_single_responses_give_no_nan(name, labels):
    s = torch.zeros(len(labels), dtype=torch.float64, requires_grad=True)
    loss = listwise.LOSSES[name](s, tensor(*labels), Train())
    (gradient,) = torch.autograd.grad(loss, s)
    assert loss.isfinite()
    assert gradient.isfinite().all()
    assert len(labels) == 1 or gradient[0] == pytest.approx(gradient[1])
