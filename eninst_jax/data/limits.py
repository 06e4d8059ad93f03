"""The largest inputs that are accepted. Anything past them is refused before it is decoded."""

MAX_PIXELS = 160_000_000
MAX_CLASSES = 10_000
MAX_OBJECTS_PER_IMAGE = 10_000
# A label map is 8-bit, with one value for background and one for ignored pixels.
MAX_LABEL_MAP_CLASSES = 254
