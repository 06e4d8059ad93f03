"""ENInst's first phase: CondInst on the base classes, from masks or, as BoxInst, from boxes."""

import dataclasses

from jaxtyping import Array, PRNGKeyArray

from eninst_jax.data.detection_samples import Augmentation
from eninst_jax.data.reading import read_dataset
from eninst_jax.data.shots import select_classes
from eninst_jax.data.splits import base_names
from eninst_jax.errors import UserError
from eninst_jax.instance.condinst.architecture import CondInst
from eninst_jax.instance.condinst.initial import initial_variables
from eninst_jax.instance.condinst.network import variable_shapes
from eninst_jax.instance.condinst.objective import Supervision, condinst_losses
from eninst_jax.model import Model
from eninst_jax.recipes.condinst_parts import PRETRAINED_NETWORK, Part, merge_variables, split_variables
from eninst_jax.recipes.condinst_streams import condinst_streams
from eninst_jax.records import Tree
from eninst_jax.training.job import Job, Training
from eninst_jax.weights.pretrained import resnet_variables


@dataclasses.dataclass(frozen=True, kw_only=True)
class CondInstBase:
    data: str
    images: str = ""
    # Classes to hold out. Their images stay, so their objects are background.
    novel: tuple[str, ...] = ()
    # ImageNet weights under torchvision's names: a hub name, a folder or a file. Empty for random weights.
    pretrained: str = "timm/resnet50.tv_in1k"
    architecture: CondInst = dataclasses.field(default_factory=CondInst)
    trained: tuple[Part, ...] = PRETRAINED_NETWORK
    supervision: Supervision = dataclasses.field(
        default_factory=lambda: Supervision(kind="masks", pairwise_warmup=10_000)
    )
    augmentation: Augmentation = dataclasses.field(default_factory=Augmentation)
    training: Training

    def __post_init__(self) -> None:
        if self.pretrained and self.architecture.layout.resnet != "torchvision":
            raise UserError(f"{self.pretrained}: only torchvision's ResNet is read. Set layout.resnet to that.")

    def job(self) -> Job:
        dataset = read_dataset(self.data, images=self.images or None)
        dataset = select_classes(dataset, base_names(dataset, self.novel))
        masks, layout = self.supervision.kind == "masks", self.architecture.layout
        streams, weights = condinst_streams(
            dataset, self.architecture, self.augmentation, masks=masks, seed=self.training.seed
        )

        def init(key: PRNGKeyArray) -> tuple[Tree, Tree, Tree]:
            variables = initial_variables(key, variable_shapes(layout, len(dataset.classes)))
            if self.pretrained:
                backbone = {collection: tree["backbone"] for collection, tree in variables.items()}
                for collection, tree in resnet_variables(backbone, self.pretrained).items():
                    variables[collection]["backbone"] = tree
            return split_variables(variables, self.trained)

        def loss(params: Tree, stats: Tree, frozen: Tree, batch: Tree, key: PRNGKeyArray, step: Array) -> Tree:
            variables = merge_variables(params, stats, frozen)
            return condinst_losses(variables, batch, key, step, layout, self.supervision, train_norms=bool(stats))

        def finish(params: Tree, stats: Tree, frozen: Tree) -> Model:
            return Model(merge_variables(params, stats, frozen), self.architecture, dataset.classes)

        return Job(init=init, loss=loss, streams=streams, stream_weights=weights, finish=finish)
