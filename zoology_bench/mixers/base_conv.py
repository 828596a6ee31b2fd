"""BaseConv, the minimal gated convolution (arXiv 2312.04927).

y = (W x + b) * conv(x) + x
"""

from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import ShortConv, lag_features, linear
from zoology_bench.ops.convolution import long_conv
from zoology_bench.ops.indexing import take


class BaseConv(nn.Module):
    """`taps=None` makes the convolution as long as the sequence."""

    def __init__(
        self,
        d_model: int,
        max_len: int,
        *,
        taps: Count | None = 3,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.gate = linear(d_model, d_model, init_std, bias=True)
        self.conv = ShortConv(d_model, taps) if taps else ImplicitConv(d_model, max_len, init_std)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        here = take(x, at)
        return here.addcmul(self.gate(here), take(self.conv(x), at))

    def state_size(self, length: int) -> int:
        return self.conv.state_size(length)


class ImplicitConv(nn.Module):
    """h conv x + x, where a small MLP of the lag gives the filter h."""

    lags: Tensor

    def __init__(self, channels: int, max_len: int, init_std: float | None) -> None:
        super().__init__()
        self.channels, self.max_len = channels, max_len
        self.register_buffer("lags", lag_features(max_len))
        self.filter = nn.Sequential(
            linear(3, 16, init_std, bias=True), nn.ReLU(), linear(16, channels, init_std, bias=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        h = self.filter(self.lags[: x.shape[1]])
        h[0] += 1  # the skip connection is one more weight at lag 0
        return long_conv(x, h)

    def state_size(self, length: int) -> int:
        return length * self.channels
