"""One module for each emitter, which turns its habits into evidence that means the same from any emitter."""
