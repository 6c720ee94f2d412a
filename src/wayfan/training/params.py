"""`train_params`. docs/experiments.md describes each key."""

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
    nb_epochs: int = Field(10, ge=1, le=100_000, description="a quick first run; raise it")
    total_steps: int | None = Field(None, ge=1, le=1 << 40)  # the run's length in place of nb_epochs
    epoch_size: PositiveInt | None = Field(None, description="samples")
    batch_size: int = Field(64, ge=1, le=1 << 20)  # samples in one optimiser step
    accumulation_steps: PositiveInt = 1  # the batch is split into this many passes
    val_epoch_size: PositiveInt | None = None
    val_period: Annotated[PositiveInt, RESUMABLE] = 1  # epochs
    init_from: str | None = None
    refit_on: tuple[Literal["train", "val"], ...] = ()  # --full sets it: splits to train on, with nothing held out
    train_only: tuple[str, ...] | None = None  # parts of the model; all of it when not given
    batch_norm: Literal["local", "synchronised", "frozen"] = "local"

    optimizer: str = "adamw"
    optimizer_params: dict[str, Any] = Field(default_factory=dict)
    initial_lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0
    lr_multipliers: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    grad_clip: NonNegativeFloat = 2.0  # 0 turns it off
    ema_decay: float = Field(0, ge=0, lt=1)  # 0 turns it off

    scheduler: SchedulerName = "one_cycle"
    scheduler_period: float | None = Field(None, ge=0.001)  # epochs
    scheduler_t_mult: float = Field(1, ge=1)
    scheduler_gamma: float = Field(0.2, gt=0, le=1)
    optimiser_milestones: tuple[PositiveFloat, ...] = ()  # epochs

    precision: Precision = "auto"
    device: Annotated[str, RESUMABLE, AfterValidator(checked_device)] = "auto"
    backend: Annotated[Literal["ddp", "zero1", "zero2"], RESUMABLE] = "ddp"  # how several ranks share the work
    compile: Annotated[bool, RESUMABLE] = False
    num_workers: Annotated[int, RESUMABLE] = Field(2, ge=0, le=256)
    save_period: Annotated[PositiveInt, RESUMABLE] = 1  # epochs between numbered checkpoints
    save_seconds: Annotated[PositiveFloat, RESUMABLE] = 600  # the longest that last.pt goes without an update
    log_period: Annotated[PositiveInt, RESUMABLE] = 50  # steps
    wandb_project: Annotated[str | None, RESUMABLE] = None

    def steps_in_run(self, steps_per_epoch: int) -> int:
        return self.total_steps or self.nb_epochs * steps_per_epoch
