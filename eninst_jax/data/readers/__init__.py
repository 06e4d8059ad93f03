"""One reader for each label format. Each gives a `Dataset`."""
