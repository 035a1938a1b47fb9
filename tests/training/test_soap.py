import torch

from scalesplit.training.optimizers.soap import MEMORY, MOMENTUM, Soap

CPU = torch.device("cpu")


def test_before_any_refresh_it_is_adam():
    torch.manual_seed(0)
    weights = torch.zeros(2, 3, 5, requires_grad=True)
    adam = torch.optim.Adam([weights], lr=1, betas=(MOMENTUM, MEMORY), eps=1e-12)
    soap, ours = Soap((2, 3, 5), CPU), torch.zeros(2, 3, 5)
    for count in range(1, 6):
        weights.grad = torch.randn(2, 3, 5)
        ours -= soap.direction(weights.grad, torch.tensor(count))
        adam.step()
    torch.testing.assert_close(ours, weights.detach(), rtol=1e-4, atol=1e-4)


def test_it_solves_a_badly_conditioned_regression_that_adam_cannot():
    torch.manual_seed(0)
    # Nearly equal inputs, as neighbouring cells are.
    mixing, truth = torch.ones(8, 8) + 0.03 * torch.randn(8, 8), torch.randn(1, 4, 8)

    def final_error(refresh):
        soap, weights = Soap((1, 4, 8), CPU), torch.zeros(1, 4, 8)
        for count in range(1, 301):
            inputs = mixing @ torch.randn(8, 256)
            gradient = (weights - truth) @ inputs @ inputs.T
            weights -= 0.1 * (1 - count / 300) * soap.direction(gradient, torch.tensor(count))
            if refresh and count % 10 == 1:
                soap.refresh()
        return ((weights - truth) @ mixing).square().mean()

    assert final_error(refresh=True) < 0.01 * final_error(refresh=False)
