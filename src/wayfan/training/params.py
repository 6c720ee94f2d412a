"""`train_params`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from wayfan.core.settings import RESUMABLE, Settings
from wayfan.training.device_names import checked_device

SchedulerName = Literal[
    "steps",
    "step",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "one_cycle",
    "warmup_linear",
    "noam",
    "constant",
]
Precision = Literal["auto", "fp32", "bf16", "fp16"]


class TrainParams(Settings):
    nb_epochs: int = Field(
        10,
        ge=1,
        le=100_000,
        description="Epochs in the run; raise it to train for longer. A finished run then goes on.",
    )
    total_steps: int | None = Field(
        None,
        ge=1,
        le=1 << 40,
        description="The length of the run in optimiser steps, in place of `nb_epochs`. The last epoch may be short.",
    )
    epoch_size: PositiveInt | None = Field(
        None,
        description="Samples in an epoch. By default it is the whole split. It is rounded up to whole batches, and "
        "epochs run on through one shuffled order.",
    )
    batch_size: int = Field(
        64,
        ge=1,
        le=1 << 20,
        description="Samples in one optimiser step, over all ranks. A model that reads whole scenes takes whole "
        "moments, so for it this and `epoch_size` hold on average.",
    )
    accumulation_steps: PositiveInt = Field(
        1,
        description="Each batch is split into this many passes, to save memory. Ranks exchange gradients on the last "
        "pass only, but on each under `zero2`.",
    )
    val_epoch_size: PositiveInt | None = Field(
        None,
        description="Validate on this many evenly spaced samples. By default it is the whole split, which `predict` "
        "always uses.",
    )
    val_period: Annotated[PositiveInt, RESUMABLE] = Field(
        1, description="Epochs between validations. The last epoch is always validated."
    )
    init_from: str | None = Field(
        None, description="A run or a `.pt` file whose weights to start from. Of a run it takes the best checkpoint."
    )
    refit_on: tuple[Literal["train", "val"], ...] = Field(
        (), description="The splits to train on with nothing held out. `--full` sets it."
    )
    train_only: tuple[str, ...] | None = Field(
        None,
        description="The parts of the model that learn, as in `[head]`. By default all do. A part is a dotted prefix "
        "or a pattern of parameter names, such as `*.bias`. Batch norms outside them keep their statistics.",
    )
    batch_norm: Literal["local", "synchronised", "frozen"] = Field(
        "local",
        description="Where batch norm takes its statistics.\n"
        "`local`: from each rank's own share of the batch, and rank 0's running statistics are kept.\n"
        "`synchronised`: across ranks, on GPUs only.\n"
        "`frozen`: the running statistics, which are never updated.",
    )

    optimizer: str = Field(
        "adamw",
        description="The optimiser's name. It is `whitening`, for small models; `adam` or `adamw`, both with `eps` "
        "1e-6; `adamp`; `sgd` or `sgdp`, both with Nesterov momentum 0.9; or any name in `torch.optim` or timm that "
        "needs only gradients.\n"
        "`whitening` steps equally far in every direction of a weight matrix, as Muon does, in a quarter of its time. "
        "Biases and norms take NAdam's step. A rate near 0.01 suits it, and `betas` is its only other setting. It "
        "keeps three numbers for each weight, and is untried on large models.",
    )
    optimizer_params: dict[str, Any] = Field(
        default_factory=dict, description="Further arguments for the optimiser, as in `{betas: [0.9, 0.95]}`."
    )
    initial_lr: PositiveFloat = Field(1e-3, description="The learning rate at the schedule's peak.")
    weight_decay: NonNegativeFloat = Field(
        0, description="The optimiser's weight decay. It is never applied to biases and norms."
    )
    lr_multipliers: dict[str, NonNegativeFloat] = Field(
        default_factory=dict,
        description="Multiples of the learning rate, by part of the model. An example is `{backbone: 0.1, rest: 2}`. "
        "A part is a dotted prefix of parameter names, and `rest` is all that is not named.",
    )
    grad_clip: NonNegativeFloat = Field(2.0, description="The limit on the gradient's norm. 0 turns it off.")
    ema_decay: float = Field(
        0,
        ge=0,
        lt=1,
        description="The decay of an exponential moving average (EMA) of the weights. Above 0, that average is what "
        "validates and predicts.",
    )

    scheduler: SchedulerName = Field(
        "one_cycle",
        description="How the learning rate changes. It is updated at every step.\n"
        "`one_cycle` rises from 1/25 over the first 10% of the run, then falls on a cosine to nearly 0.\n"
        "`CosineAnnealingLR` falls to 1/1000 over `scheduler_period`, and stays there.\n"
        "`CosineAnnealingWarmRestarts` does the same again and again.\n"
        "`steps` multiplies it by `scheduler_gamma` after each of `optimiser_milestones`.\n"
        "`step` multiplies it by `scheduler_gamma` after each `scheduler_period`.\n"
        "`warmup_linear` rises over the first 10%, then falls in a straight line, never under 1e-8.\n"
        "`noam` rises over `scheduler_period`, then falls as 1 / sqrt(step).\n"
        "`constant` leaves it alone.",
    )
    scheduler_period: float | None = Field(
        None,
        ge=0.001,
        description="The scheduler's period, in epochs. By default it is the whole run for the two `CosineAnnealing` "
        "ones, 10 for `step`, and 10% of the run for `noam`.",
    )
    scheduler_share: float = Field(
        1,
        ge=0.01,
        le=1,
        description="The share of its schedule that the run goes through. Below 1, it ends at a high rate, which with "
        "`ema_decay` suits data that is soon learned by heart.",
    )
    scheduler_t_mult: float = Field(
        1,
        ge=1,
        description="Each cycle of `CosineAnnealingWarmRestarts` is this many times as long as the last. It may be "
        "fractional.",
    )
    scheduler_gamma: float = Field(
        0.2, gt=0, le=1, description="The factor by which `step` and `steps` lower the learning rate."
    )
    optimiser_milestones: tuple[PositiveFloat, ...] = Field(
        (), description="The epochs after which `steps` lowers the learning rate."
    )

    precision: Precision = Field(
        "auto",
        description="The precision of training. `auto` is bf16 on GPUs that have it, fp16 on other GPUs, and fp32 on "
        "CPUs. `fp16` has loss scaling. One that the device only emulates is replaced, with a warning: bf16 by fp16 "
        "on a GPU such as the T4, and either by fp32 on a CPU without AVX-512's instructions for it.",
    )
    device: Annotated[str, RESUMABLE, AfterValidator(checked_device)] = Field(
        "auto",
        description="`auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes `WAYFAN_DEVICE`, or a GPU if there is one. A run "
        "does not keep it.",
    )
    backend: Annotated[Literal["ddp", "zero1", "zero2"], RESUMABLE] = Field(
        "ddp",
        description="How several ranks share the work. With DeepSpeed, `zero1` divides the optimiser's state between "
        "them, and `zero2` the gradients too. Those two take only the optimisers adam, adamw, sgd, adamax, nadam, "
        "radam and rmsprop.",
    )
    compile: Annotated[bool, RESUMABLE] = Field(
        False,
        description="Train through `torch.compile`. It makes one graph of the model and its loss for each batch size. "
        "On a GPU that is replayed as a CUDA graph, unless `accumulation_steps` is above 1. Without a compiler it "
        "warns, and trains as usual.",
    )
    num_workers: Annotated[int, RESUMABLE] = Field(
        2,
        ge=0,
        le=256,
        description="Threads that build batches ahead of training. With 0 the training thread builds them.",
    )
    save_period: Annotated[PositiveInt, RESUMABLE] = Field(
        1, description="Epochs between numbered checkpoints. The last epoch always has one."
    )
    save_seconds: Annotated[PositiveFloat, RESUMABLE] = Field(
        600, description="The most seconds that `last.pt` goes without an update."
    )
    log_period: Annotated[PositiveInt, RESUMABLE] = Field(50, description="Steps between points in TensorBoard.")
    wandb_project: Annotated[str | None, RESUMABLE] = Field(
        None, description="A project of Weights & Biases to log to, as well as TensorBoard."
    )

    def steps_in_run(self, steps_per_epoch: int) -> int:
        return self.total_steps or self.nb_epochs * steps_per_epoch
