"""Works out which datasets hold the erased data, and when. It remembers nothing between two questions.

A dataset's intervals follow from those of its inputs by binary searches in timelines, so the cost depends on how often
the data came and went, and not on the number of runs. Datasets are solved inputs first. A cycle is solved from empty
upwards, so that its members cannot keep each other stale.
"""
