"""Work over many items, written as it is done so that it can be resumed."""
