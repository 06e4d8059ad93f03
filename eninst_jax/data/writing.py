"""The result writers, by the names that users choose them by."""

from eninst_jax.data.writers.coco import coco_writer
from eninst_jax.data.writers.label_maps import label_map_writer
from eninst_jax.data.writers.labelme import labelme_writer
from eninst_jax.data.writers.yolo import yolo_writer

__all__ = ["INSTANCE_WRITERS", "label_map_writer"]

INSTANCE_WRITERS = {"coco": coco_writer, "yolo": yolo_writer, "labelme": labelme_writer}
