"""The paper's pipeline, in which larger models write, filter and annotate the questions."""
