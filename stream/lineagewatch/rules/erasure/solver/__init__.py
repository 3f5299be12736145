"""Works out which datasets hold the erased data, and when. It remembers nothing between two questions."""
