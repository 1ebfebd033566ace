"""Reading and writing files. Nothing is imported here, so that a library loads only when needed."""
